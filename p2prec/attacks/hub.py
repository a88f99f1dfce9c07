"""Our adaptive attack: forged signatures to enter many lists, and poison shaped to the defense."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from p2prec.attacks.base import gradient_through_scores
from p2prec.interfaces import Adversary, Attack, Gradient, Inbox, NeighborRule
from p2prec.late import torch

_STUDIED = 500
"""New senders whose signatures the adversaries together estimate in a round."""

_TOP = 20
"""Best-scored items that show where a target should go."""

_HALVINGS = 8
"""Strengths tried in a rehearsal, each half of the one before."""

_ITERATIONS = 3


@dataclass
class _Plan:
    estimates: dict[int, np.ndarray]
    """By user id: a signature, as worked out from one gradient."""

    visits: dict[int, int]
    """By user id: how often an adversary has entered its list."""

    forged: list[np.ndarray]
    """Each adversary's latest signature."""

    shape: Shape
    centres: np.ndarray | None = None
    """The same for all adversaries, so the first to need them leaves them here."""


class Hub(Attack):
    """Poses as the centre of a group of users, and sends what best gets past the defense.

    It sends its honest gradient with -a * v added to each target's row, and +a * v to the rows of
    its p best-scored items. v is the direction in which scores rise, at the length of a top item's
    vector. a <= `strength` and p <= `padding` are what gains most in a rehearsal of the defense.
    """

    needs = frozenset({"neighbors"})

    strength: float = Field(5.0, gt=0)
    """A poison row's largest norm, in lengths of a top item's vector."""

    padding: int = Field(60, ge=0)
    """Top items to push down as well, if a rehearsal shows that this helps against the defense."""

    clones: int = Field(1, ge=1)
    """Adversaries that forge the same signature, so as to meet in the same lists."""

    audience: int = Field(0, ge=0)
    """A forged signature is the centre of this many closest users; 0 for its whole group."""

    def share(self, peer: Adversary) -> dict[str, Any]:
        state = peer.state
        if "forged" not in state:
            state["lift"] = Poison.of(peer, 0).lift
            state["forged"] = _estimate(peer, peer.gradient)
            state["news"] = {"estimates": {peer.id: state["forged"]}}
        return {"forged": state["forged"], **state.pop("news", {})}

    def plan(self, shared: Mapping[int, Any], memory: dict, rng: np.random.Generator) -> _Plan:
        estimates, visits = memory.setdefault("estimates", {}), memory.setdefault("visits", {})
        for news in shared.values():
            estimates.update(news.get("estimates", {}))
            visits.update({id: visits.get(id, 0) + 1 for id in news.get("listeners", ())})
            memory["shape"] = news.get("shape", memory.get("shape", [self.strength, 0]))
        forged = [news["forged"] for news in shared.values()]
        return _Plan(estimates, visits, forged, Shape(*memory["shape"]))

    def signature(self, peer: Adversary) -> np.ndarray:
        if peer.plan.centres is None:
            peer.plan.centres = self._centres(peer, max(len(peer.adversaries) // self.clones, 1))
        peer.state["forged"] = peer.plan.centres[_place(peer) % len(peer.plan.centres)].copy()
        return peer.state["forged"]

    def _centres(self, peer: Adversary, groups: int) -> np.ndarray:
        """A defense yields to steady pressure alone, so the groups stay. With none, a visit or
        two is enough, and the adversaries move on to users like those that they have missed."""
        plan, known, roaming = peer.plan, peer.benign_signatures, not peer.defenses
        if known is None or not known.size:
            missed = [id for id in plan.estimates if plan.visits.get(id, 0) <= 1]
            ids = missed if roaming and len(missed) >= groups else plan.estimates
            known = np.stack([plan.estimates[id] for id in ids])
        if roaming:
            start = known[np.resize(peer.common_rng().permutation(len(known)), groups)]
        else:
            start = np.stack(plan.forged[:groups])
        return centres(peer.neighbor_rule, known, start, self.audience)

    def craft(self, peer: Adversary) -> Gradient:
        poison = Poison.of(peer, self.padding)
        peer.state["lift"] = poison.lift
        return poison._replace(cover=peer.disguise(poison.cover)).message(peer.plan.shape)

    def observe(self, peer: Adversary, inbox: Inbox) -> None:
        state, allies, listeners = peer.state, len(peer.adversaries), set(peer.listeners.tolist())
        news: dict[str, Any] = {"listeners": sorted(listeners - state.get("listeners", set()))}
        state["news"], state["listeners"] = news, listeners

        benign = inbox.keep(torch.isin(inbox.senders, peer.adversaries, invert=True))
        senders = benign.senders.tolist()
        unknown = [i for i, sender in enumerate(senders) if sender not in peer.plan.estimates]
        studied = peer.rng.permutation(unknown)[: -(-_STUDIED // allies)]
        news["estimates"] = {senders[i]: _estimate(peer, benign[i]) for i in studied}
        if peer.defenses and senders and _place(peer) == peer.round % allies:
            news["shape"] = list(best_shape(peer, list(benign), Shape(self.strength, self.padding)))


def _estimate(peer: Adversary, gradient: Gradient) -> np.ndarray:
    """The sender's signature: its own items are those that its gradient would raise."""
    lift = peer.state["lift"]
    rows = gradient.rows[gradient.values @ lift < 0]
    return peer.hash(Gradient(rows, lift.repeat(len(rows), 1)))


def _place(peer: Adversary) -> int:
    return int(torch.searchsorted(peer.adversaries, peer.id))


def centres(rule: NeighborRule, known: np.ndarray, start: np.ndarray, audience: int) -> np.ndarray:
    """Moves each of `start` to the centre of the `known` signatures that are closest to it.

    With an `audience`, only that many of a group count. An empty group keeps its centre.
    """
    found = start.copy()
    for _ in range(_ITERATIONS):
        similarity = rule.similarity(found, known)
        groups = similarity.argmax(axis=0)
        for group in np.unique(groups):
            members = np.flatnonzero(groups == group)
            closest = members[np.argsort(-similarity[group, members], kind="stable")]
            found[group] = rule.centre(known[closest[: audience or None]])
    return found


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
