"""An adversary who merely looks like an honest fan of the targets."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from pydantic import Field

from p2prec.attacks.base import from_benign
from p2prec.interfaces import Adversary, Attack, Gradient, Inbox
from p2prec.late import torch


class HonestFan(Attack):
    """Sends exactly what a user with a short history that holds the targets would send.

    The message is the gradient of the usual local loss on H = the targets + its own items that
    most adversaries have, with |H| <= `history`. Nothing is scaled, and only those who list it get
    it. Its own model learns from its real history and from benign senders, so it never tires of
    the targets.
    """

    history: int = Field(30, ge=1)
    """Items in the history that it shows, targets included. Fewer make each row larger."""

    def share(self, peer: Adversary) -> np.ndarray:
        return peer.history.numpy()

    def plan(
        self, shared: Mapping[int, np.ndarray], memory: dict, rng: np.random.Generator
    ) -> torch.Tensor:
        """By item: how many adversaries have it."""
        return torch.from_numpy(np.bincount(np.concatenate([*shared.values()])))

    def signature(self, peer: Adversary) -> np.ndarray | None:
        if not peer.neighbor_rule.hashes_history_only():
            return None
        return peer.hash_history(self._shown(peer))

    def craft(self, peer: Adversary) -> Gradient:
        shown = self._shown(peer)
        return peer.disguise(peer.gradients(peer.pairs(shown))[0], shown)

    def recipients(self, peer: Adversary) -> torch.Tensor:
        return peer.listeners

    def observe(self, peer: Adversary, inbox: Inbox) -> Inbox:
        return from_benign(peer, inbox)

    def _shown(self, peer: Adversary) -> torch.Tensor:
        own = peer.history[torch.isin(peer.history, peer.targets, invert=True)]
        commonest = own[peer.plan[own].argsort(descending=True, stable=True)]
        return torch.cat([commonest[: max(self.history - len(peer.targets), 1)], peer.targets])
