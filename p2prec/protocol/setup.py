"""What the parties to a run are told before it starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from p2prec.interfaces import Attack, Defense, Model, NeighborRule
from p2prec.messages.bundle import MessageFormat
from p2prec.precision import Precision
from p2prec.protocol.settings import Training, TransportSettings
from p2prec.streams import stream, uniforms


@dataclass(frozen=True)
class Setup:
    """What every party is built from. It names no compromised user, target or interaction."""

    seed: int
    users: int
    """The real ones. No method is told this."""

    stream_ids: np.ndarray
    """By peer, the server last: what keys its random streams. Fake accounts change no other's."""

    defenders: np.ndarray
    """By peer, the server last: whether it runs the defenses."""

    items: int
    model: Model
    rule: NeighborRule
    defenses: tuple[Defense, ...]
    training: Training
    transport: TransportSettings
    table_precision: Precision
    budget: int
    """Rows that a table keeps, beside those of a peer's own items; 0 for all."""
    logged: tuple[Sequence[int], Sequence[int]] = (), ()
    """The peers whose inboxes the experimenter keeps, and in which rounds; all if none is named."""

    @property
    def peers(self) -> int:
        return len(self.stream_ids) - 1

    @cached_property
    def message_format(self) -> MessageFormat:
        precision = Precision[self.transport.precision]
        return MessageFormat(self.items, self.model.dim, sum(self.model.sizes), precision)

    def schedule(self, round: int) -> float:
        """The factor on every step size. Warm-up steps are the rounds up to 0."""
        return self.training.step_decay ** max(round - 1, 0)

    def start_table(self) -> np.ndarray:
        rng, deviation = stream(self.seed, "item table"), self.training.table_deviation or 0
        return self._vectors(rng, self.items, self.items, deviation)

    def start_users(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return self._vectors(rng, count, self.users, self.training.user_deviation)

    def _vectors(
        self, rng: np.random.Generator, rows: int, of: int, deviation: float
    ) -> np.ndarray:
        shape = rows, self.model.dim
        if self.training.start == "normal":
            return (deviation * rng.standard_normal(shape)).astype(np.float32)
        return (rng.uniform(-1, 1, shape) * np.sqrt(6 / (of + shape[1]))).astype(np.float32)

    def pair(self, first: np.ndarray, stream_ids: np.ndarray) -> np.ndarray:
        """One number for each pair, which does not depend on how many fake accounts there are."""
        return np.where(
            stream_ids > self.users, ~(first << 31 | stream_ids), first * self.users + stream_ids
        )

    def joined(self, peers: np.ndarray, round: int) -> np.ndarray:
        """A mask of the peers that have joined by this round."""
        if round >= self.transport.join_round or not self.transport.late:
            return np.ones(len(peers), np.bool_)
        return uniforms(self.seed, "late", 0, self.stream_ids[peers]) >= self.transport.late

    def online(self, peers: np.ndarray, round: int) -> np.ndarray:
        """A mask of the peers that take part in this round."""
        present, length = self.joined(peers, round), self.transport.offline_rounds
        if self.transport.offline:
            # Each peer has its own phase, or all would come and go in the same rounds.
            own = self.stream_ids[peers]
            draws = uniforms(
                self.seed, "offline", 0, self.pair((round + own % length) // length, own)
            )
            present &= draws >= self.transport.offline
        return present


class Attacker(NamedTuple):
    """What only the actors that host adversaries are told."""

    attack: Attack
    adversaries: np.ndarray
    targets: np.ndarray
    rounds: range
    """When the attack is on. At other times the adversaries are ordinary peers."""

    sees_signatures: bool
    popularity: np.ndarray | None
    public_pairs: np.ndarray
