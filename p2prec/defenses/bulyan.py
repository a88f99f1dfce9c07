"""Bulyan (El Mhamdi et al. 2018), on whole messages or, as in PIECK's release, item by item."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from p2prec import kernels
from p2prec.interfaces import Defense, Gradient, Inbox, Peer
from p2prec.late import torch
from p2prec.settings import OnlyIf


class Bulyan(Defense):
    """Picks messages by repeated Krum, then averages each coordinate around its median.

    It picks n - 2f messages, each the Krum winner among those left. Of each coordinate it takes the
    mean of the n - 4f picked values nearest their median. With n < 4f + 3 it takes the plain mean.
    """

    per_item: bool = False
    """Run it for each item among the c senders that touched it, and scale the result by c / n."""

    attackers: Annotated[int, OnlyIf(lambda own: not own["per_item"])] = Field(1, ge=0)
    """f on whole messages: a guess at the hostile senders in an inbox, never the truth."""

    share: Annotated[float, OnlyIf(lambda own: own["per_item"])] = Field(0.05, ge=0, lt=0.25)
    """With `per_item`, f is this share of an item's senders, rounded down."""

    network: bool = False
    """Treat the network gradient likewise. Otherwise it is the mean of the messages picked."""

    def aggregate(self, peer: Peer, inbox: Inbox) -> Gradient:
        inbox = inbox.voting()
        if self.per_item:
            update = self._judged(inbox).bulyan_by_item(self.share)
        elif self.attackers and len(inbox) >= 4 * self.attackers + 3:
            picked = kernels.bulyan.pick(self._judged(inbox).distances().numpy(), self.attackers)
            peer.suspect(inbox.senders, torch.from_numpy(~picked).float())
            inbox = inbox.keep(torch.from_numpy(picked))
            update = self._judged(inbox).around_median(2 * self.attackers)
        else:
            return inbox.mean()
        return update if self.network else replace(update, network=inbox.mean().network)

    def _judged(self, inbox: Inbox) -> Inbox:
        return inbox if self.network else inbox.without_network()
