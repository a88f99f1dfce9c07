"""Krum and Multi-Krum (Blanchard et al. 2017), on whole messages."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from p2prec.defenses.base import Defense
from p2prec.deferred import torch
from p2prec.messages.gradient import Gradient
from p2prec.messages.inbox import Inbox

if TYPE_CHECKING:
    from p2prec.protocol.context import Peer


class _ByCost(Defense):
    attackers: int = Field(1, ge=0)
    """How many hostile senders to allow for in an inbox: a guess, never the truth."""

    def cheapest_first(self, peer: Peer, inbox: Inbox) -> torch.Tensor:
        """A message's cost is the sum of its squared distances to its nearest others."""
        nearest = max(len(inbox) - self.attackers - 2, 1)
        # The smallest distance in each row is the sender's to itself.
        costs = inbox.distances().sort(dim=1).values[:, 1 : nearest + 1].sum(dim=1)
        peer.suspect(inbox.senders, costs)
        return costs.argsort(stable=True)


class Krum(_ByCost):
    """Takes the one message that is closest to its nearest others."""

    def aggregate(self, peer: Peer, inbox: Inbox) -> Gradient:
        return inbox[int(self.cheapest_first(peer, inbox)[0])]


class MultiKrum(_ByCost):
    """Drops the messages that are furthest from their nearest others."""

    def filter(self, peer: Peer, inbox: Inbox) -> Inbox:
        kept = torch.zeros(len(inbox), dtype=torch.bool)
        kept[self.cheapest_first(peer, inbox)[: max(len(inbox) - self.attackers, 1)]] = True
        return inbox.keep(kept)
