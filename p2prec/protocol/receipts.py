"""What receivers report to the experimenter after a round. It holds no gradient."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np


class Verdicts(NamedTuple):
    """One entry for each message delivered."""

    receivers: np.ndarray
    senders: np.ndarray
    dropped: np.ndarray
    suspicion: np.ndarray
    """NaN where the defense gave no score."""

    @classmethod
    def blank(cls, receivers: np.ndarray, senders: np.ndarray) -> Verdicts:
        unknown = np.zeros(len(senders), np.bool_), np.full(len(senders), np.nan, np.float32)
        return cls(receivers.astype(np.int32), senders.astype(np.int32), *unknown)

    def part(self, span: slice | np.ndarray) -> Verdicts:
        return Verdicts(*(column[span] for column in self))


class Receipts(NamedTuple):
    verdicts: Verdicts
    counts: dict[str, int]

    @classmethod
    def joined(cls, parts: list[Receipts]) -> Receipts:
        columns = zip(*(part.verdicts for part in parts), strict=True)
        counts: Counter[str] = Counter()
        for part in parts:
            counts.update(part.counts)
        return cls(Verdicts(*map(np.concatenate, columns)), dict(counts))
