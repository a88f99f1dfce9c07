"""The geometric median by the smoothed Weiszfeld algorithm: RFA (Pillutla et al. 2022)."""

from pydantic import Field

from p2prec.interfaces import Defense, Gradient, Inbox, Peer


class GeometricMedian(Defense):
    """Seeks the point with the least sum of distances to the messages.

    From z = 0, a step makes z the mean of the messages g, with weights 1 / max(`floor`, |g - z|).
    """

    steps: int = Field(3, ge=1, le=1000)
    """Weiszfeld steps."""

    floor: float = Field(1e-6, ge=1e-20)
    """Distances below this count as equal. Above the usual distance it gives the plain mean."""

    network: bool = False
    """Measure the network gradient together with the item gradient. It is weighed either way."""

    def aggregate(self, peer: Peer, inbox: Inbox) -> Gradient:
        inbox = inbox.voting()
        measured = inbox if self.network else inbox.without_network()
        distances = inbox.norms(self.network)
        for _ in range(self.steps - 1):
            centre = measured.weigh(1 / distances.clamp(min=self.floor)).mean()
            distances = inbox.distances_to(centre, self.network)
        peer.suspect(inbox.senders, distances)
        return inbox.weigh(1 / distances.clamp(min=self.floor)).mean()
