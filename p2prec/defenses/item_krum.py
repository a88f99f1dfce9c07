"""Item-level Krum, from its description in the PAMN paper (Section 4.3.2)."""

from p2prec.interfaces import Defense, Gradient, Inbox, Peer


class ItemKrum(Defense):
    """Takes, for each item, the one received row that is closest to their mean.

    With g_k the row of sender k, and m the mean of those, it takes the g_k of least |g_k - m|.
    """

    touched_only: bool = False
    """Leave out the senders that did not touch an item; a lone poison row then passes whole."""

    def aggregate(self, peer: Peer, inbox: Inbox) -> Gradient:
        return inbox.nearest_to_mean(self.touched_only)
