"""The random attack, RA (Kapoor et al. 2017), as in the A-hum release."""

from pydantic import Field

from p2prec.attacks.base import fake_history, trained_on
from p2prec.interfaces import Adversary, Attack, Gradient
from p2prec.late import torch


class RandomRatings(Attack):
    """Trains honestly on a fake history of the targets and random items, drawn once.

    It sends the gradient of the mean, over that history's items i and random items j, of -ln
    sigmoid(score(u, i) - score(u, j)).
    """

    history: int = Field(30, ge=1)
    """Items in the fake history, targets included."""

    def craft(self, peer: Adversary) -> Gradient:
        if "history" not in peer.state:
            filler = fake_history(peer, max(self.history - len(peer.targets), 0))
            peer.state["history"] = torch.cat([filler, peer.targets])
        return trained_on(peer, peer.pairs(peer.state["history"]))
