"""Item-level Krum, from its description in the PAMN paper (Section 4.3.2)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from p2prec.defenses.base import Defense
from p2prec.messages.gradient import Gradient
from p2prec.messages.inbox import Inbox

if TYPE_CHECKING:
    from p2prec.protocol.context import Peer


class ItemKrum(Defense):
    """Takes, for each item, the one received row that is closest to their mean."""

    touched_only: bool = False
    """Leave out the senders that did not touch an item; a lone poison row then passes whole."""

    def aggregate(self, peer: Peer, inbox: Inbox) -> Gradient:
        return inbox.nearest_to_mean(self.touched_only)
