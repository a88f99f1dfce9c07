"""The protocol with a server, after the ClusterAttack paper. `Federated.play` is the round."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field

from p2prec.interfaces import Inbox, Model
from p2prec.messages.bundle import Bundle
from p2prec.protocol.chain import Chain
from p2prec.protocol.host import Host, Sent
from p2prec.protocol.inbox_log import log_inbox
from p2prec.protocol.learner import NO_PEERS
from p2prec.protocol.party import Party
from p2prec.protocol.ranking import Answers, Question
from p2prec.protocol.setup import Attacker, Setup
from p2prec.protocol.topology import Topology, bundles_for
from p2prec.protocol.transport import Routes
from p2prec.receipts import Receipts
from p2prec.runtime.cluster import Actor, ObjectStore, Ref
from p2prec.runtime.placement import Footprint, Place
from p2prec.settings import Layer, Settings
from p2prec.streams import stream

Published = Ref[tuple[np.ndarray, np.ndarray]]
"""The server's item table and network."""

_FEW_CLIENTS, _FEW_BYTES = 200, 25e6


class FederatedSettings(Settings):
    clients: int = Field(50, ge=1)
    """Clients drawn each round."""

    weigh_by_examples: bool = True
    """Whether the server's mean weighs an upload by its client's number of training items."""


class Federated(Topology[FederatedSettings, "ClientHost"]):
    section, fan_in, split, peers_own_tables = "federated", "federated.clients", "last", False
    ignores = "training.warmup", "training.own_gradient", "attack.sees_signatures", "storage.rows"
    lacks: ClassVar[dict[str, str]] = {
        "neighbors": "it works on neighbour lists, and a server draws its clients at random",
        "receiver data": "it judges senders on the receiver's own data, and a server has none",
    }
    defaults: ClassVar[Layer] = {
        "rounds": 6000,
        "data": {"validation_items": 1},
        "model": {"name": "mf", "mf": {"dim": 64, "dropout": 0.2}},
        "training": {
            "negatives": 1,
            "fresh_negatives": False,
            "warmup": 0,
            "table_optimizer": "adam",
            "table_step": 0.002,
            "network_step": 0.002,
            "user_step": 0.002,
            "step_decay": 1.0,
            "weight_decay": 1e-5,
            "start": "xavier",
            "table_deviation": 0.01,
            "same_user_start": False,
        },
        "network": {"precision": "float32"},
        "evaluation": {"k": 5, "every": 200, "sample": 0, "report": "best"},
        "defense": {
            "clip": {"limit": 0.1, "network": True},
            "pieck-regularizer": {"item_weight": 1.0},
            "trimmed-mean": {"share": 0.02},
            "ucsu": {
                "adaptive_on": "applied",
                "share_of": "items",
                "most_rows": 0,
                "keep_rest": True,
            },
            "union": {"dropout": 0.2},
        },
    }
    model_defaults: ClassVar[dict[str, Layer]] = {
        "sasrec": {
            "training": {
                "fresh_negatives": True,
                "table_step": 0.001,
                "network_step": 0.001,
                "user_step": 0.001,
            },
            "defense": {"clip": {"limit": 1.5}},
        },
    }

    _published: Published

    def play(self, round: int) -> Receipts:
        """The server draws clients; they download and upload; it defends, steps and publishes."""
        drawn = self._draw(round)
        hostile = np.intersect1d(drawn, self.population.adversaries, assume_unique=True).tolist()
        active = set(self.host_of[drawn].tolist())
        if hostile and self.attacking(round):
            self.confer(round)
            # Drawn or not, they have receipts of that.
            active.update(self.hostile_hosts)

        uploading = []
        for host in sorted(active):
            clients, routes = drawn[self.host_of[drawn] == host], self._route(host, hostile)
            call = self.hosts[host].call
            uploading.append(call(ClientHost.upload, round, self._published, clients, routes))
        uploads = self.cluster.wait(uploading)
        bundles = bundles_for(self.places[0].node, [sent for sent, _ in uploads])
        receiving = self.server.call(Server.receive, round, bundles, drawn)
        ((self._published, receipts),) = self.cluster.wait([receiving])
        return Receipts.joined([receipts, *(own for _, own in uploads)])

    def _draw(self, round: int) -> np.ndarray:
        """Fake accounts come on top, as often as real ones, so that the real draw stays."""
        setup = self.setup
        present = np.flatnonzero(setup.online(np.arange(setup.peers), round))
        fake = setup.stream_ids[present] > setup.users
        real, rng = present[~fake], stream(setup.seed, "clients", round=round)
        drawn = rng.choice(real, min(self.settings.clients, len(real)), replace=False)
        added = present[fake][rng.random(fake.sum()) * len(real) < self.settings.clients]
        return np.sort(np.concatenate([drawn, added]))

    def _route(self, host: int, hostile: list[int]) -> Routes:
        server, node, home = self.setup.peers, self.places[host].node, self.places[0].node
        listeners = {id: [server] for id in hostile} if host in self.hostile_hosts else {}
        if node == home:
            return Routes(node, listeners=listeners)
        node_of = np.append(np.full(server, -1), home)
        return Routes(node, node_of, {home: np.ones(server, np.bool_)}, listeners)

    def _catch_up(self, peers: np.ndarray, round: int) -> None:
        """Bring these clients to where they stand after `round`."""
        for host in np.unique(self.host_of[peers]).tolist():
            clients = peers[self.host_of[peers] == host]
            self.hosts[host].call(ClientHost.catch_up, round, self._published, clients)

    def confer(self, round: int) -> None:
        self._catch_up(self.population.adversaries, round - 1)
        super().confer(round)

    def recommend(
        self, round: int, peers: np.ndarray, question: Question
    ) -> tuple[Answers, Receipts]:
        self._catch_up(peers, round)
        return super().recommend(round, peers, question)

    def digest(self, round: int) -> str:
        self._catch_up(np.arange(self.setup.peers), round)
        return super().digest(round)

    def _start_actors(self) -> None:
        start, home = self.cluster.start, self.places[0]
        self.hosts = [
            start(place.node, "Users", ClientHost, self.settings, *self.host_arguments(host))
            for host, place in enumerate(self.places)
        ]
        self.server = start(home.node, "Server", Server, self.settings, self.setup, home)

    def begin(self, restored: bool) -> None:
        (self._published,) = self.cluster.wait([self.server.call(Server.publish)])

    @property
    def parties(self) -> Sequence[Actor[Party]]:
        return [*self.hosts, self.server]

    @property
    def senders_per_round(self) -> int:
        return round(min(self.settings.clients / self.setup.users, 1) * self.setup.peers)

    def notes(self) -> list[str]:
        few = f"There are only {self.setup.users} users, so all take part in every round."
        return [few] if self.settings.clients > self.setup.users else []

    def footprint(self) -> Footprint:
        setup, (honest, message, private) = self.setup, self._sizes()
        table = 4 * setup.items * setup.model.dim
        probes = len(self.attacker.adversaries) * honest if self.attacker else 0
        messages = self.senders_per_round * message + table + probes
        at_clients = sum(each.table_count() for each in setup.defenses if Chain([each]).at_sender)
        at_server = sum(each.table_count() for each in setup.defenses) - at_clients
        state = setup.peers * (private + at_clients * table) + at_server * table
        held = setup.transport.delay * messages
        return Footprint(0, state, messages, held, 8 * table, light=self._light(messages))

    def _light(self, messages: float) -> bool:
        """Few clients, each with one compiled gradient, take less time than Ray's calls do."""
        setup = self.setup
        chain, compiled = Chain(setup.defenses), setup.model.overrides(Model.gradient)
        plain = compiled and not (chain.losses or chain.user_losses)
        return plain and self.senders_per_round <= _FEW_CLIENTS and messages <= _FEW_BYTES


