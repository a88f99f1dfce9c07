"""FL-WBC (Sun et al. 2021), adapted to senders that upload one gradient."""

from __future__ import annotations

import numpy as np
from pydantic import Field

from p2prec import kernels
from p2prec.interfaces import Defense, Gradient, Peer
from p2prec.store import ItemStore


class WhiteBloodCell(Defense):
    """Adds Laplace noise to the coordinates whose gradient has barely changed since last time.

    With g and g' a coordinate's gradient now and last time, and z drawn from Laplace(`scale`), it
    sends g + z if |g - g'| <= |z|, and otherwise g.
    """

    dense = True

    scale: float = Field(1e-4, gt=0)
    """Of the noise."""

    def send(self, peer: Peer, gradient: Gradient) -> Gradient:
        change = gradient - peer.state["last"] if "last" in peer.state else gradient.merged()
        peer.state["last"] = gradient
        rows, values, network = change.arrays()
        keys = peer.rng.integers(2**63, size=2)
        table = kernels.laplace.masked_noise(peer.items, rows, values, self.scale, keys[0])
        ItemStore.of(table).add(gradient)
        noise = kernels.laplace.masked_noise(
            1, np.zeros(1, np.int64), network[None], self.scale, keys[1]
        )
        return Gradient.of_table(
            table, noise[0] + gradient.network if len(gradient.network) else noise[0]
        )
