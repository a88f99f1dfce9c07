"""PAMN: Poisoning with Adaptive Malicious Neighbors (Zheng et al. 2024, Algorithm 2)."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from pydantic import Field

from p2prec.attacks.base import RankPromotion, fake_history
from p2prec.interfaces import Adversary, Gradient
from p2prec.late import torch
from p2prec.messages.inbox import shrinkage


class PAMN(RankPromotion):
    """Promotes the targets through diverse fake users that adapt to their neighbours.

    The poison is the gradient of Equation 9: the sum, over targets t and over the fake user's top
    items and substitutes i, of sigmoid(score(u, i) - score(u, t)). The fake user u trains on
    Equation 8: BPR on a random history, less `diversity` times its mean distance to the other ones.
    """

    diversity: float = Field(1.0, ge=0)
    """Equation 8's lambda, times the number of adversaries. 0 is the "w/o Reg" ablation."""

    bound: float = Field(10.0, ge=0)
    """A poison row's largest norm, in lengths of a top item's vector; 0 for no bound."""

    target_rows_only: bool = True
    """Send only the targets' rows of the poison. Sending all of it costs the victims recall."""

    disguise: bool = True
    """Add the poison to the fake history's honest gradient, and send the honest network part."""

    roaming: bool = True
    """Hash the latest fake history in place of the table, so as to meet new peers."""

    poison_self: bool = False
    """Also train on the poison (Algorithm 2, line 6), which drifts out of others' lists."""

    def share(self, peer: Adversary) -> torch.Tensor:
        return peer.user_vector

    def plan(
        self, shared: Mapping[int, torch.Tensor], memory: dict, rng: np.random.Generator
    ) -> torch.Tensor:
        return torch.stack(list(shared.values()))

    def signature(self, peer: Adversary) -> np.ndarray | None:
        if self.roaming and "honest" in peer.state:
            return peer.hash(-peer.state["honest"])
        return None

    def craft(self, peer: Adversary) -> Gradient:
        history = fake_history(peer, self.history)
        honest, user_gradient = peer.gradients(peer.pairs(history))
        peer.state["honest"] = honest
        peer.train_user(
            user_gradient - self.diversity * spread_gradient(peer.user_vector, peer.plan)
        )

        poison = self.poison(peer, peer.encode(history), history)
        if self.bound:
            poison = self._bounded(peer, poison)
        if self.target_rows_only:
            poison = poison.select(torch.isin(poison.rows, peer.targets))
        # Equation 7: otherwise the table and network learn from the neighbours alone.
        peer.train_shared(poison if self.poison_self else None)
        if self.disguise:
            return peer.disguise(honest, history) + Gradient(poison.rows, poison.values)
        return poison

    def _bounded(self, peer: Adversary, poison: Gradient) -> Gradient:
        """Unbounded, the target lands far beyond every real item, and a victim's network learns
        to push it back, at a cost to both exposure and recall."""
        # The poison's first rows are the fake user's top items.
        length = peer.item_vectors(poison.rows[: self.top]).norm(dim=1).mean()
        factors = shrinkage(poison.values.norm(dim=1), self.bound * float(length))
        return Gradient(poison.rows, poison.values * factors[:, None], poison.network)


def spread_gradient(user: torch.Tensor, adversaries: torch.Tensor) -> torch.Tensor:
    """The gradient of the mean distance from `user` to the adversaries' vectors (Equation 8)."""
    return torch.nn.functional.normalize(user - adversaries).mean(dim=0)
