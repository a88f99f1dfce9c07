"""The random attack, RA (Kapoor et al. 2017), as in the A-hum release."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from p2prec.attacks.base import Attack, trained_on
from p2prec.attacks.promotion import fake_history
from p2prec.deferred import torch
from p2prec.messages.gradient import Gradient

if TYPE_CHECKING:
    from p2prec.protocol.context import Adversary


class RandomRatings(Attack):
    """Trains honestly on a fake history of the targets and random items, drawn once."""

    history: int = Field(30, ge=1)
    """Items in the fake history, targets included."""

    def craft(self, peer: Adversary) -> Gradient:
        if "history" not in peer.state:
            filler = fake_history(peer, max(self.history - len(peer.targets), 0))
            peer.state["history"] = torch.cat([filler, peer.targets])
        return trained_on(peer, peer.pairs(peer.state["history"]))
