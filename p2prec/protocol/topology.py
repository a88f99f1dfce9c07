"""What a protocol must define, and what the two have in common.

This is the driver's side. It calls the actors, and passes references between them, never content.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from p2prec.interfaces import Defense, Method
from p2prec.messages.bundle import Bundle
from p2prec.protocol.host import Host, Sent
from p2prec.protocol.party import Party
from p2prec.protocol.population import Population
from p2prec.protocol.ranking import Answers, Question
from p2prec.protocol.setup import Attacker, Setup
from p2prec.receipts import Receipts
from p2prec.runtime.cluster import Actor, Cluster, Ref
from p2prec.runtime.placement import Footprint, Place
from p2prec.settings import Layer, Settings

_OBJECT_BYTES = 4000
"""The Python objects of one peer."""


class Topology[S: Settings, H: Host](ABC):
    section: ClassVar[str]
    """The section of the config that holds its own settings."""

    fan_in: ClassVar[str]
    """The one of them that is the number of senders in an inbox."""

    ignores: ClassVar[tuple[str, ...]] = ()
    """General settings that have no effect under it."""

    lacks: ClassVar[dict[str, str]] = {}
    """What a method may name in `needs` that it cannot offer, with the reason."""

    defaults: ClassVar[Layer] = {}
    model_defaults: ClassVar[dict[str, Layer]] = {}
    split: ClassVar[str] = "random"
    peers_own_tables: ClassVar[bool] = True

    hosts: list[Actor[H]]
    watched: np.ndarray | None = None
    """A mask of the peers whose links the evaluator wants singly; None for all."""

    def __init__(
        self, settings: S, setup: Setup, population: Population, attacker: Attacker | None
    ) -> None:
        self.settings, self.setup = settings, setup
        self.population, self.attacker = population, attacker
        self.seconds: dict[str, float] = {}
        """Parts of the latest round's time, by name."""

    @abstractmethod
    def play(self, round: int) -> Receipts:
        """One round."""

    @abstractmethod
    def footprint(self) -> Footprint:
        """The memory that a run needs."""

    @property
    @abstractmethod
    def senders_per_round(self) -> int: ...

    @abstractmethod
    def notes(self) -> list[str]:
        """What the user should know about its settings on this population."""

    @abstractmethod
    def _start_actors(self) -> None:
        """Set `hosts`, and start any other party."""

    @abstractmethod
    def begin(self, restored: bool) -> None:
        """Get ready for the first round, or for the one after a restored checkpoint."""

    def list_makers(self) -> list[Method]:
        """The methods that are at fault if no peer ever has a sender in its list."""
        return []

    @property
    def has_graph(self) -> bool:
        """Whether peers hear from each other, so that there is a graph to draw."""
        return "neighbors" not in self.lacks

    @property
    def parties(self) -> Sequence[Actor[Party]]:
        """Those whose state a checkpoint holds."""
        return self.hosts

    def start(self, cluster: Cluster, places: list[Place]) -> None:
        """Deal the peers out to one host in each of `places`."""
        self.cluster, self.places = cluster, places
        self.host_of = np.arange(len(self.population)) % len(places)
        hostile = self.host_of[self.attacker.adversaries] if self.attacker else []
        self.hostile_hosts: list[int] = np.unique(hostile).tolist()
        self._start_actors()
        cluster.wait([])

    def host_arguments(
        self, host: int
    ) -> tuple[Setup, Place, dict[int, tuple[str, np.ndarray]], Attacker | None]:
        members = self.population.members(np.flatnonzero(self.host_of == host))
        attacker = self.attacker if host in self.hostile_hosts else None
        return self.setup, self.places[host], members, attacker

    def attacking(self, round: int) -> bool:
        return self.attacker is not None and round in self.attacker.rounds

    def confer(self, round: int) -> None:
        """The adversaries pool what they know, and each of their hosts makes the same plan."""
        hostile = [self.hosts[host] for host in self.hostile_hosts]
        shared = self.cluster.wait([host.call(Host.share, round) for host in hostile])
        for host in hostile:
            host.call(Host.confer, round, shared)

    def recommend(
        self, round: int, peers: np.ndarray, question: Question
    ) -> tuple[Answers, Receipts]:
        calls, places = [], []
        for host in np.unique(self.host_of[peers]).tolist():
            places.append(own := np.flatnonzero(self.host_of[peers] == host))
            calls.append(self.hosts[host].call(Host.recommend, round, peers[own], question.of(own)))
        parts, receipts = zip(*self.cluster.wait(calls), strict=True)
        order = np.argsort(np.concatenate(places))
        answers = Answers(*(np.concatenate(each)[order] for each in zip(*parts, strict=True)))
        return answers, Receipts.joined(receipts)

    def digest(self, round: int) -> str:
        parts = self.cluster.wait([party.call(Party.digests) for party in self.parties])
        by_peer = {peer: digest for part in parts for peer, digest in part.items()}
        return hashlib.sha256(b"".join(by_peer[peer] for peer in sorted(by_peer))).hexdigest()

    def _sizes(self) -> tuple[float, float, float]:
        """Mean bytes of an honest message, of any peer's messages, and of its private state."""
        setup, items, format = self.setup, self.setup.items, self.setup.message_format
        lengths = np.array([len(history) for history in self.population.histories])

        def message(negatives: int, dense: bool, width: int = format.precision.bytes) -> float:
            others = items - lengths
            drawn = others * -np.expm1(-negatives * lengths / np.maximum(others, 1))
            drawn *= setup.transport.rows == "touched"
            rows = items if dense else float((lengths + drawn).mean())
            return 8 * rows + (rows * format.dim + format.network) * width

        negatives = setup.training.negatives + sum(d.extra_negatives() for d in setup.defenses)
        honest = message(negatives, any(defense.dense for defense in setup.defenses))
        hostile = message(
            setup.training.negatives, bool(self.attacker and self.attacker.attack.dense)
        )
        # A defense that changes what is sent keeps the true gradient, and may remember the last.
        kept = 2 * any(defense.overrides(Defense.send) for defense in setup.defenses)
        kept = kept or 4 * (setup.transport.rows == "own")
        private = _OBJECT_BYTES + 30 * float(lengths.mean()) + kept * message(negatives, False, 4)
        return honest, honest + hostile * len(self.population.adversaries) / len(lengths), private


def bundles_for(node: int, sent: Sequence[Sent]) -> list[Ref[Bundle]]:
    return [bundle for each in sent for bundle in each.get(node, ())]
