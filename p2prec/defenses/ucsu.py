"""UCSU: User-level Clipping with Sparsified Updating (Zheng et al. 2024, Algorithm 3)."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np
from pydantic import Field

from p2prec.interfaces import Defense, Gradient, Inbox, Peer
from p2prec.late import torch
from p2prec.messages.inbox import shrinkage
from p2prec.store import ItemStore


class UCSU(Defense):
    """Clips what it receives, banks it, and applies only the bank's largest rows.

    With clip(g, c) = g * min(1, c / |g|), a round is:

    1. Equation 10: each sender's item gradient g becomes clip(g, `limit`).
    2. Equation 12: each received row r becomes clip(r, mean norm of the largest received rows).
    3. The mean over senders goes into the bank, and the bank's largest rows are taken out.
    4. Equation 12: each row r taken is applied as clip(r, mean norm of the rows taken).

    The paper's text puts Equation 12 at step 2, in place of Equation 10's limit, and its
    Algorithm 3 at step 4. Step 2 caps one loud sender, and step 4 several who come at once.
    """

    limit: float = Field(1.0, gt=0)
    """Equation 10's mu: the largest norm that a received item gradient keeps."""

    clipping: Literal["message", "row", "none"] = "message"
    """What the limit applies to. "none" is the "w/o clip" ablation."""

    adaptive: bool = True
    """Whether to use Equation 12. False is the "w/o AU" ablation."""

    adaptive_on: Literal["both", "received", "applied"] = "both"
    """The rows that Equation 12 clips: those received, those taken from the bank, or both."""

    received_share: float = Field(0.3, gt=0, le=1)
    """Received rows are clipped to the mean norm of this largest share of them."""

    share: float = Field(0.1, gt=0, le=1)
    """The share of the bank's rows that is applied each round (the paper's nu)."""

    most_rows: int = Field(70, ge=0)
    """Lowers that share to this many rows; 0 for no limit. Equation 12 levels about a third of
    the rows applied, so with many more it erases the order of a peer's best items."""

    share_of: Literal["filled", "items"] = "filled"
    """Whether that is a share of the rows that hold something, or of the whole catalogue."""

    keep_rest: bool = False
    """Whether the other rows go on accumulating, as the paper explains, or are cleared, as it
    prescribes."""

    def table_count(self) -> int:
        return int(self.keep_rest)

    def filter(self, peer: Peer, inbox: Inbox) -> Inbox:
        if self.clipping == "message":
            inbox = inbox.clip(self.limit)
        elif self.clipping == "row":
            inbox = inbox.clip_rows(self.limit)
        if not self.adaptive or self.adaptive_on == "applied":
            return inbox
        norms = inbox.row_norms()
        filled = norms.numpy()[norms.numpy() > 0]
        if not len(filled):
            return inbox
        limit = _largest(filled, _count(self.received_share, len(filled))).mean()
        return inbox.scale_rows(shrinkage(norms, limit))

    def aggregate(self, peer: Peer, inbox: Inbox) -> Gradient:
        mean = inbox.mean()
        if self.keep_rest:
            bank = peer.table("bank")
            bank.add(mean)
            norms = bank.held_norms().numpy()
            chosen = self._chosen(norms, peer.items)
            rows = bank.held()[chosen]
            values = bank.take(rows)
        else:
            # A bank that is cleared every round holds this mean alone, and needs no table.
            norms = ItemStore.of(mean.values).held_norms().numpy()
            chosen = self._chosen(norms, peer.items)
            rows = torch.from_numpy(mean.rows.numpy()[chosen])
            values = torch.from_numpy(mean.values.numpy()[chosen])
        if self.adaptive and self.adaptive_on != "received" and len(chosen):
            taken = norms[chosen]
            values *= shrinkage(torch.from_numpy(taken), taken.mean())[:, None]
        return Gradient(rows, values, mean.network)

    def _chosen(self, norms: np.ndarray, items: int) -> np.ndarray:
        """Positions of the rows to apply. Never an empty one, which would lower the mean norm."""
        filled = norms[norms > 0]
        if not len(filled):
            return np.zeros(0, np.int64)
        count = _count(self.share, items if self.share_of == "items" else len(filled))
        return np.flatnonzero(norms >= _largest(filled, min(count, self.most_rows or count))[0])


def _count(share: float, total: int) -> int:
    # Rounded first, since 0.07 * 100 is a little over 7.
    return max(math.ceil(round(share * total, 9)), 1)


def _largest(norms: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` of the largest, the least of them first."""
    rest = max(len(norms) - count, 0)
    return np.partition(norms, rest)[rest:]
