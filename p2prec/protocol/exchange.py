"""The protocol between peers. `Exchange.play` is the round, and `PeerHost` has its steps."""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from p2prec import kernels
from p2prec.interfaces import Defense, Gradient, Inbox, Method, NeighborRule
from p2prec.interfaces.method import Hook
from p2prec.late import torch
from p2prec.messages.bundle import Bundle
from p2prec.protocol.block import Block
from p2prec.protocol.coordinator import Coordinator, Signatures, in_id_order
from p2prec.protocol.host import Host
from p2prec.protocol.inbox_log import log_inbox
from p2prec.protocol.learner import Learner
from p2prec.protocol.setup import Attacker, Setup
from p2prec.protocol.topology import Topology, bundles_for
from p2prec.protocol.transport import Routes
from p2prec.receipts import Links, Receipts
from p2prec.runtime.cluster import ObjectStore, Ref
from p2prec.runtime.placement import Footprint, Place
from p2prec.settings import Choice, Layer


class NeighborChoice(Choice[NeighborRule]):
    name: str = "history"
    """A neighbour rule from `p2prec list`, or `file.py:Class`."""

    count: int = Field(50, ge=0)
    """Senders in each peer's list."""

    refresh_every: int = Field(5, ge=1)
    """Rounds between two assignments."""

    spares: int = Field(50, ge=0)
    """Further candidates, which replace the neighbours that a defense refuses."""

    compared: Annotated[int, Field(ge=1)] | Literal["all"] | None = None
    """With how many others the search compares a peer. Unset: all, or 24,000 past 32,768 users."""

    accept_unlisted: bool = True
    """Whether a peer also takes messages from senders outside its list."""


class Exchange(Topology[NeighborChoice, "PeerHost"]):
    section, fan_in = "neighbors", "neighbors.count"
    model_defaults: ClassVar[dict[str, Layer]] = {"mf": {"training": {"table_step": 30.0}}}

    _routes: list[Routes] | None = None

    def play(self, round: int) -> Receipts:
        """Adversaries confer, lists are refreshed if that is due, all send, and all receive."""
        self.seconds, transport = {}, self.setup.transport
        if self.attacking(round):
            self.confer(round)
        joining = transport.late > 0 and round == transport.join_round
        if (round - 1) % self.settings.refresh_every == 0 or joining:
            self._refresh(round)
        if self._routes is None or self._having(Defense.accepts):
            self._routes = self._route()

        online = np.flatnonzero(self.setup.online(np.arange(self.setup.peers), round))
        sending = [
            host.call(PeerHost.send, round, online[self.host_of[online] == number], routes)
            for number, (host, routes) in enumerate(zip(self.hosts, self._routes, strict=True))
        ]
        sent = self.cluster.wait(sending)
        receiving = [
            host.call(PeerHost.receive, round, bundles_for(place.node, sent), self.watched)
            for host, place in zip(self.hosts, self.places, strict=True)
        ]
        return Receipts.joined([*self.cluster.wait(receiving), self._assigned.take()])

    def _refresh(self, round: int) -> None:
        """Peers hash, adversaries forge, the coordinator assigns, and peers adopt their lists."""
        started, wait = perf_counter(), self.cluster.wait
        signatures = wait([host.call(PeerHost.signatures, round) for host in self.hosts])
        if self.attacker is not None and self.attacking(round):
            seen = list(signatures) if self.attacker.sees_signatures else []
            forging = [
                self.hosts[host].call(PeerHost.forge, round, signatures[host], seen)
                for host in self.hostile_hosts
            ]
            for host, forged in zip(self.hostile_hosts, wait(forging), strict=True):
                signatures[host] = forged
        searching = perf_counter()
        ((lists, self._assigned),) = wait(
            [self.coordinator.call(Coordinator.assign, round, signatures)]
        )
        search = perf_counter() - searching
        wait([host.call(PeerHost.adopt, round, lists) for host in self.hosts])
        self._routes, self.seconds = None, {"refresh": perf_counter() - started, "search": search}

    def _route(self) -> list[Routes]:
        """For each host: which nodes want which senders, and who lists its adversaries."""
        nodes = np.array([place.node for place in self.places])
        apart = len(set(nodes.tolist())) > 1
        if not (apart or self.hostile_hosts):
            return [Routes(node) for node in nodes.tolist()]
        lists = self.cluster.wait([host.call(PeerHost.listed) for host in self.hosts])
        listeners, senders = np.concatenate(lists).T
        node_of = np.append(nodes[self.host_of], -1)
        wanted = {
            node: np.isin(np.arange(self.setup.peers), senders[node_of[listeners] == node])
            for node in (set(nodes.tolist()) if apart else ())
        }
        audiences: list[dict[int, list[int]]] = [{} for _ in self.hosts]
        hostile = np.isin(senders, self.population.adversaries) & bool(self.hostile_hosts)
        edges = zip(listeners[hostile].tolist(), senders[hostile].tolist(), strict=True)
        for listener, adversary in sorted(edges):
            audiences[self.host_of[adversary]].setdefault(adversary, []).append(listener)
        return [
            Routes(node, node_of if apart else None, wanted, audience)
            for node, audience in zip(nodes.tolist(), audiences, strict=True)
        ]

    def _start_actors(self) -> None:
        own, start = self.settings, self.cluster.start
        self.hosts = [
            start(place.node, "Users", PeerHost, own, *self.host_arguments(host))
            for host, place in enumerate(self.places)
        ]
        search = own.count, own.spares, own.refresh_every, own.compared, self.population.edges
        self.coordinator = start(
            self.places[0].node, "Coordinator", Coordinator, self.setup, *search
        )

    def begin(self, restored: bool) -> None:
        if not restored:
            self.cluster.wait([host.call(PeerHost.warm_up) for host in self.hosts])
        self._assigned = Receipts()

    def _having(self, *hooks: Callable[..., Any]) -> list[Defense]:
        return [each for each in self.setup.defenses if any(map(each.overrides, hooks))]

    def list_makers(self) -> list[Method]:
        defenses = self._having(Defense.assign, Defense.accepts)
        return [self.setup.rule, *defenses] if self.settings.count else []

    @property
    def senders_per_round(self) -> int:
        return self.setup.peers

    def notes(self) -> list[str]:
        peers, count = self.setup.peers, self.settings.count
        few = f"There are only {peers} users, so each has {peers - 1} neighbours, not {count}."
        return [few] if count >= peers else []

    def footprint(self) -> Footprint:
        setup, (_, message, private) = self.setup, self._sizes()
        values, network = setup.items * setup.model.dim, 4 * setup.message_format.network
        tables = 1 + sum(defense.table_count() for defense in setup.defenses)
        moments = 8 * values * (setup.training.table_optimizer == "adam")
        # Lists, receipts, and a signature in the host, the object store and the coordinator.
        edges = 120 * min(self.settings.count, setup.peers) + 10_000
        row = setup.model.dim * setup.table_precision.bytes
        own = sum(map(len, self.population.histories))
        budgeted = (setup.peers * tables * setup.budget + own) * (row + 12) if setup.budget else 0
        return Footprint(
            tables=0 if setup.budget else setup.peers * tables * setup.items * row,
            budgeted=budgeted,
            state=budgeted + setup.peers * (private + 3 * network + moments + edges),
            messages=setup.peers * message,
            held=setup.transport.delay * setup.peers * message,
            per_actor=32 * values,
        )


