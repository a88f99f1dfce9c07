"""UCSU: User-level Clipping with Sparsified Updating (Zheng et al. 2024, Algorithm 3)."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from p2prec.defenses.base import Defense
from p2prec.deferred import torch
from p2prec.messages.gradient import Gradient
from p2prec.messages.inbox import Inbox, shrinkage

if TYPE_CHECKING:
    from p2prec.protocol.context import Peer


class UCSU(Defense):
    """Clips what it receives, banks it, and applies only the bank's largest rows."""

    tables = 1

    limit: float = Field(1.0, gt=0)
    """Equation 10's mu: the largest norm that a received item gradient keeps."""

    clipping: Literal["message", "row", "none"] = "message"
    """What the limit applies to. "none" is the "w/o clip" ablation."""

    share: float = Field(0.1, gt=0, le=1)
    """The share of the bank's rows that is applied each round (the paper's nu)."""

    adaptive: bool = True
    """Equation 12: clip the rows applied to their mean norm. False is the "w/o AU" ablation."""

    keep_rest: bool = True
    """Whether the other rows go on accumulating. One sentence of the paper clears them."""

    def filter(self, peer: Peer, inbox: Inbox) -> Inbox:
        if self.clipping == "none":
            return inbox
        return inbox.clip(self.limit) if self.clipping == "message" else inbox.clip_rows(self.limit)

    def aggregate(self, peer: Peer, inbox: Inbox) -> Gradient:
        mean, bank = inbox.mean(), peer.table("bank")
        bank.add(mean)
        norms = bank.row_norms().numpy()
        rest = len(norms) - math.ceil(round(self.share * len(norms), 9))
        # Empty rows are left out: they would pull the mean norm towards zero.
        largest = np.flatnonzero((norms >= np.partition(norms, rest)[rest]) & (norms > 0))
        rows = torch.from_numpy(largest)
        values = bank.take(rows)
        if not self.keep_rest:
            bank.array[...] = 0
        if self.adaptive and len(largest):
            taken = norms[largest]
            values *= shrinkage(torch.from_numpy(taken), taken.mean())[:, None]
        return Gradient(rows, values, mean.network)
