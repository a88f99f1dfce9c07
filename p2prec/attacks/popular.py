"""The popular attack, as in the FedRecAttack release."""

from __future__ import annotations

from p2prec.attacks.base import Shilling
from p2prec.interfaces import Adversary
from p2prec.late import torch


class Popular(Shilling):
    """Trains honestly on a false history of the targets and the most popular items.

    It sends the gradient of the mean, over that history's items i and random items j, of -ln
    sigmoid(score(u, i) - score(u, j)).
    """

    def fillers(self, peer: Adversary, ranked: torch.Tensor, count: int) -> torch.Tensor:
        return ranked[:count]
