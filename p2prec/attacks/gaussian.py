"""The Gaussian attack (Fang et al. 2020), as in the ClusterAttack release."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from p2prec.attacks.probing import Probing
from p2prec.deferred import torch

if TYPE_CHECKING:
    from p2prec.protocol.context import Adversary


class Gaussian(Probing):
    """Sends noise with the mean and deviation of honest gradients."""

    def perturb(self, peer: Adversary, mean: torch.Tensor, deviation: torch.Tensor) -> torch.Tensor:
        return mean + deviation * torch.from_numpy(peer.rng.standard_normal(len(mean), np.float32))
