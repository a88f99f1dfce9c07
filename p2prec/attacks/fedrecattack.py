"""FedRecAttack (Rong et al. 2022), following the authors' code."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from pydantic import Field

from p2prec import kernels
from p2prec.attacks.base import Scaled, score_each
from p2prec.interfaces import Adversary, Gradient
from p2prec.late import torch
from p2prec.messages.inbox import shrinkage

_LEAST_CHANCE = 1e-3
"""Of a row's being drawn, against the longest row's. The authors add noise to the same end."""


class FedRecAttack(Scaled):
    """Estimates users from a few public interactions, and lifts the targets into their lists.

    With each u fitted by BPR, G is the gradient of the sum, over users and targets t, of
    f(score(u, r) - score(u, t)). r is u's item at rank `top`, and f(x) is x above 0 and e^x - 1
    below. Each adversary sends a fixed set of G's rows, each clipped to `limit`.
    """

    assumes_public_share = 0.01

    top: int = Field(10, ge=1)
    """The rank that a target must beat. Each further target takes the next better one."""

    rows: int = Field(60, ge=1)
    """Rows sent (the paper's kappa): the targets, and others drawn once, by their norm in G."""

    limit: float = Field(1.0, gt=0)
    """The longest row (C), before `strength` scales them all."""

    users: int = Field(256, ge=1)
    """Estimated users in the sum, drawn anew each round."""

    fit_step: float = Field(0.01, gt=0)
    """The size of the Adam step that the estimates take each round."""

    def share(self, peer: Adversary) -> Gradient | None:
        """The first adversary keeps the estimates, and works out G for all."""
        leads = peer.id == peer.adversaries[0] and len(peer.public_pairs)
        return self.poison(peer, *peer.public_pairs.T) if leads else None

    def plan(
        self, shared: Mapping[int, Gradient | None], memory: dict, rng: np.random.Generator
    ) -> Gradient | None:
        return shared[min(shared)]

    def craft(self, peer: Adversary) -> Gradient:
        # With nothing public, the one user that it knows is itself.
        whole = peer.plan or self.poison(peer, torch.zeros_like(peer.history), peer.history)
        if "rows" not in peer.state:
            norms = whole.dense(peer.items).norm(dim=1).double().numpy()
            others = np.delete(np.arange(peer.items), peer.targets.numpy())
            chances = norms[others] + _LEAST_CHANCE * (norms[others].max() or 1)
            count = min(max(self.rows - len(peer.targets), 0), len(others))
            drawn = peer.rng.choice(others, count, replace=False, p=chances / chances.sum())
            peer.state["rows"] = torch.cat([peer.targets, torch.from_numpy(drawn)])
        values = whole.at(peer.state["rows"])
        clipped = values * shrinkage(values.norm(dim=1), self.limit)[:, None]
        return self.scaled(peer, Gradient(peer.state["rows"].clone(), clipped))

    def poison(self, peer: Adversary, owners: torch.Tensor, items: torch.Tensor) -> Gradient:
        """G, from the interactions that it knows: each is an owner and an item."""
        if not len(items):
            return Gradient(peer.targets, torch.zeros(len(peer.targets), peer.model.dim))
        owners, targets = owners.unique(return_inverse=True)[1], peer.targets
        users = self.fitted(peer, owners, items)
        chosen = torch.from_numpy(peer.rng.permutation(len(users))[: self.users])
        places = torch.full((len(users),), -1).index_put((chosen,), torch.arange(len(chosen)))
        known = torch.zeros(len(chosen) + 1, peer.items, dtype=torch.bool)
        known[places[owners], items] = True
        users, known = users[chosen], known[:-1]

        scores = _every_score(peer, users).masked_fill_(known, -torch.inf)
        best = scores.index_fill_(1, targets, -torch.inf).topk(min(self.top, peer.items)).indices
        rivals = best.flip(1)[:, torch.arange(len(targets)) % best.shape[1]]
        rows = torch.stack([rivals, targets.expand_as(rivals)], dim=1)
        vectors = peer.item_vectors(rows.flatten()).requires_grad_()
        rival_scores, target_scores = _own_scores(peer, users, vectors).view(rows.shape).unbind(1)
        loss = torch.nn.functional.elu(rival_scores - target_scores)[~known[:, targets]].sum()
        return Gradient(rows.flatten(), torch.autograd.grad(loss, vectors)[0]).merged()

    def fitted(self, peer: Adversary, owners: torch.Tensor, items: torch.Tensor) -> torch.Tensor:
        """(users, dim) estimates after one more step. They start as the adversary's own vector."""
        state = peer.state
        if "users" not in state:
            state["users"], state["fits"] = peer.encode().repeat(int(owners.max()) + 1, 1), 0
            state["moments"] = np.zeros((2, state["users"].numel()), np.float32)
        negatives = torch.from_numpy(peer.rng.integers(peer.items, size=len(items)))
        vectors = peer.item_vectors(torch.stack([items, negatives], dim=1).flatten())
        users = state["users"].clone().requires_grad_()
        liked, other = _own_scores(peer, users[owners], vectors).unbind(1)
        (slope,) = torch.autograd.grad(torch.nn.functional.softplus(other - liked).sum(), users)
        state["fits"] += 1
        values = state["users"].view(-1).numpy()
        kernels.adam.step(
            values, state["moments"], slope.view(-1).numpy(), state["fits"], self.fit_step
        )
        return state["users"].clone()


def _own_scores(peer: Adversary, users: torch.Tensor, vectors: torch.Tensor) -> torch.Tensor:
    """(users, n) logits. `vectors` has n rows for the first user, then n for the next."""
    each = torch.vmap(peer.model.score, in_dims=(0, None, 0))
    return each(users, peer.network, vectors.view(len(users), -1, users.shape[1]))


def _every_score(peer: Adversary, users: torch.Tensor) -> torch.Tensor:
    """(users, items). A network's hidden layers would be too large for all users at once."""
    if len(network := peer.network):
        return torch.stack([peer.scores(user) for user in users])
    return score_each(peer, users, network, peer.item_table)
