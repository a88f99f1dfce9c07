"""What the parties to a run are told before it starts."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from p2prec.attacks.base import Attack
from p2prec.defenses.base import Defense
from p2prec.models.base import Model
from p2prec.neighbors.base import NeighborRule
from p2prec.protocol.settings import Network, Training
from p2prec.streams import stream, uniforms

if TYPE_CHECKING:
    from p2prec.messages.bundle import Shape


class Post(Protocol):
    """How bulky data moves between parties, past the driver."""

    def put(self, content: Any) -> Any:
        """Store a copy, and return a small parcel that stands for it."""

    def get(self, parcels: list[Any]) -> list[Any]:
        """The contents, which must not be written to."""


@dataclass(frozen=True)
class Setup:
    """Public knowledge: it names no adversary, target or interaction."""

    seed: int
    users: int
    items: int
    model: Model
    rule: NeighborRule
    defenses: tuple[Defense, ...]
    training: Training
    network: Network
    neighbor_count: int
    refresh_every: int
    spares: int
    accept_unlisted: bool
    precision: str

    @cached_property
    def shape(self) -> Shape:
        from p2prec.messages.bundle import Shape

        return Shape(self.items, self.model.dim, sum(self.model.sizes), self.network.precision)

    @cached_property
    def hooks(self) -> dict[str, list[Defense]]:
        """For each hook, the defenses that define it."""
        names = "loss", "loss_gradient", "send", "assign", "accepts", "filter", "aggregate"
        hooks = {name: [d for d in self.defenses if d.overrides(name)] for name in names}
        terms = hooks.pop("loss_gradient") + hooks["loss"]
        return hooks | {"loss": [d for d in self.defenses if any(d is term for term in terms)]}

    def schedule(self, round: int) -> float:
        """The factor on every step size. Warm-up steps are the rounds up to 0."""
        return self.training.step_decay ** max(round - 1, 0)

    def start_table(self) -> np.ndarray:
        rng, deviation = stream(self.seed, "item table"), self.training.table_deviation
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

    def joined(self, peers: np.ndarray, round: int) -> np.ndarray:
        """A mask of the peers that have joined by this round."""
        if round >= self.network.join_round or not self.network.late:
            return np.ones(len(peers), np.bool_)
        return uniforms(self.seed, "late", 0, peers) >= self.network.late

    def online(self, peers: np.ndarray, round: int) -> np.ndarray:
        """A mask of the peers that take part in this round."""
        present, length = self.joined(peers, round), self.network.offline_rounds
        if self.network.offline:
            # Each peer has its own phase, or all would come and go in the same rounds.
            spells = (round + peers % length) // length
            draws = uniforms(self.seed, "offline", 0, spells * self.users + peers)
            present &= draws >= self.network.offline
        return present


class Plot(NamedTuple):
    """What only the attacker knows."""

    attack: Attack
    adversaries: np.ndarray
    targets: np.ndarray
    rounds: range
    """When the attack is on. At other times the adversaries are ordinary peers."""


class Members(NamedTuple):
    """The users that one actor hosts, with their private training items."""

    ids: np.ndarray
    names: list[str]
    histories: list[np.ndarray]
