"""Norm clipping (Sun et al. 2019): the PAMN paper's l2 clipping, and the poster's NormBound."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from p2prec.defenses.base import Defense
from p2prec.messages.inbox import Inbox

if TYPE_CHECKING:
    from p2prec.protocol.context import Peer


class Clip(Defense):
    """Shrinks each message to at most a given norm."""

    limit: float = Field(1.0, gt=0)
    """The largest norm that a message keeps."""

    network: bool = False
    """Measure and shrink the network gradient together with the item gradient."""

    def filter(self, peer: Peer, inbox: Inbox) -> Inbox:
        return inbox.clip(self.limit, self.network)
