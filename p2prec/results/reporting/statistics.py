"""Means with Student t intervals, paired t tests, and Holm's correction."""

import math
from collections.abc import Iterable
from statistics import fmean, stdev
from typing import NamedTuple

from scipy.special import stdtr, stdtrit

LEVEL = 0.05

# Differences that are equal on paper still differ by rounding.
_ROUNDING = 1e-12


Bounds = tuple[float, float]
UNBOUNDED = -math.inf, math.inf


class Estimate(NamedTuple):
    n: int
    mean: float
    deviation: float | None
    """The sample standard deviation. None for one seed."""

    wrecked: int | None = None
    """The most benign peers wrecked in one of the runs behind it."""

    bounds: Bounds = UNBOUNDED
    """What the true value cannot leave."""

    draws: int = 1
    """Of targets, for each seed."""

    over_draws: bool = False
    """Whether `n` counts one seed's draws, and not seeds."""

    @classmethod
    def of(
        cls, sample: Iterable[float], wrecked: int | None = None, bounds: Bounds = UNBOUNDED
    ) -> Estimate | None:
        values = list(sample)
        if not values:
            return None
        deviation = stdev(values) if len(values) > 1 else None
        return cls(len(values), fmean(values), deviation, wrecked, bounds)

    @classmethod
    def of_runs(
        cls, values: dict[tuple[int, str], float], wrecked: int | None, bounds: Bounds
    ) -> Estimate | None:
        """By seed and draw. One seed's draws share its training, so each seed counts once."""
        by_seed: dict[int, list[float]] = {}
        for (seed, _), value in values.items():
            by_seed.setdefault(seed, []).append(value)
        alone = len(by_seed) == 1 and len(values) > 1
        found = cls.of(values.values() if alone else map(fmean, by_seed.values()), wrecked, bounds)
        return found and found._replace(draws=min(map(len, by_seed.values())), over_draws=alone)

    @property
    def error(self) -> float | None:
        """The standard error of the mean."""
        return None if self.deviation is None else self.deviation / math.sqrt(self.n)

    @property
    def margin(self) -> float | None:
        """Half the width of the 95% confidence interval, before it is cut to the bounds."""
        if self.error is None:
            return None
        return float(stdtrit(self.n - 1, 1 - LEVEL / 2)) * self.error

    @property
    def interval(self) -> Bounds | tuple[None, None]:
        """Cutting off what the true value cannot be costs no coverage."""
        return self.around(self.margin) or (None, None)

    def around(self, reach: float | None) -> Bounds | None:
        if reach is None:
            return None
        return max(self.mean - reach, self.bounds[0]), min(self.mean + reach, self.bounds[1])

    @property
    def p(self) -> float | None:
        """Two-sided, against a true mean of zero. None without variance, or with wrecked peers."""
        if self.error is None or self.wrecked:
            return None
        if self.error < _ROUNDING:
            return 1.0 if abs(self.mean) < _ROUNDING else None
        return 2 * float(stdtr(self.n - 1, -abs(self.mean) / self.error))


def holm(ps: list[float | None]) -> list[float | None]:
    """Holm's step-down adjustment. A test without a p-value still counts towards the family."""
    adjusted, floor = list(ps), 0.0
    ranked = sorted((p, place) for place, p in enumerate(ps) if p is not None)
    for rank, (p, place) in enumerate(ranked):
        adjusted[place] = floor = max(floor, min(1.0, p * (len(ps) - rank)))
    return adjusted
