"""Steps that several attacks have in common."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np
from pydantic import Field

from p2prec.interfaces import Adversary, Attack, Gradient, Inbox, Pairs
from p2prec.late import torch
from p2prec.store import ItemStore


def fake_history(peer: Adversary, size: int) -> torch.Tensor:
    """Up to `size` distinct random items, none of them a target."""
    others = np.delete(np.arange(peer.items), peer.targets.numpy())
    return torch.from_numpy(peer.rng.choice(others, min(size, len(others)), replace=False))


def from_benign(peer: Adversary, inbox: Inbox) -> Inbox:
    return inbox.keep(torch.isin(inbox.senders, peer.adversaries, invert=True))


def trained_on(peer: Adversary, pairs: Pairs) -> Gradient:
    """Data poisoning: train as an honest peer would on these pairs, and return what it sends."""
    gradient, user_gradient = peer.gradients(pairs)
    peer.train_user(user_gradient)
    peer.train_shared(gradient)
    return gradient


def against_the_crowd(table: torch.Tensor, centre: torch.Tensor | None = None) -> torch.Tensor:
    """(items,) a guess at popularity: most items are cold, so the popular point away from most.

    The default centre is the median row. Plain steps on BPR leave the mean row where it began.
    """
    return -table @ (table.median(dim=0).values if centre is None else centre)


def by_popularity(peer: Adversary) -> torch.Tensor:
    """Every item but the targets, the most popular first: as it is told, or as it guesses."""
    counts = against_the_crowd(peer.item_table) if peer.popularity is None else peer.popularity
    return ranked_without(counts, peer.targets)


def ranked_without(values: torch.Tensor, left_out: torch.Tensor) -> torch.Tensor:
    ranked = values.argsort(descending=True, stable=True)
    return ranked[torch.isin(ranked, left_out, invert=True)]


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


class Shilling(Attack):
    """Trains honestly on a false history: the targets, and `fillers`."""

    assumes_popularity = True

    history: int = Field(30, ge=1)
    """Items in the false history, targets included."""

    boost: float = Field(100.0, gt=0)
    """Multiplies the targets' rows. With 1 it poisons only the data, as published, and is weak."""

    def fillers(self, peer: Adversary, ranked: torch.Tensor, count: int) -> torch.Tensor:
        """`count` of the `ranked` items, of which the most popular come first."""
        raise NotImplementedError

    def craft(self, peer: Adversary) -> Gradient:
        ranked = by_popularity(peer)
        count = min(max(self.history - len(peer.targets), 0), len(ranked))
        history = torch.cat([self.fillers(peer, ranked, count), peer.targets])
        honest = trained_on(peer, peer.pairs(history))
        factors = torch.where(torch.isin(honest.rows, peer.targets), self.boost, 1.0)
        return Gradient(honest.rows, factors[:, None] * honest.values, honest.network)


class Scaled(Attack):
    """For poison that was designed for a server which sums the rows. Our receivers average them."""

    strength: float = Field(30.0, ge=0)
    """The longest poison row, in norms of the adversary's honest message. 0: the formula's own."""

    def scaled(self, peer: Adversary, poison: Gradient) -> Gradient:
        longest = poison.values.double().norm(dim=1).max()
        if not (self.strength and longest):
            return poison
        length = self.strength * peer.gradient.norm()
        return Gradient(poison.rows, length * (poison.values.double() / longest).float())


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
        tables = [ItemStore.of(power[: items * dim].view(items, dim)) for power in sums]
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
