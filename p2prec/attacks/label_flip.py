"""Label flipping (Tolpegin et al. 2020), as in the ClusterAttack release."""

from p2prec.attacks.base import trained_on
from p2prec.interfaces import Adversary, Attack, Gradient


class LabelFlip(Attack):
    """Trains with the positive and the negative of each pair swapped.

    It sends the gradient of the mean, over its items i and random items j, of -ln sigmoid(score(u,
    j) - score(u, i)).
    """

    def craft(self, peer: Adversary) -> Gradient:
        pairs = peer.pairs()
        liked = pairs.positives.repeat(pairs.negatives.shape[1])
        flipped = pairs._replace(positives=pairs.negatives.T.flatten(), negatives=liked[:, None])
        return trained_on(peer, flipped)
