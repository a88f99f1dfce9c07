"""PoisonFRS (Yin et al. 2024), following the authors' code."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from p2prec.attacks.base import against_the_crowd, ranked_without
from p2prec.interfaces import Adversary, Attack, Gradient
from p2prec.late import torch
from p2prec.messages.inbox import shrinkage


class PoisonFRS(Attack):
    """Asks that the targets become a long copy of the popular items. It trains nothing.

    The goal is the table S as it first saw it, with each target's row at `length` times the mean of
    the `popular` rows that have the smallest inner product with S's centre. For the targets, and
    the `fillers` rows furthest from the goal, it sends (row - goal) / the table's step size.
    """

    popular: int = Field(5, ge=1)
    """Items taken as popular (the paper's k)."""

    length: float = Field(10.0, gt=0)
    """The goal's length, in lengths of their mean (lambda)."""

    strength: float = Field(3.0, gt=0)
    """Multiplies the targets' rows. At 1, one of n senders closes 1/n of the gap."""

    fillers: int = Field(59, ge=0)
    """Other rows sent, so that the message is as long as an honest one."""

    centre: Literal["median", "mean"] = "median"
    """The authors take the mean row, which moves only if each item is averaged over its senders."""

    follow: bool = True
    """Set the targets' goal anew each round. The authors set it once, on a trained table."""

    quiet_fillers: bool = True
    """Clip the fillers to the size of honest rows. The authors' can stop a server's training."""

    def craft(self, peer: Adversary) -> Gradient:
        table, targets = peer.item_table, peer.targets
        first, goal = "goal" not in peer.state, peer.state.setdefault("goal", table.clone())
        if first or self.follow:
            centre = table.mean(dim=0) if self.centre == "mean" else None
            popular = ranked_without(against_the_crowd(table, centre), targets)[: self.popular]
            goal[targets] = self.length * table[popular].mean(dim=0)
        slopes = (table - goal) / _step_size(peer)
        fillers = ranked_without(slopes.norm(dim=1), targets)[: self.fillers]
        poison, cover = self.strength * slopes[targets], slopes[fillers]
        if self.quiet_fillers:
            honest = peer.gradient
            usual = honest.norm() / max(len(honest.rows), 1) ** 0.5
            cover *= shrinkage(cover.norm(dim=1), usual)[:, None]
        message = Gradient(torch.cat([targets, fillers]), torch.cat([poison, cover]))
        # A peer cannot see its victims' rows, so its own stand in for them.
        peer.train_shared(peer.gradient + message)
        return message


def _step_size(peer: Adversary) -> float:
    row = peer.targets[:1]
    unit = Gradient(row, torch.ones(1, peer.model.dim))
    size = float((peer.try_update(-unit, row) - peer.try_update(unit, row)).mean()) / 2
    # A step that has decayed to nothing moves no row, whatever is sent.
    return size or 1.0
