"""The coordinate-wise trimmed mean (Yin et al. 2018)."""

from pydantic import Field

from p2prec.interfaces import Defense, Gradient, Inbox, Peer


class TrimmedMean(Defense):
    """Averages each coordinate without its highest and lowest values.

    With the n values in order as x_1 ... x_n, that is the mean of x_(b+1) ... x_(n-b), where b =
    floor(`share` * n). It is at least 1, unless `share` is 0 or n is below 3.
    """

    share: float = Field(0.1, ge=0, le=0.5)
    """The share of the senders cut from each end."""

    touched_only: bool = False
    """Leave out the senders that did not touch an item; otherwise they count as zero."""

    def aggregate(self, peer: Peer, inbox: Inbox) -> Gradient:
        return inbox.trimmed_mean(self.share, self.touched_only)
