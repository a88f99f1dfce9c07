"""FL-WBC (Sun et al. 2021), adapted to senders that upload one gradient."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from p2prec.defenses.base import Defense
from p2prec.deferred import torch
from p2prec.messages.gradient import Gradient

if TYPE_CHECKING:
    from p2prec.protocol.context import Peer


class WhiteBloodCell(Defense):
    """Adds Laplace noise to the coordinates whose gradient has barely changed since last time."""

    dense = True

    scale: float = Field(1e-4, gt=0)
    """Of the noise."""

    def send(self, peer: Peer, gradient: Gradient) -> Gradient:
        change = gradient - peer.state["last"] if "last" in peer.state else gradient
        peer.state["last"] = gradient
        table = self._noise(peer, change.dense(peer.items)).index_add_(
            0, gradient.rows, gradient.values
        )
        network = self._noise(peer, change.network)
        return Gradient.of_table(
            table, network + gradient.network if len(gradient.network) else network
        )

    def _noise(self, peer: Peer, change: torch.Tensor) -> torch.Tensor:
        signed = 2 * torch.from_numpy(peer.rng.random(change.shape, np.float32)) - (1 - 2**-24)
        size = -self.scale * signed.abs().log()
        return torch.where(change.abs() > size, 0, size.copysign(signed))
