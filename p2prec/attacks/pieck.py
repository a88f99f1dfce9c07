"""PIECK (Zhang et al. 2024), in its forms IPE and UEA, following the authors' code."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

import numpy as np
from pydantic import Field

from p2prec.attacks.base import Scaled, gradient_through_scores, ranked_without
from p2prec.interfaces import Adversary, Gradient
from p2prec.late import torch

_ALIGNED = 0.95
_WEIGHT = 0.9


class PIECK(Scaled):
    """Takes the items whose vectors change most as popular, and promotes the targets by them.

    It sends the targets' rows of the gradient of a mean over targets t and popular items k. UEA
    lets those stand in for users: -ln sigmoid(score(v_k, t)). IPE turns t towards them: -0.9 * w_k
    * cos(v_k, v_t), with the mean taken apart for each sign of the cosine, and w_k falling linearly
    with rank to a sum of 1. Once the mean cosine is above 0.95, IPE's loss is -|v_t|.
    """

    form: Literal["uea", "ipe"] = "uea"
    """User embedding approximation, or item popularity enhancement."""

    popular: int = Field(10, ge=1)
    """Items taken as popular (the paper's N)."""

    mining_rounds: int = Field(100, ge=1)
    """Changes of the table that are added up. Until it has seen one, it sends honest messages."""

    def share(self, peer: Adversary) -> torch.Tensor | None:
        """(items,) how far each row has moved since the adversaries last conferred."""
        state = peer.state
        seen = state["tables seen"] = state.get("tables seen", 0) + 1
        if seen > self.mining_rounds + 1:
            return None
        table, before = peer.item_table, state.pop("table", None)
        if seen <= self.mining_rounds:
            state["table"] = table
        return None if before is None else (table - before).norm(dim=1)

    def plan(
        self, shared: Mapping[int, torch.Tensor | None], memory: dict, rng: np.random.Generator
    ) -> torch.Tensor | None:
        for change in shared.values():
            if change is not None:
                memory["changes"] = memory.get("changes", 0) + change
        return memory.get("changes")

    def craft(self, peer: Adversary) -> Gradient:
        if peer.plan is None:
            return peer.gradient
        targets = peer.targets
        popular = peer.item_vectors(ranked_without(peer.plan, targets)[: self.popular])
        if self.form == "uea":
            slopes = gradient_through_scores(peer, popular, targets, _dislike).values
        else:
            vectors = peer.item_vectors(targets).requires_grad_()
            loss = torch.stack([misalignment(vector, popular) for vector in vectors]).mean()
            (slopes,) = torch.autograd.grad(loss, vectors)
        poison = self.scaled(peer, Gradient(targets, slopes))
        if self.form == "ipe":
            # A peer cannot see its victims' rows, so its own stand in for them.
            peer.train_shared(peer.gradient + poison)
        return poison


def _dislike(scores: torch.Tensor) -> torch.Tensor:
    return -torch.nn.functional.logsigmoid(scores).mean()


def misalignment(target: torch.Tensor, popular: torch.Tensor) -> torch.Tensor:
    """IPE's loss for one (dim,) target. `popular` is (items, dim), the most popular first."""
    cosines = torch.cosine_similarity(popular, target[None])
    if cosines.mean() > _ALIGNED:
        return -target.norm()
    weights = torch.arange(len(popular), 0, -1)
    terms = cosines * weights / weights.sum()
    parts = terms[cosines > 0], terms[cosines <= 0]
    return -_WEIGHT * torch.stack([part.mean() for part in parts if len(part)]).sum()
