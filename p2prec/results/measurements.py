"""The means of the values that methods record, over one round and over the run."""

import math
from dataclasses import dataclass, field

import numpy as np


@dataclass
class Measurements:
    totals: dict[str, list[float]] = field(default_factory=dict)
    """By name: the sum of its values, and their number."""

    def observe(self, groups: dict[str, np.ndarray]) -> dict[str, float | None]:
        """Take in one round's values by name, and return their means. NaN is no value."""
        means = {}
        for name, given in groups.items():
            # Sorted, so that the sum does not depend on which actor holds which peer.
            if len(values := np.sort(given[~np.isnan(given)])):
                totals = self.totals.setdefault(name, [0.0, 0])
                with np.errstate(all="ignore"):
                    total = float(values.sum())
                totals[0], totals[1] = totals[0] + total, totals[1] + len(values)
                means[name] = _mean(total, len(values))
        return means

    def summary(self) -> dict[str, float | None]:
        return {name: _mean(*totals) for name, totals in sorted(self.totals.items())}


def _mean(total: float, count: float) -> float | None:
    """JSON has no infinity."""
    return total / count if math.isfinite(total) else None
