"""The attack of Fang et al. 2020, as the ClusterAttack paper uses it."""

from __future__ import annotations

from p2prec.attacks.base import Probing
from p2prec.interfaces import Adversary
from p2prec.late import torch


class Fang(Probing):
    """Sends the mean honest gradient, moved by three to four deviations.

    Each coordinate is m - r * sign(m) * s, where m and s are its honest mean and deviation, and r
    is uniform from 3 to 4.
    """

    oppose: bool = True
    """Move against the mean's sign, as the paper says. Its released code moves with it."""

    def perturb(self, peer: Adversary, mean: torch.Tensor, deviation: torch.Tensor) -> torch.Tensor:
        distance = peer.rng.uniform(3, 4) * (-1 if self.oppose else 1)
        return mean + distance * mean.sign() * deviation
