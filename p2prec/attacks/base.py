"""The hooks of an attack."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from p2prec.deferred import torch
from p2prec.messages.gradient import Gradient
from p2prec.messages.inbox import Inbox
from p2prec.method import Method
from p2prec.models.pairs import Pairs

if TYPE_CHECKING:
    from p2prec.protocol.context import Adversary


class Attack(Method):
    """`craft` is required. In a round the hooks run in the order in which they stand here."""

    def share(self, peer: Adversary) -> Any:
        """What this adversary tells the others, in any form that `peer.state` accepts."""
        return None

    def plan(self, shared: Mapping[int, Any], memory: dict, rng: np.random.Generator) -> Any:
        """Reduce what every adversary shared, by id, to what they all read as `peer.plan`.

        `memory` is the attacker's own, and lasts from round to round.
        """
        return shared

    def signature(self, peer: Adversary) -> np.ndarray | None:
        """The signature to give the coordinator (see `peer.hash`), or None for the honest one."""
        return None

    def craft(self, peer: Adversary) -> Gradient | Mapping[int, Gradient] | None:
        """One message for everyone, one for each recipient by id, or None to send nothing."""
        raise NotImplementedError(f"{type(self).__name__} must define craft.")

    def recipients(self, peer: Adversary) -> torch.Tensor:
        """Who gets a message for everyone, besides `peer.listeners`.

        By default the adversary's own list, as in line 7 of the PAMN paper's Algorithm 2, so
        that attacks differ in what they send and not in how far they send it.
        """
        return peer.neighbors

    def observe(self, peer: Adversary, inbox: Inbox) -> None:
        """See what was sent to this adversary, and keep in `peer.state` what is of use later."""


def trained_on(peer: Adversary, pairs: Pairs) -> Gradient:
    """Data poisoning: train as an honest peer would on these pairs, and return what it sends."""
    gradient, user_gradient = peer.gradients(pairs)
    peer.train_user(user_gradient)
    peer.train_shared(gradient)
    return gradient
