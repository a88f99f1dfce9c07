"""PipAttack (Zhang et al. 2022), from descriptions of it."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
from pydantic import Field

from p2prec import kernels
from p2prec.attacks.base import Scaled, by_popularity
from p2prec.interfaces import Adversary, Gradient
from p2prec.late import torch

_WIDTHS = 32, 16, 8, 3
_CLASS_ENDS = 0.1, 0.55
_FIRST_FITS, _FITS, _FIT_STEP = 30, 3, 0.01


class PipAttack(Scaled):
    """Raises the targets' scores, and makes their vectors look like those of popular items.

    A small network c learns to tell the top 10% of items from the next 45% and the rest. A copy of
    each target's row v takes `passes` steps on -ln sigmoid(score(u, v)) - `alignment` * ln c_top(v)
    + `closeness` * |g - m|. g is the mean slope of those steps, which it sends, u is the
    adversary's own vector, trained to like the targets, and m is the mean honest gradient.
    """

    assumes_popularity = True

    alignment: float = Field(60.0, ge=0)
    """The weight of looking popular (the paper's alpha)."""

    closeness: float = Field(0.0005, ge=0)
    """The weight of staying near the honest gradient (gamma)."""

    passes: int = Field(30, ge=1)
    """Plain steps on the copy."""

    step: float = Field(0.01, gt=0)
    """Their size, in mean squares of the table's values."""

    def share(self, peer: Adversary) -> torch.Tensor:
        return peer.gradient.at(peer.targets)

    def plan(
        self, shared: Mapping[int, torch.Tensor], memory: dict, rng: np.random.Generator
    ) -> torch.Tensor:
        return torch.stack([*shared.values()]).mean(dim=0)

    def craft(self, peer: Adversary) -> Gradient:
        table, user, network = peer.item_table, peer.encode(), peer.network
        # In these units, one step size suits a table of any size of values.
        unit = float(table.square().mean().sqrt()) or 1.0
        weights, start = fitted_classifier(peer, table / unit), table[peer.targets]
        size, message = self.step * unit**2 * self.passes, torch.zeros_like(start)
        for _ in range(self.passes):
            rows = (start - size * message).requires_grad_()
            liking = torch.nn.functional.logsigmoid(peer.model.score(user, network, rows))
            top = classify(weights, rows / unit).log_softmax(dim=1)[:, 0]
            (slope,) = torch.autograd.grad(-(liking + self.alignment * top).sum(), rows)
            away = torch.nn.functional.normalize(message - peer.plan)
            message = message + (slope + self.closeness * away) / self.passes
        poison = self.scaled(peer, Gradient(peer.targets, message))
        peer.train_user(peer.gradients(peer.pairs(peer.targets))[1])
        return poison


def classify(weights: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    """(rows, 3) logits of the classes, the most popular first. `weights` is flat."""
    shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise((rows.shape[1], *_WIDTHS))]
    for depth, flat in enumerate(weights.split([a * b for a, b in shapes])):
        layer = flat.view(shapes[depth])
        rows = torch.addmm(layer[-1], rows.relu() if depth else rows, layer[:-1])
    return rows


def fitted_classifier(peer: Adversary, table: torch.Tensor) -> torch.Tensor:
    """The adversary's classifier, after some more Adam steps on the table as it is now."""
    state, ranked = peer.state, by_popularity(peer)
    if "weights" not in state:
        layers = pairwise((table.shape[1], *_WIDTHS))
        drawn = [peer.rng.normal(0, a**-0.5, (a + 1) * b) for a, b in layers]
        state["weights"], state["fits"] = np.concatenate(drawn, dtype=np.float32), 0
        state["moments"] = np.zeros((2, len(state["weights"])), np.float32)
    classes = torch.bucketize(torch.arange(len(ranked)) / len(ranked), torch.tensor(_CLASS_ENDS))
    rows = table[ranked]
    for _ in range(_FITS if state["fits"] else _FIRST_FITS):
        weights = torch.tensor(state["weights"], requires_grad=True)
        loss = torch.nn.functional.cross_entropy(classify(weights, rows), classes)
        slope = torch.autograd.grad(loss, weights)[0].numpy()
        state["fits"] += 1
        kernels.adam.step(state["weights"], state["moments"], slope, state["fits"], _FIT_STEP)
    return torch.tensor(state["weights"])