class PeerHost(Host):
    """Each peer here owns a whole model. They are stepped one at a time, on one thread."""

    def __init__(
        self,
        objects: ObjectStore,
        settings: NeighborChoice,
        setup: Setup,
        place: Place,
        members: dict[int, tuple[str, np.ndarray]],
        attacker: Attacker | None,
    ) -> None:
        super().__init__(objects, setup, place, members, attacker)
        self._settings = settings
        self._order: np.ndarray | None = None
        self._block = Block.of(setup, self.start, self.learners)

    def _ordinary(self, ids: list[int], round: int) -> tuple[list[int], list[int]]:
        """Those who can train in a block, and the others."""
        able = self._block.learners if self._block else ()
        quick = [
            id
            for id in ids
            if id in able and not (self.chains[id].at_sender or self.hostile(id, round))
        ]
        return quick, sorted({*ids} - {*quick})

    def send_in_blocks(self, round: int, senders: list[int]) -> list[int]:
        quick, others = self._ordinary(senders, round)
        if self._block:
            self._block.send(quick, round, self.outbox)
        return others

    def warm_up(self) -> None:
        quick, others = self._ordinary([*self.learners], 0)
        if self._block:
            self._block.warm_up(quick)
        for learner in (self.learners[id] for id in others):
            for round in range(1 - self.setup.training.warmup, 1):
                with learner.enter(round).excused():
                    learner.step(self.train(learner), None, 0)

    def signatures(self, round: int) -> Ref[Signatures | None]:
        """Of the peers that have joined. A broken peer that cannot make one gets no list."""
        found = {}
        for id in self.ids[self.setup.joined(self.ids, round)].tolist():
            with self.learners[id].enter(round).excused():
                found[id] = self.learners[id].signature(self.start.table)
        with Hook(self.setup.rule, "the peers' signatures", round):
            stacked = Signatures(np.array([*found]), np.stack([*found.values()])) if found else None
        return self.objects.put(stacked)

    def forge(
        self, round: int, own: Ref[Signatures | None], seen: list[Ref[Signatures | None]]
    ) -> Ref[Signatures | None]:
        """`own` as the adversaries want it. They get to read those in `seen`."""
        assert self.coalition is not None
        (honest,), benign = self.objects.get([own]), None
        if honest is None:
            return own
        if seen:
            ids, signatures = in_id_order(self.objects.get(seen))
            benign = signatures[~np.isin(ids, self.coalition.attacker.adversaries)]
        return self.objects.put(
            Signatures(honest.peers, self.coalition.forge(round, *honest, benign))
        )

    def adopt(self, round: int, lists: Ref[np.ndarray]) -> None:
        """Take new candidates from the coordinator."""
        (senders,), self._order = self.objects.get([lists]), None
        for id, learner in self.learners.items():
            learner.candidates = senders[id][senders[id] >= 0]
            with learner.enter(round).excused():
                self._choose(learner, None)

    def _choose(self, learner: Learner, own: Gradient | None) -> None:
        """A peer lists the first candidates that its defenses accept."""
        candidates, chain = learner.candidates, self.chains[learner.id]
        if chain.gates and not self.hostile(learner.id, learner.round):
            senders = torch.from_numpy(candidates.astype(np.int64))
            candidates = candidates[chain.accepted(learner, senders, own)]
        learner.neighbors = candidates[: self._settings.count]

    def listed(self) -> np.ndarray:
        """(edges, 2): each peer here, and a sender in its list."""
        return _edges({id: learner.neighbors for id, learner in self.learners.items()})

    def receive(
        self, round: int, bundles: list[Ref[Bundle]], watched: np.ndarray | None
    ) -> Receipts:
        """Each peer that is online reads its inbox, defends, and steps."""
        listed, online = self.listed(), self.ids[self.setup.online(self.ids, round)]
        messages, arriving, links = self.transport.deliver(
            round,
            self.objects.get(bundles),
            listed,
            self._settings.accept_unlisted,
            self.receipts.counts,
        )
        self._report_lists(online)
        if self._order is None:
            self._order = kernels.ordering.cache_order(self.ids, listed)
        bounds = np.searchsorted(links.receivers, np.arange(self.setup.peers + 1))
        sent = messages.broadcast_of(self.setup.peers, messages.starts[len(bundles)])
        order = self._order[np.isin(self._order, online)]
        if self._block:
            quick = self._ordinary(order[bounds[order + 1] > bounds[order]].tolist(), round)[0]
            logged = self.setup.logged[0]
            quick = [id for id in quick if not (self.chains[id].at_receiver or id in logged)]
            spans = np.column_stack([bounds[:-1], bounds[1:], sent])[quick]
            self._block.receive(quick, round, spans, arriving, messages)
            order = order[~np.isin(order, quick)]
        for id in order.tolist():
            learner, span = self.learners[id], slice(bounds[id], bounds[id + 1])
            inbox = Inbox.of(messages, arriving[span])
            if id in self.unsent:
                # Rounded like one that is read back from a bundle, so that both give one result.
                own = self.unsent.pop(id)
                own = own and self.setup.message_format.rounded(own)
            else:
                own = messages.view(sent[id]) if sent[id] >= 0 else None
            if coalition := self.hostile(id, round):
                log_inbox(learner, inbox, links.dropped[span])
                coalition.receive(learner, inbox, own)
                continue
            with learner.excused():
                update, senders = self.chains[id].receive(learner, inbox, own, links.dropped[span])
                if self.chains[id].gates:
                    self._choose(learner, own)
                learner.step(update, own, senders)
            log_inbox(learner, inbox, links.dropped[span])
        # A recorded score is joined with its own link.
        if watched is not None and not self.receipts.has_suspicions:
            links = links.condensed(watched, self.setup.defenders)
        self.receipts.add_links(links)
        return self.receipts.take()

    def _report_lists(self, online: np.ndarray) -> None:
        """A neighbour that is refused sends nothing, and still counts as dropped in each round."""
        self.receipts.listeners = [id for id, each in self.learners.items() if len(each.neighbors)]
        gated = [id for id in online.tolist() if self.chains[id].gates]
        if gated and self._settings.count:
            refused = {id: self._passed_over(self.learners[id]) for id in gated}
            receivers, senders = _edges(refused).T
            self.receipts.add_links(Links.of(receivers, senders, False, True, True))

    def _passed_over(self, learner: Learner) -> np.ndarray:
        chosen = (learner.candidates[:, None] == learner.neighbors).any(axis=1)
        return learner.candidates[~chosen & (chosen.cumsum() < self._settings.count)]


def _edges(lists: dict[int, np.ndarray]) -> np.ndarray:
    listeners = np.repeat([*lists], [len(senders) for senders in lists.values()])
    return np.column_stack([listeners, np.concatenate([*lists.values()])])
