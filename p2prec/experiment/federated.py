"""A federated round: the drawn clients download and upload, and the server steps."""

from __future__ import annotations

from typing import Any

import numpy as np

from p2prec.experiment.topology import Build, Topology, parcels_for, with_exports
from p2prec.protocol.receipts import Receipts
from p2prec.protocol.routes import Routes
from p2prec.protocol.storage import Allowance
from p2prec.runtime.cluster import Call, Seat
from p2prec.streams import stream


class Federated(Topology):
    host = Build("federated:ClientHost")

    @property
    def stateful(self) -> list[int]:
        return [*self.hosts, self.centre]

    def centre_seat(self) -> Seat:
        args = self.plan.setup, Allowance(), self.plan.config.federated.weigh_by_examples
        return Seat(self.places[0].node, Build("federated:Server"), args, "Server")

    def begin(self, restored: bool) -> None:
        self._published = self.cluster.run([Call(self.centre, "publish")])
        self._current: set[int] = set()

    def ask_hosts(self, calls: list[Call]) -> list[Any]:
        """Hosts first fetch the server's model if theirs is out of date."""
        stale = sorted({call.party for call in calls} - self._current)
        self._current.update(stale)
        downloads = [Call(host, "download", (self._published,)) for host in stale]
        return self.cluster.run([*downloads, *calls])[len(stale) :]

    def play(self, round: int) -> Receipts:
        plan, server = self.plan, self.plan.data.users
        everyone = np.arange(plan.data.users)
        present = everyone[plan.setup.online(everyone, round)]
        count = min(plan.config.federated.clients, len(present))
        rng = stream(plan.config.seed, "clients", round=round)
        drawn = np.sort(rng.choice(present, count, replace=False))

        hostile = np.intersect1d(drawn, plan.adversaries, assume_unique=True).tolist()
        calls = self.confer(round) if hostile and self.attacking(round) else []
        home, preliminary = self.places[0].node, len(calls)
        for host in np.unique(self.host_of[drawn]).tolist():
            node, listeners = self.places[host].node, {}
            if host in self.hostile_hosts:
                listeners = {adversary: [server] for adversary in hostile}
            routes = Routes(node, listeners=listeners)
            if node != home:
                node_of = np.append(np.full(server, -1), home)
                routes = Routes(node, node_of, {home: np.ones(server, np.bool_)}, listeners)
            calls.append(Call(host, "send", (round, drawn[self.host_of[drawn] == host], routes)))
        posted = self.ask_hosts(calls)[preliminary:]

        receive = Call(self.centre, "receive", (round, parcels_for(home, posted), drawn))
        receipts, *self._published = self.cluster.run([receive, Call(self.centre, "publish")])
        self._current = set()
        return with_exports(receipts, posted)

    def digest(self, round: int) -> str:
        self.cluster.run([Call(host, "settle", (round,)) for host in self.hosts])
        return super().digest(round)
