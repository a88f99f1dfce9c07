"""The coordinate-wise trimmed mean (Yin et al. 2018)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from p2prec.defenses.base import Defense
from p2prec.messages.gradient import Gradient
from p2prec.messages.inbox import Inbox

if TYPE_CHECKING:
    from p2prec.protocol.context import Peer


class TrimmedMean(Defense):
    """Averages each coordinate without its highest and lowest values."""

    share: float = Field(0.1, ge=0, le=0.5)
    """The share of the senders cut from each end, rounded down."""

    touched_only: bool = False
    """Leave out the senders that did not touch an item; otherwise they count as zero."""

    def aggregate(self, peer: Peer, inbox: Inbox) -> Gradient:
        return inbox.trimmed_mean(self.share, self.touched_only)
