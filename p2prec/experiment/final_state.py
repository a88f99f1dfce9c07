"""The state that a run keeps on request, and one peer opened from it."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from p2prec.errors import InputError
from p2prec.experiment.checkpoints import FINAL, Saved
from p2prec.experiment.plan import Plan
from p2prec.experiment.roles import SERVER, peers_named
from p2prec.interfaces import Gradient
from p2prec.late import torch
from p2prec.protocol import inbox_log
from p2prec.protocol.party import Party
from p2prec.protocol.view import PeerView
from p2prec.results.folder import RunFolder
from p2prec.runtime.cluster import InProcess
from p2prec.runtime.placement import Place


class Message(NamedTuple):
    round: int
    sender: str
    hostile: bool
    """Whether its sender was attacking."""

    dropped: bool
    gradient: Gradient
    """As it arrived. Its rows are places in `item_ids`."""


@dataclass(frozen=True)
class FinalPeer:
    """A peer after the last round. Users and items go by the data's own ids."""

    id: str
    history: list[str] = field(repr=False)
    neighbors: list[str] = field(repr=False)
    item_ids: list[str] = field(repr=False)
    """Of the rows of `item_table`."""

    item_table: torch.Tensor = field(repr=False)
    user_vector: torch.Tensor = field(repr=False)
    scores: dict[str, float] = field(repr=False)
    """Of every item, those in its history too, best first."""

    state: dict[str, dict] = field(repr=False)
    """Each defense's `peer.state`, by the defense's name."""

    messages: list[Message] | None = field(repr=False)
    """None unless `evaluation.keep_messages` names it."""


def find(folder: RunFolder) -> Path:
    if (folder.path / FINAL).is_dir():
        return folder.path / FINAL
    raise InputError(
        f"{folder.path} has kept no final state. Run it with --set evaluation.keep_state=true."
    )


def open_peer(plan: Plan, path: Path, name: str) -> FinalPeer:
    """Only the pieces of its own actor are read, and only this peer is built."""
    saved, server, items = Saved(path, pieces=False), len(plan.population), plan.data.item_ids
    (id,) = peers_named("peer", (name,), plan.spec, plan.population)
    hosts = np.append(saved.driver["host_of"], saved.driver["host_of"].max() + 1)

    def state_of(peer: int) -> dict[str, Any]:
        pieces = saved.pieces(int(hosts[peer]))
        return next(own[peer] for kind, own in pieces if kind == "learners" and peer in own)

    state, names = state_of(id), [*plan.population.names, SERVER]
    if state["shared"] is None:
        state["shared"] = state_of(server)["shared"]
    history = np.zeros(0, np.int32) if id == server else plan.population.histories[id]
    with InProcess() as cluster:
        party = Party(cluster, plan.setup, Place(0, float("inf"), ""), {id: (name, history)})
        learner = party.learners[id].enter(plan.spec.rounds)
        learner.restore(state)
        view = PeerView(learner, "defense 0")
        scores = {} if id == server else dict(zip(items, view.scores().tolist(), strict=True))
    attacker, log = plan.attacker, learner.memory.get(inbox_log.SLOT, {})
    hostile, rounds = (attacker.adversaries.tolist(), attacker.rounds) if attacker else ([], ())
    messages = [
        Message(round, names[sender], sender in hostile and round in rounds, dropped, gradient)
        for round, inbox in log.items()
        for sender, dropped, gradient in inbox
    ]
    return FinalPeer(
        id=name,
        history=[items[item] for item in history],
        neighbors=[names[peer] for peer in learner.neighbors],
        item_ids=items,
        item_table=view.item_table,
        user_vector=view.user_vector,
        scores=dict(sorted(scores.items(), key=lambda pair: -pair[1])),
        state={
            label: learner.memory.get(f"defense {place}", {})
            for place, label in enumerate(plan.spec.defense.methods)
        },
        messages=messages if id in plan.setup.logged[0] else None,
    )
