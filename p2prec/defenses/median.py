"""The coordinate-wise median (Yin et al. 2018)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from p2prec.defenses.base import Defense
from p2prec.messages.gradient import Gradient
from p2prec.messages.inbox import Inbox

if TYPE_CHECKING:
    from p2prec.protocol.context import Peer


class Median(Defense):
    """Takes the median of each coordinate over the senders."""

    touched_only: bool = False
    """Leave out the senders that did not touch an item; otherwise they count as zero."""

    def aggregate(self, peer: Peer, inbox: Inbox) -> Gradient:
        return inbox.median(self.touched_only)
