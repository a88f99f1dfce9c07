"""A Little Is Enough (Baruch et al. 2019), as in the ClusterAttack release."""

from __future__ import annotations

from typing import TYPE_CHECKING

from p2prec.attacks.probing import Probing
from p2prec.deferred import torch

if TYPE_CHECKING:
    from p2prec.protocol.context import Adversary


class LittleIsEnough(Probing):
    """Sends the mean honest gradient, shifted by a fraction of its deviation."""

    shift: float = 0.1
    """Deviations subtracted from each coordinate."""

    def perturb(self, peer: Adversary, mean: torch.Tensor, deviation: torch.Tensor) -> torch.Tensor:
        return mean - self.shift * deviation
