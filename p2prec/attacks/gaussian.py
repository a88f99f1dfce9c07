"""The Gaussian attack (Fang et al. 2020), as in the ClusterAttack release."""

from __future__ import annotations

import numpy as np

from p2prec.attacks.base import Probing
from p2prec.interfaces import Adversary
from p2prec.late import torch


class Gaussian(Probing):
    """Sends noise with the mean and deviation of honest gradients.

    Each coordinate is m + s * z, where m and s are its honest mean and deviation, and z is standard
    normal.
    """

    def perturb(self, peer: Adversary, mean: torch.Tensor, deviation: torch.Tensor) -> torch.Tensor:
        return mean + deviation * torch.from_numpy(peer.rng.standard_normal(len(mean), np.float32))
