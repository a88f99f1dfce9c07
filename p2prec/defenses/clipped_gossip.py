"""ClippedGossip (He et al. 2022) and CS+ (Gaucher et al. 2025), on gradients in place of models."""

import math
from typing import Literal

import numpy as np
from pydantic import Field

from p2prec.interfaces import Defense, Gradient, Inbox, Peer
from p2prec.messages.inbox import shrinkage


class ClippedGossip(Defense):
    """Pulls each message to within a radius of the receiver's own gradient.

    With g0 that gradient and d = g - g0, it takes the mean of g0 + d * min(1, r / |d|). With f =
    `attackers`, CS+ takes as r the (2f + 1)-th largest |d|, and ClippedGossip takes as r^2 the sum
    of the n - f smallest |d|^2, over f.
    """

    needs = frozenset({"receiver data"})

    radius: Literal["cs+", "clipped-gossip"] = "cs+"
    """Whose rule sets the radius."""

    attackers: int = Field(1, ge=0)
    """How many hostile senders to allow for in an inbox: a guess, never the truth."""

    network: bool = False
    """Measure and pull the network gradient together with the item gradient."""

    def aggregate(self, peer: Peer, inbox: Inbox) -> Gradient:
        inbox, own = inbox.voting(), peer.gradient
        if not (len(inbox) and self.attackers):
            return inbox.mean()
        distances = inbox.distances_to(own, self.network)
        peer.suspect(inbox.senders, distances)
        kept = shrinkage(distances, self._radius(np.sort(distances.numpy().astype(np.float64))))
        pull = 1 - float(np.average(kept.numpy(), weights=inbox.weights.numpy()))
        centre = own if self.network else Gradient(own.rows, own.values)
        return inbox.scale(kept, self.network).mean() + pull * centre

    def _radius(self, rising: np.ndarray) -> float:
        if self.radius == "cs+":
            return float(rising[: -2 * self.attackers].max(initial=0))
        return math.sqrt(np.square(rising[: -self.attackers]).sum() / self.attackers)
