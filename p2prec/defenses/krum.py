"""Krum and Multi-Krum (Blanchard et al. 2017), on whole messages."""

from __future__ import annotations

from pydantic import Field

from p2prec.interfaces import Defense, Gradient, Inbox, Peer
from p2prec.late import torch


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
    """Takes the one message that is closest to its nearest others.

    It takes the g_k of least cost: the sum of |g_k - g_j|^2 over its n - `attackers` - 2 nearest.
    """

    def aggregate(self, peer: Peer, inbox: Inbox) -> Gradient:
        inbox = inbox.voting()
        return inbox[int(self.cheapest_first(peer, inbox)[0])] if len(inbox) else inbox.mean()


class MultiKrum(_ByCost):
    """Drops the messages that are furthest from their nearest others.

    It keeps the n - `attackers` messages of least cost: the sum of |g_k - g_j|^2 over the n -
    `attackers` - 2 nearest g_j.
    """

    def filter(self, peer: Peer, inbox: Inbox) -> Inbox:
        inbox = inbox.voting()
        kept = torch.zeros(len(inbox), dtype=torch.bool)
        kept[self.cheapest_first(peer, inbox)[: max(len(inbox) - self.attackers, 1)]] = True
        return inbox.keep(kept)
