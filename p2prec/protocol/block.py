"""A quicker way through a round, for many peers at once. This one takes nobody.

Each step does what it can, and returns the peers that must go one by one through `Learner`.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from p2prec.interfaces import Gradient
from p2prec.late import torch
from p2prec.messages.bundle import Bundle, Messages
from p2prec.protocol.learner import Learner


class Block:
    def warm_up(self, ids: list[int]) -> list[int]:
        return ids

    def send(self, ids: list[int], round: int) -> list[int]:
        return ids

    def gradients(self, learner: Learner) -> tuple[Gradient, torch.Tensor]:
        """Of an honest local pass, which `send` may have computed for it."""
        return learner.gradients(learner.pairs(learner.history), learner.user.tensor)

    def unsent_bundles(self) -> list[Bundle]:
        """The headers of messages whose content `send` has kept, since no other host wants it."""
        return []

    def receive(
        self, ids: np.ndarray, round: int, spans: np.ndarray, arriving: np.ndarray, mail: Messages
    ) -> tuple[np.ndarray, Messages]:
        """By peer, `spans` has where its part of `arriving` starts and ends, and its own message.

        It also returns `mail`, with all content that the others need.
        """
        return ids, mail

    def finish(self, round: int) -> None:
        """Complete the steps that `receive` has begun."""

    def scores(
        self, ids: np.ndarray, seen: list[np.ndarray], round: int
    ) -> Iterable[np.ndarray | None]:
        """Each one's scores of every item, given the history that it has `seen`; or None."""
        return [None] * len(ids)
