"""The training pairs of one local pass."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from p2prec import kernels
from p2prec.deferred import torch
from p2prec.messages.gradient import as_array


class Pairs(NamedTuple):
    """All but `rows` are positions in `rows`."""

    rows: torch.Tensor
    """(touched,) the distinct items involved, rising."""

    history: torch.Tensor
    """(history,) what the user is known by, oldest first."""

    positives: torch.Tensor
    """(n,) usually the history. To a sequence model, entry i is at step i % len(history)."""

    negatives: torch.Tensor
    """(n, negatives per positive)."""

    @classmethod
    def of(cls, history: torch.Tensor, positives: torch.Tensor, negatives: torch.Tensor) -> Pairs:
        """From item indices."""
        if history.ndim != 1 or negatives.ndim != 2 or positives.shape != negatives.shape[:1]:
            raise ValueError(
                "Pairs need a flat history, positives of shape (n,) and negatives of shape (n, k); "
                f"got {tuple(positives.shape)} and {tuple(negatives.shape)}."
            )
        both = as_array(torch.cat([history, positives]), np.int64)
        rows, places, rest = map(
            torch.from_numpy, kernels.sampling.index(both, as_array(negatives, np.int64))
        )
        return cls(rows, places[: len(history)], places[len(history) :], rest)

    @classmethod
    def draw(
        cls, history: torch.Tensor, items: int, per_positive: int, key: int, distinct: bool = False
    ) -> Pairs:
        """With negatives uniform over the other items; none, if the history holds them all.

        With `distinct`, one positive's negatives differ from each other.
        """
        positives = as_array(history, np.int64)
        negatives = kernels.sampling.negatives(positives, items, per_positive, key, distinct)
        rows, places, rest = map(torch.from_numpy, kernels.sampling.index(positives, negatives))
        return cls(rows, places, places, rest)

    def checked(self) -> Pairs:
        """These pairs, if a kernel can follow them. A method may have put them together."""
        places = torch.cat([self.history, self.positives, self.negatives.flatten()]).numpy()
        fits = self.negatives.ndim == 2 and len(self.negatives) == len(self.positives)
        if not fits or ((places < 0) | (places >= len(self.rows))).any():
            raise ValueError(
                "Pairs need a row of negatives for each positive, all as positions in their "
                f"{len(self.rows)} rows. Pairs.of takes item indices."
            )
        return self
