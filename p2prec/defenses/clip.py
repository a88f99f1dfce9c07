"""Norm clipping (Sun et al. 2019): the PAMN paper's l2 clipping, and the poster's NormBound."""

from pydantic import Field

from p2prec.interfaces import Defense, Inbox, Peer


class Clip(Defense):
    """Shrinks each message to at most a given norm.

    A message g becomes g * min(1, `limit` / |g|): Equation 10 of the PAMN paper.
    """

    limit: float = Field(1.0, gt=0)
    """The largest norm that a message keeps."""

    network: bool = False
    """Measure and shrink the network gradient together with the item gradient."""

    def filter(self, peer: Peer, inbox: Inbox) -> Inbox:
        return inbox.clip(self.limit, self.network)
