"""UBAR (Guo et al. 2021), on gradients in place of models."""

from __future__ import annotations

import numpy as np
from pydantic import Field

from p2prec.interfaces import Defense, Inbox, Peer
from p2prec.late import torch


class UBAR(Defense):
    """Keeps the messages that are near the receiver's gradient and do not raise its loss.

    With g0 that gradient, it shortlists the floor(`share` * n) messages g of least |g - g0|, and at
    least one. It keeps those with loss(after a step on g) <= loss(now), or else the one of least
    loss. To first order, that test is g . g0 >= 0.
    """

    needs = frozenset({"receiver data"})

    share: float = Field(0.8, gt=0, le=1)
    """The share of the senders that is shortlisted (the paper's rho, there 0.4)."""

    exact: bool = False
    """Try each step on the item table and compute the loss, in place of the first-order test."""

    network: bool = False
    """Measure the distance on the network gradient together with the item gradient."""

    def filter(self, peer: Peer, inbox: Inbox) -> Inbox:
        inbox, own = inbox.voting(), peer.gradient
        if not len(inbox):
            return inbox
        distances = inbox.distances_to(own, self.network)
        peer.suspect(inbox.senders, distances)
        count = max(int(self.share * len(inbox) + 1e-9), 1)
        near = np.zeros(len(inbox), np.bool_)
        near[np.argsort(distances.numpy(), kind="stable")[:count]] = True
        inbox = inbox.keep(torch.from_numpy(near))
        if self.exact:
            rises = np.array([peer.loss(message) for message in inbox]) - peer.loss()
        else:
            rises = -inbox.dot(own).numpy()
        kept = rises <= 0
        kept[rises.argmin()] = True
        return inbox.keep(torch.from_numpy(kept))
