"""A peer-to-peer round: adversaries confer, lists are refreshed, all send, all receive."""

from __future__ import annotations

from time import perf_counter
from typing import Any

import numpy as np

from p2prec.experiment.topology import Build, Topology, parcels_for, with_exports
from p2prec.protocol.receipts import Receipts
from p2prec.protocol.routes import Routes
from p2prec.runtime.cluster import Call, Seat


class PeerToPeer(Topology):
    host = Build("peers:PeerHost")

    def centre_seat(self) -> Seat:
        args = self.plan.setup, self.plan.edges
        return Seat(self.places[0].node, Build("coordinator:Coordinator"), args, "Coordinator")

    def begin(self, restored: bool) -> None:
        if not restored:
            self._all("warm_up")
        self._routes: list[Routes] | None = None

    def play(self, round: int) -> Receipts:
        config, self.seconds = self.plan.config, {}
        if self.attacking(round):
            self.cluster.run(self.confer(round))
        joining = config.network.late > 0 and round == config.network.join_round
        if (round - 1) % config.neighbors.refresh_every == 0 or joining:
            self._refresh(round)
        if self._routes is None or self.plan.setup.hooks["accepts"]:
            self._routes = self._route()
        routes = self._routes
        posted = self.cluster.run([Call(h, "send", (round, routes[h])) for h in self.hosts])
        calls = [
            Call(host, "receive", (round, parcels_for(place.node, posted)))
            for host, place in enumerate(self.places)
        ]
        return with_exports(Receipts.joined(self.cluster.run(calls)), posted)

    def _refresh(self, round: int) -> None:
        started = perf_counter()
        signatures = self._all("signatures", round)
        if self.attacking(round):
            seen = list(signatures) if self.plan.config.attack.sees_signatures else []
            calls = [Call(h, "forge", (round, [signatures[h]], seen)) for h in self.hostile_hosts]
            for host, forged in zip(self.hostile_hosts, self.cluster.run(calls), strict=True):
                signatures[host] = forged
        searching = perf_counter()
        assignment = self.cluster.run([Call(self.centre, "assign", (round, signatures))])
        search = perf_counter() - searching
        self._all("adopt", round, assignment)
        self._routes = None
        self.seconds = {"refresh": perf_counter() - started, "search": search}

    def _route(self) -> list[Routes]:
        """For each host: which nodes want which senders, and who lists its adversaries."""
        nodes = np.array([place.node for place in self.places])
        apart = len(set(nodes.tolist())) > 1
        if not (apart or self.hostile_hosts):
            return [Routes(node) for node in nodes.tolist()]
        listeners, senders = np.concatenate(self._all("listed")).T
        node_of = np.append(nodes[self.host_of], -1)
        everyone = np.arange(self.plan.data.users)
        wanted = {
            node: np.isin(everyone, senders[node_of[listeners] == node])
            for node in (set(nodes.tolist()) if apart else ())
        }
        audiences: list[dict[int, list[int]]] = [{} for _ in self.hosts]
        hostile = np.isin(senders, self.plan.adversaries) & bool(self.hostile_hosts)
        edges = zip(listeners[hostile].tolist(), senders[hostile].tolist(), strict=True)
        for listener, adversary in sorted(edges):
            audiences[self.host_of[adversary]].setdefault(adversary, []).append(listener)
        return [
            Routes(node, node_of if apart else None, wanted, audience)
            for node, audience in zip(nodes.tolist(), audiences, strict=True)
        ]

    def _all(self, method: str, *args: Any) -> list[Any]:
        return self.cluster.run([Call(host, method, args) for host in self.hosts])
