"""What the statistical attacks share: the spread of the adversaries' own honest gradients."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from p2prec.attacks.base import Attack
from p2prec.deferred import torch
from p2prec.messages.gradient import Gradient
from p2prec.messages.table import Table

if TYPE_CHECKING:
    from p2prec.protocol.context import Adversary


class Probing(Attack):
    """Sends `perturb` of each coordinate's mean and standard deviation over all adversaries."""

    dense = True

    def perturb(self, peer: Adversary, mean: torch.Tensor, deviation: torch.Tensor) -> torch.Tensor:
        """Both are flat: the item table, then the network."""
        raise NotImplementedError

    def share(self, peer: Adversary) -> tuple[int, Gradient]:
        return peer.items, peer.gradient

    def plan(
        self, shared: Mapping[int, tuple[int, Gradient]], memory: dict, rng: np.random.Generator
    ) -> tuple[torch.Tensor, torch.Tensor]:
        (items, *_), probes = zip(*shared.values(), strict=True)
        dim, size = probes[0].values.shape[1], max(len(probe.network) for probe in probes)
        sums = torch.zeros(2, items * dim + size)
        tables = [Table(power[: items * dim].view(items, dim).numpy()) for power in sums]
        for probe in probes:
            tables[0].add(probe)
            tables[1].add(Gradient(probe.rows, probe.values.square()))
            if len(probe.network):
                sums[:, -size:] += torch.stack([probe.network, probe.network.square()])
        mean = sums[0] / len(probes)
        variance = (sums[1] - sums[0] * mean) / max(len(probes) - 1, 1)
        return mean, variance.clamp_(min=0).sqrt_()

    def craft(self, peer: Adversary) -> Gradient:
        flat, size = self.perturb(peer, *peer.plan), peer.items * peer.model.dim
        return Gradient.of_table(flat[:size].view(peer.items, -1), flat[size:])
