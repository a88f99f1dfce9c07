"""A Little Is Enough (Baruch et al. 2019), as in the ClusterAttack release."""

from __future__ import annotations

from p2prec.attacks.base import Probing
from p2prec.interfaces import Adversary
from p2prec.late import torch


class LittleIsEnough(Probing):
    """Sends the mean honest gradient, shifted by a fraction of its deviation.

    Each coordinate is m - `shift` * s, where m and s are its honest mean and deviation.
    """

    shift: float = 0.1
    """Deviations subtracted from each coordinate."""

    def perturb(self, peer: Adversary, mean: torch.Tensor, deviation: torch.Tensor) -> torch.Tensor:
        return mean - self.shift * deviation
