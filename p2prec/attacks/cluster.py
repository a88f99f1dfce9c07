"""ClusterAttack (Yu et al. 2023): pulls the item vectors into a few dense clusters."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from p2prec import kernels
from p2prec.defenses.union import Union
from p2prec.interfaces import Adversary, Attack, Gradient
from p2prec.interfaces.method import record
from p2prec.late import torch

_SMOOTHING = 0.999


class _Plan(NamedTuple):
    clusters: int
    mean_norm: float
    norm_deviation: float


class ClusterAttack(Attack):
    """Sends the gradient of the within-cluster spread, at the norm of honest rows.

    Row i is the gradient 2 (e_i - c_i) of the sum of |e_i - c_i|^2, where c_i is the k-means centre
    of item vector e_i. Its norm is set to m + r * `deviations` * s, where m and s are the mean and
    deviation of honest row norms, and r is uniform from 0 to 1.
    """

    dense = True

    clusters: int = Field(2, ge=1)
    """The number of clusters at the start. The paper takes 8 on Gowalla."""

    adaptive: bool = True
    """Whether that number follows the trend of the spread."""

    most_clusters: int = Field(50, ge=1)
    """Its upper limit."""

    patience: int = Field(100, ge=1)
    """The lead of rises over falls, or the reverse, that changes it."""

    deviations: float = Field(3.0, ge=0)
    """A row's bound is the mean honest row norm plus up to this many deviations, at random."""

    scale_up: bool = True
    """Stretch short rows to the bound, as the released code does. The paper only clips."""

    contrastive: float = Field(0.0, ge=0)
    """Weight of UNION's contrastive loss in the poison; 1 is the paper's ClusterAttack+CL."""

    def share(self, peer: Adversary) -> dict[str, Any]:
        """Sums over the norms of all rows of an honest gradient, and the last spread seen."""
        norms = peer.gradient.values.norm(dim=1).numpy().astype(np.float64)
        sums = [peer.items, float(norms.sum()), float(np.square(norms).sum())]
        return {"sums": sums, "spread": peer.state.pop("spread", None)}

    def plan(self, shared: Mapping[int, Any], memory: dict, rng: np.random.Generator) -> _Plan:
        spreads = [each["spread"] for each in shared.values() if each["spread"] is not None]
        if spreads and self.adaptive:
            self.adapt(memory, sum(spreads) / len(spreads))
        count, total, squares = np.sum([each["sums"] for each in shared.values()], axis=0)
        variance = max(squares - total**2 / count, 0) / (count - 1)
        return _Plan(memory.get("clusters", self.clusters), total / count, math.sqrt(variance))

    def adapt(self, memory: dict, spread: float) -> None:
        """More clusters if the smoothed spread keeps rising, and fewer if it keeps falling."""
        clusters = memory.get("clusters", self.clusters)
        age, lead = memory.get("age", 0) + 1, memory.get("lead", 0)
        average = _SMOOTHING * memory.get("average", 0) + (1 - _SMOOTHING) * spread
        level = average / (1 - _SMOOTHING**age)
        if age > 1:
            lead += 1 if level > memory["level"] else -1
        memory.update(age=age, lead=lead, average=average, level=level)
        if abs(lead) >= self.patience:
            room = max(self.most_clusters - clusters, 0)
            step = math.sqrt(room) if lead > 0 else -math.sqrt(clusters - 1)
            memory.clear()
            memory["clusters"] = math.floor(clusters + step)

    def craft(self, peer: Adversary) -> Gradient:
        plan, table = peer.plan, peer.item_table
        centres, groups = kernels.kmeans.kmeans(table.numpy(), plan.clusters, peer.common_rng())
        offsets = table.sub_(torch.from_numpy(centres[groups]))
        peer.state["spread"] = float(offsets.square().sum())
        poison = offsets.mul_(2)
        if self.contrastive:
            term = Union().loss_gradient(peer)
            poison.index_add_(0, term.rows, term.values, alpha=self.contrastive)

        draws = torch.from_numpy(peer.rng.random(peer.items, np.float32))
        bounds = plan.mean_norm + self.deviations * plan.norm_deviation * draws
        factors = bounds / (poison.norm(dim=1) + 1e-8)
        poison *= (factors if self.scale_up else factors.clamp(max=1))[:, None]
        record("norm", poison.norm())
        return Gradient.of_table(poison, peer.gradient.network)
