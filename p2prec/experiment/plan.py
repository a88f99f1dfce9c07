"""Everything about a run that is settled before any actor starts."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from p2prec.config.methods import Methods
from p2prec.config.schema import Config
from p2prec.data import loading
from p2prec.data.dataset import Dataset
from p2prec.data.edges import read_edges
from p2prec.errors import InputError
from p2prec.experiment import casting
from p2prec.experiment.footprint import footprint, precision
from p2prec.neighbors.fixed import EdgeList
from p2prec.protocol.setup import Plot, Setup
from p2prec.runtime.machine import Node
from p2prec.runtime.placement import Footprint, Place, auto_actors, place


@dataclass(frozen=True)
class Plan:
    config: Config
    """With every value resolved, except the number of actors, which follows from the nodes."""

    data: Dataset
    methods: Methods
    adversaries: np.ndarray
    targets: np.ndarray
    edges: np.ndarray | None
    notes: list[str]

    @cached_property
    def setup(self) -> Setup:
        config, methods = self.config, self.methods
        assert config.storage.precision is not None
        return Setup(
            seed=config.seed,
            users=self.data.users,
            items=self.data.items,
            model=methods.model,
            rule=methods.rule,
            defenses=methods.defenses,
            training=config.training,
            network=config.network,
            neighbor_count=config.neighbors.count,
            refresh_every=config.neighbors.refresh_every,
            spares=config.neighbors.spares,
            accept_unlisted=config.neighbors.accept_unlisted,
            precision=config.storage.precision,
        )

    @cached_property
    def plot(self) -> Plot | None:
        if self.methods.attack is None:
            return None
        attack = self.config.attack
        rounds = range(attack.start, (attack.stop or self.config.rounds) + 1)
        return Plot(self.methods.attack, self.adversaries, self.targets, rounds)

    @cached_property
    def footprint(self) -> Footprint:
        return footprint(self.config, self.methods, self.data.train.lengths, self.data.items)

    @cached_property
    def inputs(self) -> dict[str, Any]:
        """Hashes of what the config refers to but does not hold."""
        edges = None if self.edges is None else hashlib.sha256(self.edges.tobytes()).hexdigest()
        plugins = {plugin.reference: plugin.digest for plugin in self.methods.plugins}
        return {"data": self.data.fingerprint, "edges": edges, "plugins": plugins}

    def actors(self, nodes: list[Node]) -> int:
        """How many actors host the users."""
        asked, users = self.config.actors, self.data.users
        if asked == "auto":
            asked = auto_actors(self.footprint, nodes, self.config.storage.memory_gb)
        return users if asked == "per-user" else min(asked, users)

    def places(self, nodes: list[Node], actors: int) -> list[Place]:
        return place(self.footprint, actors, nodes, self.config.storage.memory_gb)

    def check_fit(self) -> None:
        """Refuse now what this machine cannot hold. A cluster is asked once it is joined."""
        if self.config.address is None:
            nodes = [Node.measure(self.config.storage.folder)]
            self.places(nodes, self.actors(nodes))


def load_data(config: Config, frame: object | None = None) -> Dataset:
    split = "last" if config.topology == "federated" else "random"
    return loading.load(config.data, config.seed, frame, default_split=split)


def make_plan(config: Config, data: Dataset) -> Plan:
    methods, notes = Methods.of(config), list(data.notes)
    if methods.model.sequential and not data.ordered:
        raise InputError(
            f"The model {config.model.name} reads histories in order, and {data.name} has none. "
            "Set data.time_column, or data.ordered=true if its rows are oldest first."
        )
    config = config.model_copy(update={"data": data.settings})
    chosen = precision(config, data.users, data.items, methods.model.dim)
    config = config.with_values("storage", precision=chosen)

    edges, others = None, data.users - 1
    if config.topology == "federated":
        if config.federated.clients > data.users:
            notes.append(f"There are only {data.users} users, so all take part in every round.")
    elif isinstance(methods.rule, EdgeList):
        path = Path(methods.rule.path).expanduser().resolve()
        edges, remarks = read_edges(path, data.user_ids)
        edges = methods.rule.tidy(edges)
        longest = int(np.bincount(edges[:, 0], minlength=1).max())
        settings = {
            name: table | {"path": str(path)} for name, table in config.neighbors.methods.items()
        }
        config = config.with_values("neighbors", count=longest, methods=settings)
        notes += remarks
    elif config.neighbors.count > others:
        notes.append(
            f"There are only {data.users} users, so each has {others} neighbours, "
            f"not {config.neighbors.count}."
        )
    if isinstance(config.actors, int) and config.actors > data.users:
        notes.append(f"There are only {data.users} users, so there are as many actors.")

    adversaries = casting.adversaries(config, data.users)
    if methods.attack is not None and round(config.attack.fraction * data.users) == 0:
        notes.append(f"attack.fraction is less than one of {data.users} users; one is compromised.")
    if methods.attack is not None and config.attack.sees_signatures:
        notes.append("The adversaries are given every benign signature.")
    benign = np.delete(data.test.lengths, adversaries)
    if not benign.any():
        raise InputError("No benign user has a test item. Raise data.test_share, or add data.")
    return Plan(config, data, methods, adversaries, casting.targets(config, data), edges, notes)
