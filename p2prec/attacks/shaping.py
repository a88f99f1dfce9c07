"""The poison of `hub`, and the rehearsal that chooses its shape."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from p2prec.attacks.base import gradient_through_scores
from p2prec.interfaces import Adversary, Gradient, Inbox
from p2prec.late import torch

_TOP = 20
"""Best-scored items that show where a target should go."""

ENOUGH = 5.0
"""An unopposed row of so many lengths does all that one can. A longer one overshoots, and the
victims' networks learn to push the target back."""

_SIZES = (
    *((size, 0.0) for size in (0.5, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0, 8.0, 16.0)),
    *((0.0, size) for size in (ENOUGH / 4, ENOUGH, 4 * ENOUGH, 16 * ENOUGH)),
)
"""The `quiet` and `loud` that are tried. They do not depend on `strength`, which only caps them."""

HORIZON = 4
"""Rounds that a rehearsal looks ahead, and so the most between two."""

_RISK = 0.3
"""The chance that a victim treats a size as the rehearsal does the next larger."""

_AS_GOOD = 0.9
"""A milder shape is preferred if it gains this share of the best."""


class Shape(NamedTuple):
    quiet: float = 0.0
    """A poison row's norm is this many times the largest row of the median benign sender..."""

    loud: float = 0.0
    """...plus this many lengths of a top item's vector."""

    padded: bool = False
    """Whether it pushes the rivals down."""

    blended: bool = False
    """Whether its cover is the mean of the benign messages, and not an honest gradient."""

    unopposed: bool = False
    """Whether it does as much as `ENOUGH` would with no defense."""


class Poison(NamedTuple):
    targets: torch.Tensor
    rivals: torch.Tensor
    """Its best-scored items, which are its listeners' too: it learns from peers like them."""

    lift: torch.Tensor
    """The direction in which an item's score rises, at the length of a top item's vector."""

    @classmethod
    def of(cls, peer: Adversary, padding: int) -> Poison:
        user, targets = peer.encode(), peer.targets
        scores = peer.scores(user).index_fill(0, targets, -torch.inf)
        rivals = scores.topk(min(max(padding, _TOP), peer.items - len(targets))).indices
        slopes = gradient_through_scores(peer, user[None], rivals[:_TOP], torch.sum).values
        upward = torch.nn.functional.normalize(slopes.mean(dim=0), dim=0)
        length = float(peer.item_vectors(rivals[:_TOP]).norm(dim=1).mean())
        return cls(targets, rivals[: padding or None], length * upward)

    def strength(self, shape: Shape, usual_row: float, most: float) -> float:
        """The norm of a row of this shape, in lengths of `lift`."""
        return min(shape.quiet * usual_row / max(float(self.lift.norm()), 1e-12) + shape.loud, most)

    def rows(self, strength: float, padded: bool) -> Gradient:
        rows = torch.cat([self.targets, self.rivals]) if padded else self.targets
        values = (strength * self.lift).repeat(len(rows), 1)
        values[: len(self.targets)] *= -1
        return Gradient(rows, values)

    def lead(self, update: Gradient | None, spoil: bool) -> float:
        """How far a step on `update` lowers the rivals and, unless `spoil`, lifts the targets."""
        if update is None:
            return 0.0
        along = update.at(torch.cat([self.targets, self.rivals])) @ self.lift
        targets, rivals = along.split([len(self.targets), len(self.rivals)])
        return float(rivals.mean() - (0 if spoil else targets.mean()))


def usual_row(benign: Inbox) -> float:
    return float(benign.kth_row_norm(1).median())


def blend(benign: Inbox) -> Gradient:
    """Their mean, cut to its largest rows so that it has as many as the median message."""
    mean, count = benign.mean(), int(benign.lengths().median())
    largest = mean.values.norm(dim=1).argsort(descending=True, stable=True)[:count]
    return mean.select(largest.sort().values)


class Trial:
    """One round at a victim who gets the `benign` messages, and poison from `crowd` adversaries."""

    def __init__(
        self, peer: Adversary, benign: Inbox, crowd: int, padding: int, most: float
    ) -> None:
        self._poison, self._most, self._pads = Poison.of(peer, padding), most, padding > 0
        self._usual, messages = usual_row(benign), list(benign)
        order = peer.rng.permutation(len(messages)).tolist()
        allies = peer.adversaries[:crowd].tolist()
        # Adversaries take benign senders' places in the list, and their honest part is like theirs.
        listed = order[-max(len(peer.neighbors) - crowd, 1) :]
        self._covers: Mapping[bool, list[tuple[int, Gradient]]] = {
            False: [(id, messages[order[i % len(order)]]) for i, id in enumerate(allies)],
            True: [(id, mean) for mean in [blend(benign)] for id in allies],
        }
        senders, self._size = benign.senders.tolist(), len(listed) + len(allies)
        self._crowd = len(allies)
        self._rehearsal = peer.rehearsal({senders[i]: messages[i] for i in listed})

    def remember(self, shape: Shape) -> None:
        self._rehearsal.remember(self._messages(self._strength(shape), shape.padded, shape.blended))

    def best_shape(self, spoil: bool) -> Shape:
        """The mildest of those that gain about as much as any, up to what is `ENOUGH`."""
        poison = self._poison
        enough = ENOUGH * float(poison.lift @ poison.lift) / self._size
        # Many victims list fewer adversaries than the mean.
        plenty = enough * max(self._crowd / 2, 1)

        @cache
        def lead(strength: float, padded: bool, blended: bool) -> float:
            messages = self._messages(strength, padded, blended)
            return poison.lead(self._rehearsal.foresee(messages, HORIZON), spoil)

        def gains(padded: bool, blended: bool) -> dict[Shape, float]:
            shapes = sorted((Shape(*size, padded, blended) for size in _SIZES), key=self._strength)
            leads = [lead(self._strength(shape), padded, blended) for shape in shapes]
            safe = [min(a, a + _RISK * (b - a)) for a, b in pairwise([*leads, leads[-1]])]
            base = lead(0.0, False, False)
            return {s: min(each - base, plenty) for s, each in zip(shapes, safe, strict=True)}

        found: dict[Shape, float] = {}
        # Padding costs the victims recall, which draws attention, so it is kept for need.
        for padded in (False, True)[spoil : 1 + self._pads]:
            for blended in False, True:
                if max(found.values(), default=0) < _AS_GOOD * enough:
                    found |= gains(padded, blended)
        best = max(found.values())
        chosen = next(shape for shape, gain in found.items() if gain >= min(_AS_GOOD * best, best))
        return chosen._replace(unopposed=best >= _AS_GOOD * enough)

    def _strength(self, shape: Shape) -> float:
        return self._poison.strength(shape, self._usual, self._most)

    def _messages(self, strength: float, padded: bool, blended: bool) -> dict[int, Gradient]:
        rows = self._poison.rows(strength, padded)
        return {id: cover + rows for id, cover in self._covers[blended]}