class ClientHost(Host):
    """Clients keep their data and user vectors. All here read one copy of the server's model."""

    owns_parameters = False
    _downloaded: int | None = None

    def __init__(
        self,
        objects: ObjectStore,
        settings: FederatedSettings,
        setup: Setup,
        place: Place,
        members: dict[int, tuple[str, np.ndarray]],
        attacker: Attacker | None,
    ) -> None:
        super().__init__(objects, setup, place, members, attacker)
        if settings.weigh_by_examples:
            for learner in self.learners.values():
                learner.examples = setup.model.examples(len(learner.history))

    def catch_up(self, round: int, published: Published, clients: np.ndarray) -> None:
        """Download the model as it is after `round`, and take the steps that `clients` missed.

        A user vector moves on momentum while its client is not drawn, as in the authors' code.
        The steps are taken one by one when next needed, so when that is changes nothing.
        """
        training = self.setup.training
        if round != self._downloaded:
            parameters = next(iter(self.learners.values())).parameters
            ((table, parameters.network.values[:]),) = self.objects.get([published])
            parameters.table.restore(table)
            self._downloaded = round
        for id in clients.tolist():
            self.learners[id].user.coast(round, training.user_step, training.step_decay)

    def upload(
        self, round: int, published: Published, clients: np.ndarray, routes: Routes
    ) -> tuple[Sent, Receipts]:
        self.catch_up(round - 1, published, clients)
        return self.send(round, clients, routes), self.receipts.take()


class Server(Party):
    """The one receiver. It runs the defenses exactly as a peer does."""

    def __init__(
        self, objects: ObjectStore, settings: FederatedSettings, setup: Setup, place: Place
    ) -> None:
        super().__init__(objects, setup, place, {setup.peers: ("the server", NO_PEERS)})
        self._settings, self._learner = settings, self.learners[setup.peers]

    def publish(self) -> Published:
        parameters = self._learner.parameters
        return self.objects.put((parameters.table.state(), parameters.network.values))

    def receive(
        self, round: int, bundles: list[Ref[Bundle]], drawn: np.ndarray
    ) -> tuple[Published, Receipts]:
        learner = self._learner.enter(round)
        learner.neighbors = drawn
        listed = np.column_stack([np.full(len(drawn), learner.id), drawn])
        messages, arriving, links = self.transport.deliver(
            round, self.objects.get(bundles), listed, True, self.receipts.counts
        )
        examples = messages.headers["examples"][arriving]
        inbox = Inbox.of(messages, arriving, examples if self._settings.weigh_by_examples else None)
        with learner.excused():
            update, senders = self.chains[learner.id].receive(learner, inbox, None, links.dropped)
            learner.step(update, None, senders)
        log_inbox(learner, inbox, links.dropped)
        # A late upload is from a client that was drawn, if in an earlier round.
        self.receipts.add_links(links._replace(listed=links.delivered))
        return self.publish(), self.receipts.take()
