"""UCSU: User-level Clipping with Sparsified Updating (Zheng et al. 2024, Algorithm 3)."""

import math
from typing import Literal

import numpy as np
from pydantic import Field

from p2prec.interfaces import Defense, Gradient, Inbox, Peer
from p2prec.late import torch
from p2prec.messages.inbox import shrinkage


class UCSU(Defense):
    """Clips what it receives, banks it, and applies only the bank's largest rows.

    Equation 10: a message g becomes g * min(1, `limit` / |g|). Their mean is added to the bank, and
    the `share` of its rows with the largest norms is taken out. Equation 12: such a row r is
    applied as r * min(1, m / |r|), where m is their mean norm.
    """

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
            bank.clear()
        if self.adaptive and len(largest):
            taken = norms[largest]
            values *= shrinkage(torch.from_numpy(taken), taken.mean())[:, None]
        return Gradient(rows, values, mean.network)
