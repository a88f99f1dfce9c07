"""The driver's side of a round, as far as both topologies share it. It handles parcels only."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from p2prec.data.dataset import ItemLists
from p2prec.experiment.plan import Plan
from p2prec.protocol.receipts import Receipts
from p2prec.protocol.routes import Posted
from p2prec.protocol.setup import Members
from p2prec.protocol.storage import Allowance
from p2prec.runtime.cluster import Call, Cluster, Seat
from p2prec.runtime.placement import Place


class Build:
    """Builds a party by name, so that the driver need not import torch to refer to its class."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, *args: Any) -> Any:
        from pkgutil import resolve_name

        return resolve_name(f"p2prec.protocol.{self.name}")(*args)


class Topology:
    """Parties 0 to hosts - 1 host the users; the last is the coordinator or the server."""

    host: Callable[..., Any]

    def __init__(self, plan: Plan, cluster: Cluster, places: list[Place]) -> None:
        self.plan, self.cluster, self.places = plan, cluster, places
        self.hosts = range(len(places))
        self.centre = len(places)
        self.host_of = np.arange(plan.data.users) % len(places)
        hostile = np.unique(self.host_of[plan.adversaries]).tolist()
        self.hostile_hosts: list[int] = hostile if plan.plot is not None else []
        self.seconds: dict[str, float] = {}
        """Time spent within the latest round on the neighbour refresh and its search."""

    @property
    def stateful(self) -> list[int]:
        """The parties whose state a checkpoint must hold."""
        return list(self.hosts)

    def seat(self) -> None:
        plan, data, seats = self.plan, self.plan.data, []
        for host, place in enumerate(self.places):
            ids = np.flatnonzero(self.host_of == host)
            members = Members(
                ids, [data.user_ids[i] for i in ids], [data.train[int(i)] for i in ids]
            )
            plot = plan.plot if host in self.hostile_hosts else None
            allowance = Allowance(place.table_memory, place.folder)
            seats.append(Seat(place.node, self.host, (plan.setup, allowance, members, plot)))
        self.cluster.seat([*seats, self.centre_seat()], plan.methods.plugins)

    def centre_seat(self) -> Seat:
        raise NotImplementedError

    def begin(self, restored: bool) -> None:
        """Get ready for the first round, or for the one after a restored checkpoint."""
        raise NotImplementedError

    def play(self, round: int) -> Receipts:
        raise NotImplementedError

    def ask_hosts(self, calls: list[Call]) -> list[Any]:
        return self.cluster.run(calls)

    def attacking(self, round: int) -> bool:
        return self.plan.plot is not None and round in self.plan.plot.rounds

    def confer(self, round: int) -> list[Call]:
        """Let the adversaries pool what they know. The calls returned must precede sending."""
        parcels = self.ask_hosts([Call(host, "share", (round,)) for host in self.hostile_hosts])
        return [Call(host, "confer", (round, parcels)) for host in self.hostile_hosts]

    def recommend(
        self, round: int, users: np.ndarray, revealed: ItemLists | None = None
    ) -> np.ndarray:
        """The top-K lists of `users`. Their `revealed` items count as seen."""
        k, calls, places = self.plan.config.evaluation.k, [], []
        for host in np.unique(self.host_of[users]).tolist():
            places.append(np.flatnonzero(self.host_of[users] == host))
            some = users[places[-1]]
            seen = None if revealed is None else [revealed[user] for user in some]
            calls.append(Call(host, "recommend", (round, k, some, seen)))
        lists = np.empty((len(users), k), np.int32)
        lists[np.concatenate(places)] = np.concatenate(self.ask_hosts(calls))
        return lists

    def digest(self, round: int) -> str:
        parts = self.cluster.run([Call(party, "digests") for party in self.stateful])
        by_peer = {peer: digest for part in parts for peer, digest in part.items()}
        return hashlib.sha256(b"".join(by_peer[peer] for peer in sorted(by_peer))).hexdigest()


def parcels_for(node: int, posted: list[Posted]) -> list[Any]:
    return [parcel for each in posted for parcel in each.parcels.get(node, ())]


def with_exports(receipts: Receipts, posted: list[Posted]) -> Receipts:
    exported = {"bytes_between_nodes": sum(each.exported for each in posted)}
    return Receipts(receipts.verdicts, receipts.counts | exported)
