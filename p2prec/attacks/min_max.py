"""Min-Max and Min-Sum (Shejwalkar and Houmansadr 2021), following the authors' code."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

import numpy as np

from p2prec.attacks.base import Probing
from p2prec.interfaces import Adversary, Gradient
from p2prec.late import torch
from p2prec.messages.mailbag import inbox_of


class MinMax(Probing):
    """Sends the mean honest gradient, moved as far as the honest ones lie from each other.

    It sends m - g * p, for the honest mean m, a direction p, and the largest g for which the
    message is no further from any honest gradient than the two furthest apart (Min-Max), or its
    squared distances to them sum to no more than those of the most central one (Min-Sum).
    """

    form: Literal["max", "sum"] = "max"
    """Min-Max or Min-Sum."""

    direction: Literal["deviation", "mean", "sign"] = "sign"
    """p is the honest deviation (the authors' default), the mean, or the mean's sign."""

    def plan(
        self, shared: Mapping[int, tuple[int, Gradient]], memory: dict, rng: np.random.Generator
    ) -> tuple[torch.Tensor, torch.Tensor]:
        mean, deviation = super().plan(shared, memory, rng)
        direction = {"deviation": deviation, "mean": mean, "sign": mean.sign()}[self.direction]
        if not direction.any():
            return mean, direction
        direction = (direction.double() / direction.double().norm()).float()
        (items, *_), probes = zip(*shared.values(), strict=True)
        apart = inbox_of(probes, items).distances().double()
        # The squared distances to the mean follow from those between the gradients.
        from_mean = (apart.mean(dim=1) - apart.mean() / 2).clamp(min=0)
        if self.form == "sum":
            return mean, float(from_mean.min().sqrt()) * direction
        table, network = direction.tensor_split([items * probes[0].values.shape[1]])
        along = torch.stack([_dot(probe, table.view(items, -1), network) for probe in probes])
        along = along.mean() - along
        reach = along + (along**2 + apart.max() - from_mean).clamp(min=0).sqrt()
        return mean, float(reach.min()) * direction

    def perturb(self, peer: Adversary, mean: torch.Tensor, deviation: torch.Tensor) -> torch.Tensor:
        """Here `deviation` is the planned g * p."""
        return mean - deviation


def _dot(probe: Gradient, table: torch.Tensor, network: torch.Tensor) -> torch.Tensor:
    return (probe.values * table[probe.rows]).sum() + probe.network @ network[: len(probe.network)]
