"""The `Peer` that a method is given."""

from __future__ import annotations

import numpy as np

from p2prec.interfaces import Gradient, Inbox, Local, Pairs, Peer
from p2prec.late import torch
from p2prec.protocol.learner import Learner
from p2prec.store import ItemStore
from p2prec.streams import stream


class PeerView(Peer):
    """A learner as one method sees it. `Peer` says what each member means."""

    def __init__(self, learner: Learner, slot: str, own: Gradient | None = None) -> None:
        """`slot` keeps one method's state from another's. `own` is its gradient, if known."""
        self._learner, self._slot, self._own = learner, slot, own
        self.id, self.round = learner.id, learner.round
        self.items, self.model = learner.setup.items, learner.setup.model

    @property
    def state(self) -> dict:
        return self._learner.memory.setdefault(self._slot, {})

    def table(self, name: str) -> ItemStore:
        return self._learner.table(f"{self._slot}/{name}")

    @property
    def rng(self) -> np.random.Generator:
        generators = self._learner.generators
        if self._slot not in generators:
            generators[self._slot] = np.random.default_rng(self._learner.key(self._slot))
        return generators[self._slot]

    def common_rng(self) -> np.random.Generator:
        return stream(self._learner.setup.seed, self._slot, round=self.round)

    @property
    def history(self) -> torch.Tensor:
        return self._learner.history.clone()

    @property
    def neighbors(self) -> torch.Tensor:
        return torch.from_numpy(self._learner.neighbors.astype(np.int64))

    @property
    def user_vector(self) -> torch.Tensor:
        return self._learner.user.tensor.clone()

    @property
    def network(self) -> torch.Tensor:
        return self._learner.parameters.network.tensor.clone()

    def held_items(self) -> torch.Tensor:
        return self._learner.parameters.table.held()

    def item_vectors(self, rows: torch.Tensor) -> torch.Tensor:
        return self._learner.parameters.table.read(rows)

    @property
    def gradient(self) -> Gradient:
        return self.gradients(self.pairs())[0] if self._own is None else self._own.clone()

    def pairs(self, history: torch.Tensor | None = None) -> Pairs:
        return self._learner.pairs(self._learner.history if history is None else history)

    def gradients(
        self, pairs: Pairs, user: torch.Tensor | None = None
    ) -> tuple[Gradient, torch.Tensor]:
        return self._learner.gradients(pairs.checked(), self._user(user))

    def encode(
        self, history: torch.Tensor | None = None, user: torch.Tensor | None = None
    ) -> torch.Tensor:
        history = self._learner.history if history is None else history
        return self._learner.encode(history, self._user(user))

    def scores(self, encoded: torch.Tensor | None = None) -> torch.Tensor:
        encoded = self.encode() if encoded is None else encoded
        return self._learner.scores(encoded, self._learner.parameters.table.view())

    def try_update(self, gradient: Gradient, rows: torch.Tensor) -> torch.Tensor:
        slopes = gradient.at(rows).detach().float()[None]
        return self._learner.parameters.trials(slopes, rows, self.round)[0]

    def try_each(self, inbox: Inbox, rows: torch.Tensor) -> torch.Tensor:
        return self._learner.parameters.trials(inbox.at(rows), rows, self.round)

    def loss(self, update: Gradient | None = None) -> float:
        pairs = self.pairs()
        if not pairs.negatives.numel():
            return 0.0
        rows = pairs.rows
        items = self.item_vectors(rows) if update is None else self.try_update(update, rows)
        with torch.no_grad():
            return float(self.model.loss(Local(self.user_vector, self.network, items), pairs, None))

    def _user(self, user: torch.Tensor | None) -> torch.Tensor:
        if user is not None and user.shape != (self.model.dim,):
            raise ValueError(f"A user vector has shape ({self.model.dim},), not {user.shape}.")
        return self.user_vector if user is None else user.detach().float().contiguous()
