"""Krum and Multi-Krum (Blanchard et al. 2017), on whole messages."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from p2prec.defenses.base import Defense
from p2prec.deferred import torch
from p2prec.messages.inbox import Inbox

if TYPE_CHECKING:
    from p2prec.protocol.context import Peer


class MultiKrum(Defense):
    """Drops the messages that are furthest from their nearest others."""

    attackers: int = Field(1, ge=0)
    """How many hostile senders to allow for in an inbox: a guess, never the truth."""

    def survivors(self, senders: int) -> int:
        return max(senders - self.attackers, 1)

    def filter(self, peer: Peer, inbox: Inbox) -> Inbox:
        nearest = max(len(inbox) - self.attackers - 2, 1)
        # The smallest distance in each row is the sender's to itself.
        costs = inbox.distances().sort(dim=1).values[:, 1 : nearest + 1].sum(dim=1)
        peer.suspect(inbox.senders, costs)
        kept = torch.zeros(len(inbox), dtype=torch.bool)
        kept[costs.argsort(stable=True)[: self.survivors(len(inbox))]] = True
        return inbox.keep(kept)


class Krum(MultiKrum):
    """Keeps only the message that is closest to its nearest others."""

    def survivors(self, senders: int) -> int:
        return 1
