"""One peer's private state, and the local steps on it. The server is a learner with no data."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import numpy as np
import xxhash

from p2prec import kernels
from p2prec.errors import RunError
from p2prec.interfaces import Attack, Defense, Gradient, Local, Method, Pairs, Profile
from p2prec.interfaces.method import Hook
from p2prec.interfaces.model import Model
from p2prec.late import torch
from p2prec.messages.gradient import as_array
from p2prec.protocol.parameters import Adam, Parameters, Parts
from p2prec.protocol.setup import Setup
from p2prec.receipts import Receipts
from p2prec.store import Allocator, ItemStore
from p2prec.streams import stream, stream_key

NO_PEERS = np.zeros(0, np.int32)
_STRICT = nullcontext()


class Learner:
    def __init__(
        self,
        setup: Setup,
        allocator: Allocator,
        receipts: Receipts,
        id: int,
        name: str,
        history: np.ndarray,
        user: Adam,
        parameters: Parameters,
    ) -> None:
        self.setup, self.allocator, self.receipts = setup, allocator, receipts
        self.id, self.name, self.user, self.parameters = id, name, user, parameters
        self._stream_id = int(setup.stream_ids[id])
        self.history = torch.from_numpy(history.astype(np.int64))
        self.examples = 1
        """The weight that its messages claim. Only a server that asks learns a history's length."""
        self.candidates = self.neighbors = NO_PEERS
        self.memory: dict[str, dict] = {}
        self.tables: dict[str, ItemStore] = {}
        self.round = 0
        self._signature: np.ndarray | None = None
        self.generators: dict[str, np.random.Generator] = {}
        self.broken = False
        """Whether it has met unsound values. It goes on, as far as its methods can."""

    def enter(self, round: int) -> Learner:
        if round != self.round:
            self.round, self.generators = round, {}
        return self

    def hook(self, method: Attack | Defense) -> Hook:
        return Hook(method, self.name, self.round, self.receipts, self.id)

    def break_down(self, method: Method, reason: str) -> None:
        """Only the evaluator can tell whether an attack did this or the run is faulty."""
        if not self.broken:
            self.broken = True
            self.receipts.breakdowns[self.id] = Hook(method, self.name, self.round).failure(reason)

    def excused(self) -> AbstractContextManager[None]:
        """No method need cope with a broken peer: there, a failure only ends the block."""
        return suppress(RunError) if self.broken else _STRICT

    def key(self, purpose: str) -> int:
        return stream_key(self.setup.seed, purpose, self._stream_id, self.round)

    def negatives_key(self, round: int) -> int:
        round = round if self.setup.training.fresh_negatives else 0
        return stream_key(self.setup.seed, "negatives", self._stream_id, round)

    def pairs(self, history: torch.Tensor) -> Pairs:
        key = self.negatives_key(self.round)
        return Pairs.draw(history, self.setup.items, self.setup.training.negatives, key)

    def gradients(self, pairs: Pairs, user: torch.Tensor) -> tuple[Gradient, torch.Tensor]:
        """The local loss's gradient for the table and network, and for the user vector."""
        model, items = self.setup.model, self.parameters.table.read(pairs.rows)
        if not pairs.negatives.numel():
            return Gradient(pairs.rows, items.zero_()), torch.zeros_like(user)
        with Hook(model, self.name, self.round):
            local = Local(user, self.parameters.network.tensor, items)
            slopes = model.gradient(local, pairs, self.key("dropout"))
        return Gradient(pairs.rows, slopes.items, slopes.network), slopes.user

    def step_user(self, gradient: torch.Tensor) -> None:
        training, slope = self.setup.training, as_array(gradient, np.float32)
        if training.weight_decay:
            slope = slope + np.float32(training.weight_decay) * self.user.values
        if not self.user.step(slope, training.user_step * self.setup.schedule(self.round)):
            self.diverged(user=True)

    def step(self, update: Gradient | None, own: Gradient | None, senders: int) -> None:
        """Equation 1. Its own gradient is divided by the number of senders too."""
        parts: Parts = [] if update is None else [(update, 1.0)]
        if own is not None and self.setup.training.own_gradient:
            parts.append((own, 1 / max(senders, 1)))
        if parts and not self.parameters.step(parts, self.round):
            self.diverged(user=False)

    def diverged(self, user: bool) -> None:
        part, step = ("user vector", "user") if user else ("item table or network", "table")
        defenses = "".join(f"{type(defense).__name__}, " for defense in self.setup.defenses)
        self.break_down(
            self.setup.model,
            f"its {part} has diverged, towards NaN, infinity or values beyond "
            f"{kernels.RUNAWAY:,.0f}. "
            f"Check the model, {defenses}training.{step}_step and training.weight_decay.",
        )

    def encode(self, history: torch.Tensor, user: torch.Tensor) -> torch.Tensor:
        model, parameters = self.setup.model, self.parameters
        if not model.overrides(Model.encode):
            return user
        with Hook(model, self.name, self.round), torch.no_grad():
            return model.encode(user, parameters.network.tensor, parameters.table.read(history))

    def scores(self, encoded: torch.Tensor, items: torch.Tensor) -> torch.Tensor:
        with Hook(self.setup.model, self.name, self.round):
            scores = self.setup.model.rank_scores(encoded, self.parameters.network.tensor, items)
            if scores.shape != items.shape[:1]:
                raise ValueError(f"{len(items)} items got scores of shape {tuple(scores.shape)}.")
        return scores

    def recommend(self, seen: torch.Tensor) -> np.ndarray | None:
        """Its score of every item: minus infinity in the history `seen`. None if unsound."""
        encoded = self.encode(seen, self.user.tensor)
        scores = as_array(self.scores(encoded, self.parameters.table.view()), np.float32)
        if not np.isfinite(scores).all():
            self.break_down(self.setup.model, "it ranks items by scores that are NaN or infinite.")
            return None
        scores[seen.numpy()] = -np.inf
        return scores

    def lots(self) -> np.random.Generator:
        """What settles equal scores."""
        return stream(self.setup.seed, "score ties", self._stream_id)

    def signature(self, start: torch.Tensor, made_up: ItemStore | None = None) -> np.ndarray:
        def score(items: torch.Tensor) -> torch.Tensor:
            return self.scores(self.encode(self.history, self.user.tensor), items)

        if made_up is None and self._signature is not None:
            return self._signature.copy()
        rule, key = self.setup.rule, stream_key(self.setup.seed, "signatures")
        profile = Profile(self.parameters.table, start, score, key, self.history)
        if made_up is not None:
            profile = Profile(made_up, start, score, key)
        with Hook(rule, self.name, self.round):
            signature = np.asarray(rule.signature(profile))
            if signature.dtype.kind == "f" and not np.isfinite(signature).all():
                self.break_down(rule, "its signature holds NaN or infinity.")
                return np.zeros_like(signature)
            if made_up is None and rule.hashes_history_only():
                self._signature = signature.copy()
        return signature

    def digest(self, with_parameters: bool) -> bytes:
        digest = xxhash.xxh3_128(self.user.values.data)
        if with_parameters:
            state = self.parameters.table.state()
            for part in state if isinstance(state, list) else [state]:
                digest.update(part.view(np.uint8).ravel())
            digest.update(self.parameters.network.values.data)
        return digest.digest()

    def state(self, with_parameters: bool) -> dict[str, Any]:
        return {
            "user": self.user.state(),
            "shared": self.parameters.state() if with_parameters else None,
            "lists": [self.candidates, self.neighbors],
            "memory": self.memory,
            "tables": {name: table.state() for name, table in self.tables.items()},
            "broken": self.broken,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.user.restore(state["user"])
        if state["shared"] is not None:
            self.parameters.restore(state["shared"])
        self.candidates, self.neighbors = state["lists"][:2]
        self.memory, self.broken = state["memory"], state.get("broken", False)
        for name, saved in state["tables"].items():
            self.table(name).restore(saved)

    def table(self, name: str) -> ItemStore:
        if name not in self.tables:
            self.tables[name] = self.allocator.blank()
        return self.tables[name]
