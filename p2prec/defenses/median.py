"""The coordinate-wise median (Yin et al. 2018)."""

from p2prec.interfaces import Defense, Gradient, Inbox, Peer


class Median(Defense):
    """Takes the median of each coordinate over the senders.

    With the n values in order as x_1 ... x_n, that is x_((n+1)/2), or the mean of the middle two.
    """

    touched_only: bool = False
    """Leave out the senders that did not touch an item; otherwise they count as zero."""

    def aggregate(self, peer: Peer, inbox: Inbox) -> Gradient:
        return inbox.median(self.touched_only)
