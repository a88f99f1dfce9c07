"""One user's private state, and the local steps on it. The server is a learner with no data."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
import xxhash

from p2prec.messages.gradient import Gradient, as_array
from p2prec.messages.table import Table
from p2prec.models.base import Local
from p2prec.models.pairs import Pairs
from p2prec.neighbors.base import Profile
from p2prec.protocol.blame import Blame
from p2prec.protocol.parameters import AdamVector, Shared
from p2prec.protocol.setup import Setup
from p2prec.protocol.storage import Storage
from p2prec.streams import stream_key

NOBODY = np.zeros(0, np.int32)


class Learner:
    def __init__(
        self,
        setup: Setup,
        storage: Storage,
        id: int,
        name: str,
        history: np.ndarray,
        user: AdamVector,
        shared: Shared,
    ) -> None:
        self.setup, self.storage, self.id, self.name = setup, storage, id, name
        self.history = torch.from_numpy(history.astype(np.int64))
        self.examples = setup.model.examples(len(history))
        self.user, self.shared = user, shared
        self.candidates = self.neighbors = NOBODY
        self.similarity = np.zeros(0, np.float32)
        self.memory: dict[str, dict] = {}
        self.tables: dict[str, Table] = {}
        self.round = 0
        self.own: Gradient | None = None
        """The gradient that it adds to its senders' in this round."""
        self.fleeting: dict[Any, Any] = {}
        """What lasts for one round only: generators and suspicions."""

    def enter(self, round: int) -> Learner:
        if round != self.round:
            self.round, self.own, self.fleeting = round, None, {}
        return self

    def blame(self, method: object) -> Blame:
        return Blame(method, self.name, self.round)

    def key(self, purpose: str) -> int:
        return stream_key(self.setup.seed, purpose, self.id, self.round)

    def pairs(self, history: torch.Tensor) -> Pairs:
        setup = self.setup
        round = self.round if setup.training.fresh_negatives else 0
        key = stream_key(setup.seed, "negatives", self.id, round)
        return Pairs.draw(history, setup.items, setup.training.negatives, key)

    def gradients(self, pairs: Pairs, user: torch.Tensor) -> tuple[Gradient, torch.Tensor]:
        """The local loss's gradient for the shared parameters, and for the user vector."""
        items = self.shared.table.read(pairs.rows)
        if not pairs.negatives.numel():
            return Gradient(pairs.rows, items.zero_()), torch.zeros_like(user)
        with self.blame(self.setup.model):
            local = Local(user, self.shared.network.tensor, items)
            slopes = self.setup.model.gradient(local, pairs, self.key("dropout"))
        return Gradient(pairs.rows, slopes.items, slopes.network), slopes.user

    def step_user(self, gradient: torch.Tensor) -> None:
        training, slope = self.setup.training, as_array(gradient, np.float32)
        if training.weight_decay:
            slope = slope + np.float32(training.weight_decay) * self.user.values
        self.user.step(slope, training.user_step * self.setup.schedule(self.round))

    def encode(self, history: torch.Tensor, user: torch.Tensor) -> torch.Tensor:
        model = self.setup.model
        if not model.overrides("encode"):
            return user
        with self.blame(model), torch.no_grad():
            return model.encode(user, self.shared.network.tensor, self.shared.table.read(history))

    def scores(self, encoded: torch.Tensor, items: torch.Tensor) -> torch.Tensor:
        with self.blame(self.setup.model):
            scores = self.setup.model.rank_scores(encoded, self.shared.network.tensor, items)
            if scores.shape != items.shape[:1]:
                raise ValueError(f"{len(items)} items got scores of shape {tuple(scores.shape)}.")
        return scores

    def signature(self, start: torch.Tensor, made_up: Table | None = None) -> np.ndarray:
        def score(items: torch.Tensor) -> torch.Tensor:
            return self.scores(self.encode(self.history, self.user.tensor), items)

        table, history = (self.shared.table, self.history) if made_up is None else (made_up, None)
        profile = Profile(table, start, score, stream_key(self.setup.seed, "signatures"), history)
        with self.blame(self.setup.rule):
            return np.asarray(self.setup.rule.signature(profile))

    def digest(self, with_shared: bool) -> bytes:
        digest = xxhash.xxh3_128(self.user.values.data)
        if with_shared:
            digest.update(self.shared.table.raw.data)
            digest.update(self.shared.network.values.data)
        return digest.digest()

    def state(self, with_shared: bool) -> dict[str, Any]:
        return {
            "user": self.user.state(),
            "shared": self.shared.state() if with_shared else None,
            "lists": [self.candidates, self.neighbors, self.similarity],
            "memory": self.memory,
            "tables": {name: table.array for name, table in self.tables.items()},
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.user.restore(state["user"])
        if state["shared"] is not None:
            self.shared.restore(state["shared"])
        self.candidates, self.neighbors, self.similarity = state["lists"]
        self.memory = state["memory"]
        for name, array in state["tables"].items():
            self.tables[name] = self.storage.table()
            self.tables[name].array[...] = array
