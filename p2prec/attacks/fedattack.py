"""FedAttack (Wu et al. 2022), as in the ClusterAttack release."""

from __future__ import annotations

from typing import TYPE_CHECKING

from p2prec.attacks.base import Attack, trained_on
from p2prec.messages.gradient import Gradient
from p2prec.models.pairs import Pairs

if TYPE_CHECKING:
    from p2prec.protocol.context import Adversary


class FedAttack(Attack):
    """Trains with its best-scored items as negatives, and its worst as every positive."""

    def craft(self, peer: Adversary) -> Gradient:
        history, ranked = peer.history, peer.scores().argsort(descending=True, stable=True)
        best, worst = ranked[: len(history), None], ranked[-1].repeat(len(history))
        return trained_on(peer, Pairs.of(history, worst, best))
