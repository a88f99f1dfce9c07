"""The training pairs of one local pass."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from p2prec.deferred import deferred, torch
from p2prec.messages.gradient import as_array

sampling = deferred("p2prec.models.sampling")


class Pairs(NamedTuple):
    """`positives` and `negatives` are positions in `rows`."""

    rows: torch.Tensor
    """(touched,) the distinct items involved, rising."""

    positives: torch.Tensor
    """(history,) oldest first."""

    negatives: torch.Tensor
    """(history, negatives per positive)."""

    @classmethod
    def of(cls, positives: torch.Tensor, negatives: torch.Tensor) -> Pairs:
        """From item indices: positives (n,), and negatives (n, per positive)."""
        if negatives.ndim != 2 or positives.shape != negatives.shape[:1]:
            raise ValueError(
                "Pairs need positives of shape (n,) and negatives of shape (n, k); got "
                f"{tuple(positives.shape)} and {tuple(negatives.shape)}."
            )
        indexed = sampling.index(as_array(positives, np.int64), as_array(negatives, np.int64))
        return cls(*map(torch.from_numpy, indexed))

    @classmethod
    def draw(
        cls, history: torch.Tensor, items: int, per_positive: int, key: int, distinct: bool = False
    ) -> Pairs:
        """With negatives uniform over the other items; none, if the history holds them all.

        With `distinct`, one positive's negatives differ from each other.
        """
        positives = as_array(history, np.int64)
        negatives = sampling.negatives(positives, items, per_positive, key, distinct)
        return cls(*map(torch.from_numpy, sampling.index(positives, negatives)))
