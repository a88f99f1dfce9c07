"""Label flipping (Tolpegin et al. 2020), as in the ClusterAttack release."""

from __future__ import annotations

from typing import TYPE_CHECKING

from p2prec.attacks.base import Attack, trained_on
from p2prec.messages.gradient import Gradient

if TYPE_CHECKING:
    from p2prec.protocol.context import Adversary


class LabelFlip(Attack):
    """Trains with the positive and the negative of each pair swapped."""

    def craft(self, peer: Adversary) -> Gradient:
        pairs = peer.pairs()
        liked = pairs.positives.repeat(pairs.negatives.shape[1])
        flipped = pairs._replace(positives=pairs.negatives.T.flatten(), negatives=liked[:, None])
        return trained_on(peer, flipped)
