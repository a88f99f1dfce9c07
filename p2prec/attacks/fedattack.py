"""FedAttack (Wu et al. 2022), as in the ClusterAttack release."""

from p2prec.attacks.base import trained_on
from p2prec.interfaces import Adversary, Attack, Gradient, Pairs


class FedAttack(Attack):
    """Trains with its best-scored items as negatives, and its worst as every positive.

    It sends the gradient of the mean of -ln sigmoid(score(u, w) - score(u, b)), where w is the
    worst-scored item, and b runs over as many of the best-scored as the history is long.
    """

    def craft(self, peer: Adversary) -> Gradient:
        history, ranked = peer.history, peer.scores().argsort(descending=True, stable=True)
        best, worst = ranked[: len(history), None], ranked[-1].repeat(len(history))
        return trained_on(peer, Pairs.of(history, worst, best))
