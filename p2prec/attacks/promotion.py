"""Steps that the targeted attacks have in common."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from p2prec.attacks.base import Attack
from p2prec.deferred import torch
from p2prec.messages.gradient import Gradient

if TYPE_CHECKING:
    from p2prec.protocol.context import Adversary


def fake_history(peer: Adversary, size: int) -> torch.Tensor:
    """Up to `size` distinct random items, none of them a target."""
    others = np.delete(np.arange(peer.items), peer.targets.numpy())
    return torch.from_numpy(peer.rng.choice(others, min(size, len(others)), replace=False))


def score_each(
    peer: Adversary, users: torch.Tensor, network: torch.Tensor, items: torch.Tensor
) -> torch.Tensor:
    """(users, items) logits that autograd can follow."""
    if len(users) == 1:
        return peer.model.score(users[0], network, items)[None]
    return torch.vmap(peer.model.score, in_dims=(0, None, None))(users, network, items)


def gradient_through_scores(
    peer: Adversary,
    users: torch.Tensor,
    rows: torch.Tensor,
    loss: Callable[[torch.Tensor], torch.Tensor],
) -> Gradient:
    """The gradient of a loss on the (users, rows) logits, the encoded users held fixed."""
    items, network = peer.item_vectors(rows).requires_grad_(), peer.network.requires_grad_()
    scores = score_each(peer, users, network, items)
    return Gradient(
        rows, *torch.autograd.grad(loss(scores), (items, network), materialize_grads=True)
    )


class RankPromotion(Attack):
    """Lifts the targets above a fake user's top items: Equations 6 and 9 of the PAMN paper."""

    history: int = Field(30, ge=1)
    """Items in the fake history, drawn anew each round (the paper's alpha)."""

    top: int = Field(20, ge=1)
    """Length of the fake user's list that the targets must enter."""

    substitutes: int = Field(10, ge=0)
    """Substitute items for each target. With 0 the loss is Equation 6 (the "w/o SI" ablation)."""

    substitute_pool: float = Field(0.1, gt=0, le=1)
    """Substitutes are the closest to the target, by cosine, of this best-scored share of items."""

    promote_substitutes: bool = False
    """Promote the substitutes, as Equation 9 prints. Otherwise they are rivals, as in the text."""

    def poison(self, peer: Adversary, user: torch.Tensor, history: torch.Tensor) -> Gradient:
        """The gradient of the sum of sigmoid(rival's logit - promoted item's logit)."""
        rivals, substitutes = self.competitors(peer, user, history)
        promoted = peer.targets
        if self.promote_substitutes:
            promoted = torch.cat([promoted, substitutes])
        else:
            rivals = torch.cat([rivals, substitutes])

        def loss(scores: torch.Tensor) -> torch.Tensor:
            rival_scores, promoted_scores = scores[0].split([len(rivals), len(promoted)])
            return torch.sigmoid(rival_scores[:, None] - promoted_scores).sum()

        return gradient_through_scores(peer, user[None], torch.cat([rivals, promoted]), loss)

    def competitors(
        self, peer: Adversary, user: torch.Tensor, history: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The fake user's top items, and the substitutes."""
        eligible = torch.ones(peer.items, dtype=torch.bool)
        eligible[history] = eligible[peer.targets] = False
        ranked = peer.scores(user).argsort(descending=True, stable=True)
        ranked = ranked[eligible[ranked]]
        pool = ranked[self.top :][: round(self.substitute_pool * peer.items)]
        targets, others = (
            torch.nn.functional.normalize(peer.item_vectors(rows)) for rows in (peer.targets, pool)
        )
        closest = (targets @ others.T).topk(min(self.substitutes, len(pool))).indices
        return ranked[: self.top], pool[closest.unique()]
