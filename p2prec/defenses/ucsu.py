"""UCSU: User-level Clipping with Sparsified Updating (Zheng et al. 2024, Algorithm 3)."""

from typing import Literal

from pydantic import Field

from p2prec.interfaces import Defense, Gradient, Inbox, Peer
from p2prec.messages.gradient import largest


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

    received_share: float = Field(0.1, gt=0, le=1)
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
        return inbox.clip_rows_to_largest(self.received_share)

    def aggregate(self, peer: Peer, inbox: Inbox) -> Gradient:
        mean = inbox.mean()
        choice = self.share, peer.items if self.share_of == "items" else 0, self.most_rows
        if self.keep_rest:
            bank = peer.table("bank")
            bank.add(mean)
            rows = bank.held()[largest(bank.held_norms().numpy(), *choice)]
            taken = Gradient(rows, bank.take(rows), mean.network)
        else:
            # A bank that is cleared every round holds this mean alone, and needs no table.
            taken = mean.largest_rows(*choice)
        levelled = self.adaptive and self.adaptive_on != "received"
        return taken.clip_rows_to_mean() if levelled else taken

    def blockwise(self) -> bool:
        return not (self.keep_rest or self.overrides(UCSU.filter) or self.overrides(UCSU.aggregate))
