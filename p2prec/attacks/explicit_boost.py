"""Explicit boosting, EB (Zhang et al. 2022), as in the A-hum release."""

from p2prec.attacks.base import trained_on
from p2prec.interfaces import Adversary, Attack, Gradient


class ExplicitBoost(Attack):
    """Trains honestly on a fake history that holds only the targets.

    It sends the gradient of the mean, over targets t and random items j, of -ln sigmoid(score(u, t)
    - score(u, j)).
    """

    def craft(self, peer: Adversary) -> Gradient:
        return trained_on(peer, peer.pairs(peer.targets))
