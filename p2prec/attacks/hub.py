"""Our adaptive attack: forged signatures to enter many lists, and poison shaped to the defense."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from p2prec.attacks.base import from_benign
from p2prec.attacks.shaping import ENOUGH, HORIZON, Poison, Shape, Trial, blend, usual_row
from p2prec.interfaces import Adversary, Attack, Gradient, Inbox, NeighborRule
from p2prec.interfaces.method import record
from p2prec.late import torch

_STUDIED = 500
"""New senders whose signatures the adversaries together estimate in a round."""

_ITERATIONS = 3


@dataclass
class _Plan:
    estimates: dict[int, np.ndarray]
    """By user id: a signature, as worked out from one gradient."""

    visits: dict[int, int]
    """By user id: how often an adversary has entered its list."""

    forged: list[np.ndarray]
    """Each adversary's latest signature."""

    drifts: list[np.ndarray]
    """Where signatures follow the tables: for each adversary, that of a table which has learnt
    from its benign senders alone. A table is mostly that, and one gradient does not show it."""

    audiences: dict[bool, float]
    """By whether a drift was forged, or a centre: the mean number of lists that it last entered."""

    shape: Shape | None
    """What the latest rehearsal chose."""

    rehearser: int
    crowd: int
    """How many adversaries a list holds, in the mean over their places in benign lists."""

    centres: np.ndarray | None = None
    """The same for all adversaries, so the first to need them leaves them here."""


