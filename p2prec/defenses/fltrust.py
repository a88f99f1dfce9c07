"""FLTrust (Cao et al. 2021), with the receiver's own gradient as the trusted one."""

from __future__ import annotations

import numpy as np

from p2prec.interfaces import Defense, Inbox, Peer
from p2prec.late import torch

_TINY = 1e-20


class FLTrust(Defense):
    """Weighs each message by its agreement with the receiver's gradient, and gives it that length.

    With g0 that gradient, it takes the mean of g * |g0| / |g|, with weights max(0, cos(g, g0)).
    """

    needs = frozenset({"receiver data"})

    network: bool = False
    """Measure and scale the network gradient together with the item gradient."""

    def filter(self, peer: Peer, inbox: Inbox) -> Inbox:
        own = peer.gradient
        length, agreement = own.norm(), inbox.dot(own)
        if self.network:
            length = float(np.hypot(length, float(own.network.norm())))
            agreement += inbox.network_dot(own)
        norms = inbox.norms(self.network).clamp(min=_TINY)
        cosines = agreement / norms / max(length, _TINY)
        peer.suspect(inbox.senders, -cosines)
        return inbox.scale(length / norms, self.network).weigh(torch.relu(cosines))
