"""p2prec run --attack pamn --defense docs/examples/median_clip.py:MedianClip"""

import p2prec


class MedianClip(p2prec.Defense):
    """Clips every row to a multiple of the median sender's largest row."""

    factor: float = p2prec.Field(1.0, gt=0)
    """How many times that median a row's norm may be."""

    def filter(self, peer: p2prec.Peer, inbox: p2prec.Inbox) -> p2prec.Inbox:
        largest = inbox.kth_row_norm(1)
        peer.suspect(inbox.senders, largest)
        return inbox.clip_rows(self.factor * float(largest.median()))
