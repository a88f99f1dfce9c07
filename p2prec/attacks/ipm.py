"""Inner product manipulation, IPM (Xie et al. 2019), from its formula."""

from __future__ import annotations

from pydantic import Field

from p2prec.attacks.base import Probing
from p2prec.interfaces import Adversary
from p2prec.late import torch


class InnerProductManipulation(Probing):
    """Sends the mean honest gradient, reversed.

    Each coordinate is -`strength` * m, where m is its honest mean.
    """

    strength: float = Field(200.0, gt=0)
    """The paper's epsilon. One adversary cancels about as many honest senders."""

    def perturb(self, peer: Adversary, mean: torch.Tensor, deviation: torch.Tensor) -> torch.Tensor:
        return -self.strength * mean