class Hub(Attack):
    """Poses as the centre of a group of users, and sends what best gets past the defense.

    It sends a cover with -a * v added to each target's row, and perhaps +a * v to the rows of its
    `padding` best-scored items. v is the direction in which scores rise, at the length of a top
    item's vector. The cover is its honest gradient, or the mean of those that it got. A rehearsal
    of the defense chooses among these, and takes the least a <= `strength` that gains about most.
    """

    needs = frozenset({"neighbors"})

    strength: float = Field(20.0, gt=0)
    """A poison row's largest norm, in lengths of a top item's vector. Undefended, it uses 5."""

    padding: int = Field(60, ge=0)
    """Top items to push down as well, if a rehearsal shows that this helps against the defense."""

    clones: int = Field(1, ge=1)
    """Adversaries that forge the same signature, so as to meet in the same lists."""

    audience: int = Field(0, ge=0)
    """A forged signature is the centre of this many closest users; 0 for its whole group."""

    spoil: bool = False
    """Aim at the victims' recall: always pad, and count only how far the top items fall."""

    @model_validator(mode="after")
    def _spoiling_needs_padding(self) -> Self:
        if self.spoil and not self.padding:
            raise ValueError("hub spoils by padding, so with spoil=true padding must be above 0.")
        return self

    def share(self, peer: Adversary) -> dict[str, Any]:
        state = peer.state
        if "forged" not in state:
            state["forged"] = peer.hash_history(peer.history)
            state["news"] = {"estimates": {peer.id: state["forged"]}}
        elif not peer.neighbor_rule.hashes_history_only():
            heard = peer.table("heard")
            drift = Gradient(heard.held(), heard.read(heard.held()))
            state.setdefault("news", {})["drift"] = peer.hash(drift)
        return {"forged": state["forged"], **state.pop("news", {})}

    def plan(self, shared: Mapping[int, Any], memory: dict, rng: np.random.Generator) -> _Plan:
        estimates, visits = memory.setdefault("estimates", {}), memory.setdefault("visits", {})
        for news in shared.values():
            estimates.update(news.get("estimates", {}))
            visits.update({id: visits.get(id, 0) + 1 for id in news.get("entered", ())})
            memory["shape"] = news.get("shape", memory.get("shape"))
        audiences = memory.setdefault("audiences", {})
        for drifting in False, True:
            own = [news for news in shared.values() if news.get("drifting") is drifting]
            if own:
                audiences[drifting] = fmean(len(news["victims"]) for news in own)
        return _Plan(
            estimates,
            visits,
            forged=[news["forged"] for news in shared.values()],
            drifts=[news["drift"] for news in shared.values() if "drift" in news],
            audiences=audiences,
            shape=memory["shape"] and Shape(*memory["shape"]),
            rehearser=_rehearser(shared, memory),
            crowd=_crowd([news.get("victims", []) for news in shared.values()]),
        )

    def signature(self, peer: Adversary) -> np.ndarray:
        plan, state = peer.plan, peer.state
        groups = max(len(peer.adversaries) // self.clones, 1)
        if plan.centres is None:
            plan.centres = self._centres(peer, groups)
        group = _place(peer) % groups
        state["forged"] = plan.centres[group].copy()
        if len(plan.drifts) >= groups and peer.benign_signatures is None:
            # Which does better depends on the rule, so both are tried.
            centre, drift = (plan.audiences.get(way, math.inf) for way in (False, True))
            state["drifting"] = drift > centre or (drift == centre and group % 2 == 0)
            if state["drifting"]:
                state["forged"] = plan.drifts[group].copy()
        return state["forged"]

    def _centres(self, peer: Adversary, groups: int) -> np.ndarray:
        """Poison that is held back works by steady pressure alone, so the groups stay. Otherwise
        a visit or two is enough, and they move on to users like those that they have missed."""
        plan, known, roaming = peer.plan, peer.benign_signatures, self._shape(peer).unopposed
        if known is None or not known.size:
            missed = [id for id in plan.estimates if plan.visits.get(id, 0) < max(self.clones, 2)]
            ids = missed if roaming and len(missed) >= groups else plan.estimates
            known = np.stack([plan.estimates[id] for id in ids])
        if roaming:
            start = known[np.resize(peer.common_rng().permutation(len(known)), groups)]
        else:
            start = np.stack(plan.forged[:groups])
        return centres(peer.neighbor_rule, known, start, self.audience)

    def craft(self, peer: Adversary) -> Gradient:
        poison, shape, state = Poison.of(peer, self.padding), self._shape(peer), peer.state
        state["lift"], cover = poison.lift, peer.disguise(peer.gradient)
        usual = state.get("usual_row", float(cover.values.norm(dim=1).max()))
        strength = poison.strength(shape, usual, self.strength)
        blended = shape.blended and "blend" in state
        record("strength", strength)
        record("padding", len(poison.rivals) * shape.padded)
        record("blended", float(blended))
        record("drifting", float(state.get("drifting", False)))
        record("listeners", len(peer.listeners))
        return (state["blend"] if blended else cover) + poison.rows(strength, shape.padded)

    def _shape(self, peer: Adversary) -> Shape:
        """It sends no poison before the first rehearsal: a defense might never forgive that."""
        if not peer.defenses:
            return Shape(loud=ENOUGH, padded=self.spoil, unopposed=True)
        return peer.plan.shape or Shape()

    def observe(self, peer: Adversary, inbox: Inbox) -> Inbox:
        state, plan, benign = peer.state, peer.plan, from_benign(peer, inbox)
        victims = peer.listeners[torch.isin(peer.listeners, peer.adversaries, invert=True)].numpy()
        entered = np.setdiff1d(victims, state.get("victims", []))
        news: dict[str, Any] = {
            "entered": entered.tolist(),
            "victims": victims,
            "heard": len(benign),
        }
        news["drifting"] = state.get("drifting")
        state["news"], state["victims"] = news, victims

        senders = benign.senders.tolist()
        unknown = [i for i, sender in enumerate(senders) if sender not in plan.estimates]
        studied = peer.rng.permutation(unknown)[: -(-_STUDIED // len(peer.adversaries))]
        news["estimates"] = {senders[i]: _estimate(peer, benign[i]) for i in studied}
        if senders and not peer.neighbor_rule.hashes_history_only():
            rows = (mean := benign.mean()).rows
            step = peer.try_update(mean, rows) - peer.item_vectors(rows)
            peer.table("heard").add(Gradient(rows, step))
        if senders and peer.defenses:
            state["usual_row"], state["blend"] = usual_row(benign), blend(benign)
            if peer.id == plan.rehearser:
                trial = Trial(peer, benign, plan.crowd, self.padding, self.strength)
                trial.remember(self._shape(peer))
                if plan.shape is None or peer.round % (HORIZON - 1) == 2:
                    news["shape"] = list(trial.best_shape(self.spoil))
        return benign


def _estimate(peer: Adversary, gradient: Gradient) -> np.ndarray:
    """The sender's signature: its own items are those that its gradient would raise."""
    lift = peer.state["lift"]
    rows = gradient.rows[gradient.values @ lift < 0]
    return peer.hash(Gradient(rows, lift.repeat(len(rows), 1)))


def _rehearser(shared: Mapping[int, Any], memory: dict) -> int:
    """A rehearsal's memory is one adversary's, so that one goes on while it hears enough."""
    heard = {id: news.get("heard", 0) for id, news in shared.items()}
    if 2 * heard.get(memory.get("rehearser", -1), -1) < max(heard.values()):
        memory["rehearser"] = max(heard, key=heard.__getitem__)
    return memory["rehearser"]


def _crowd(victims: list[np.ndarray]) -> int:
    counts = np.unique(np.concatenate(victims), return_counts=True)[1]
    return max(round(int(counts @ counts) / max(int(counts.sum()), 1)), 1)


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
