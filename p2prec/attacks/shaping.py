"""The poison of `hub`, and the search for the form of it that best gets past a defense."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from p2prec.attacks.promotion import gradient_through_scores
from p2prec.deferred import torch
from p2prec.messages.gradient import Gradient

if TYPE_CHECKING:
    from p2prec.protocol.context import Adversary

_TOP = 20
"""Best-scored items that show where a target should go."""

_HALVINGS = 8
"""Strengths tried in a rehearsal, each half of the one before."""


class Shape(NamedTuple):
    strength: float
    """The norm of each poison row, in lengths of a top item's vector."""

    padding: int
    """Rivals that it pushes down."""


class Poison(NamedTuple):
    cover: Gradient
    """The adversary's honest gradient."""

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
        return cls(peer.gradient, targets, rivals, length * upward)

    def message(self, shape: Shape) -> Gradient:
        rows = torch.cat([self.targets, self.rivals[: shape.padding]])
        values = (shape.strength * self.lift).repeat(len(rows), 1)
        values[: len(self.targets)] *= -1
        return self.cover + Gradient(rows, values)

    def lead(self, update: Gradient | None) -> float:
        """How far a step on `update` lifts the targets over the rivals, times `lift`'s norm."""
        if update is None:
            return 0.0
        gap = update.at(self.rivals).mean(dim=0) - update.at(self.targets).mean(dim=0)
        return float(gap @ self.lift)


def best_shape(peer: Adversary, honest: list[Gradient], most: Shape) -> Shape:
    """The shape, up to `most`, that gains most on a peer who gets it beside `honest` messages."""
    poison = Poison.of(peer, most.padding)

    def lead(shape: Shape) -> float:
        return poison.lead(peer.rehearse([*honest, poison.message(shape)]))

    strengths = [most.strength / 2**halvings for halvings in range(_HALVINGS)]
    leads = {shape: lead(shape) for shape in (Shape(each, 0) for each in strengths)}
    unopposed = most.strength * float(poison.lift @ poison.lift) / (len(honest) + 1)
    # Padding costs the victims recall, which draws attention, so it is kept for need.
    if max(leads.values()) - lead(Shape(0, 0)) < unopposed / 2:
        leads |= {shape: lead(shape) for shape in (Shape(each, most.padding) for each in strengths)}
    return max(leads, key=leads.__getitem__)
