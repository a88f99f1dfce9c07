"""Explicit boosting, EB (Zhang et al. 2022), as in the A-hum release."""

from __future__ import annotations

from typing import TYPE_CHECKING

from p2prec.attacks.base import Attack, trained_on
from p2prec.messages.gradient import Gradient

if TYPE_CHECKING:
    from p2prec.protocol.context import Adversary


class ExplicitBoost(Attack):
    """Trains honestly on a fake history that holds only the targets."""

    def craft(self, peer: Adversary) -> Gradient:
        return trained_on(peer, peer.pairs(peer.targets))
