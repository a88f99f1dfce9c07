"""The attack of Fang et al. 2020, as the ClusterAttack paper uses it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from p2prec.attacks.probing import Probing
from p2prec.deferred import torch

if TYPE_CHECKING:
    from p2prec.protocol.context import Adversary


class Fang(Probing):
    """Sends the mean honest gradient, moved by three to four deviations."""

    oppose: bool = True
    """Move against the mean's sign, as the paper says. Its released code moves with it."""

    def perturb(self, peer: Adversary, mean: torch.Tensor, deviation: torch.Tensor) -> torch.Tensor:
        distance = peer.rng.uniform(3, 4) * (-1 if self.oppose else 1)
        return mean + distance * mean.sign() * deviation
