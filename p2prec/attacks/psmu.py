"""PSMU: Poisoning with Synthetic Malicious Users (Yuan et al. 2023), from descriptions of it."""

from __future__ import annotations

import numpy as np
from pydantic import Field

from p2prec import kernels
from p2prec.attacks.base import RankPromotion, fake_history
from p2prec.interfaces import Adversary, Gradient


class PSMU(RankPromotion):
    """Fits a user to a random history each round, and lifts the targets over its top items.

    With u fitted by BPR, it sends the gradient of the sum, over targets t and over u's top items
    and substitutes i, of sigmoid(score(u, i) - score(u, t)).
    """

    fit_steps: int = Field(20, ge=0)
    """Adam steps that fit the synthetic user, with the shared parameters frozen."""

    fit_step: float = Field(0.01, gt=0)
    """Their size."""

    restart: bool = False
    """Fit from a random vector, not from the compromised user's own."""

    def craft(self, peer: Adversary) -> Gradient:
        history = fake_history(peer, self.history)
        pairs = peer.pairs(history)
        user = peer.random_users(1)[0] if self.restart else peer.user_vector
        moments = np.zeros((2, len(user)), np.float32)
        for step in range(1, self.fit_steps + 1):
            slope = peer.gradients(pairs, user)[1]
            kernels.adam.step(user.numpy(), moments, slope.numpy(), step, self.fit_step)
        return self.poison(peer, peer.encode(history, user), history)
