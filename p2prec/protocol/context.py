"""What a method can see and do. Every tensor that it reads here is a copy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from p2prec.deferred import torch
from p2prec.messages.gradient import Gradient, as_array
from p2prec.messages.table import Table
from p2prec.models.base import Local, Model
from p2prec.models.pairs import Pairs
from p2prec.streams import stream

if TYPE_CHECKING:
    from p2prec.defenses.base import Defense
    from p2prec.messages.inbox import Inbox
    from p2prec.neighbors.base import NeighborRule
    from p2prec.protocol.coalition import Coalition
    from p2prec.protocol.learner import Learner


class Peer:
    """One peer, or the server, as a method sees it in one round."""

    __slots__ = ("_learner", "_slot")

    def __init__(self, learner: Learner, slot: str) -> None:
        self._learner, self._slot = learner, slot

    @property
    def id(self) -> int:
        """Stable for the whole run. The server's is one more than the last user's."""
        return self._learner.id

    @property
    def round(self) -> int:
        """From 1. Warm-up steps count up to 0."""
        return self._learner.round

    @property
    def items(self) -> int:
        """The size of the catalogue."""
        return self._learner.setup.items

    @property
    def model(self) -> Model:
        return self._learner.setup.model

    @property
    def state(self) -> dict:
        """This method's memory at this peer. It survives refreshes and checkpoints."""
        return self._learner.memory.setdefault(self._slot, {})

    def table(self, name: str) -> Table:
        """Lasting state shaped like the item table and stored like it; zeros at first."""
        tables, key = self._learner.tables, f"{self._slot}/{name}"
        if key not in tables:
            tables[key] = self._learner.storage.table()
        return tables[key]

    @property
    def rng(self) -> np.random.Generator:
        """The random stream of this method, peer and round."""
        fleeting = self._learner.fleeting
        if self._slot not in fleeting:
            fleeting[self._slot] = np.random.default_rng(self._learner.key(self._slot))
        return fleeting[self._slot]

    def common_rng(self) -> np.random.Generator:
        """A new generator that gives the same numbers at every peer in this round."""
        return stream(self._learner.setup.seed, self._slot, round=self.round)

    @property
    def history(self) -> torch.Tensor:
        """Its training items, oldest first if the data has an order. A server has none."""
        return self._learner.history.clone()

    @property
    def neighbors(self) -> torch.Tensor:
        """Its current list, best first."""
        return torch.from_numpy(self._learner.neighbors.astype(np.int64))

    @property
    def user_vector(self) -> torch.Tensor:
        return self._learner.user.tensor.clone()

    @property
    def network(self) -> torch.Tensor:
        """Flat; see `model.unpack`."""
        return self._learner.shared.network.tensor.clone()

    @property
    def item_table(self) -> torch.Tensor:
        """(items, dim)."""
        return self._learner.shared.table.read()

    def item_vectors(self, rows: torch.Tensor) -> torch.Tensor:
        return self._learner.shared.table.read(rows)

    @property
    def gradient(self) -> Gradient:
        """Its own honest gradient in this round."""
        own = self._learner.own
        return self.gradients(self.pairs())[0] if own is None else own.clone()

    def pairs(self, history: torch.Tensor | None = None) -> Pairs:
        """This round's training pairs, for its own history or another."""
        return self._learner.pairs(self._learner.history if history is None else history)

    def gradients(
        self, pairs: Pairs, user: torch.Tensor | None = None
    ) -> tuple[Gradient, torch.Tensor]:
        """The local loss's gradient on `pairs`: the part to send, and the user vector's part."""
        return self._learner.gradients(pairs.checked(), self._user(user))

    def encode(
        self, history: torch.Tensor | None = None, user: torch.Tensor | None = None
    ) -> torch.Tensor:
        """The vector that the model scores items against, for this history and user vector."""
        history = self._learner.history if history is None else history
        return self._learner.encode(history, self._user(user))

    def scores(self, encoded: torch.Tensor | None = None) -> torch.Tensor:
        """The logits of every item, for this peer or for another encoded user."""
        encoded = self.encode() if encoded is None else encoded
        return self._learner.scores(encoded, self._learner.shared.table.view())

    def try_update(self, gradient: Gradient, rows: torch.Tensor) -> torch.Tensor:
        """The given item vectors as they would be if `gradient` were the whole update."""
        slopes = gradient.at(rows).detach().float()[None]
        return self._learner.shared.trials(slopes, rows, self.round)[0]

    def try_each(self, inbox: Inbox, rows: torch.Tensor) -> torch.Tensor:
        """(senders, len(rows), dim): `try_update` for each message alone."""
        return self._learner.shared.trials(inbox.at(rows), rows, self.round)

    def loss(self, update: Gradient | None = None) -> float:
        """The local loss now, or after trying `update` on the item table."""
        pairs = self.pairs()
        if not pairs.negatives.numel():
            return 0.0
        rows = pairs.rows
        items = self.item_vectors(rows) if update is None else self.try_update(update, rows)
        with torch.no_grad():
            return float(self.model.loss(Local(self.user_vector, self.network, items), pairs, None))

    def suspect(self, senders: torch.Tensor, scores: torch.Tensor) -> None:
        """Report how suspicious these senders are; higher is worse. Only the evaluator reads it."""
        senders, scores = torch.as_tensor(senders), torch.as_tensor(scores)
        if senders.ndim != 1 or senders.shape != scores.shape:
            raise ValueError(f"{len(senders)} senders got scores of shape {tuple(scores.shape)}.")
        report = as_array(senders, np.int64).copy(), as_array(scores, np.float64).copy()
        self._learner.fleeting["suspicion"] = report

    def _user(self, user: torch.Tensor | None) -> torch.Tensor:
        if user is not None and user.shape != (self.model.dim,):
            raise ValueError(f"A user vector has shape ({self.model.dim},), not {user.shape}.")
        return self.user_vector if user is None else user.detach().float().contiguous()


class Adversary(Peer):
    """A compromised peer. It sees its own state, what the others share, and its inbox."""

    __slots__ = ("_coalition",)

    def __init__(self, learner: Learner, coalition: Coalition) -> None:
        super().__init__(learner, "attack")
        self._coalition = coalition

    @property
    def targets(self) -> torch.Tensor:
        return torch.tensor(self._coalition.plot.targets)

    @property
    def adversaries(self) -> torch.Tensor:
        """The ids of all adversaries, rising."""
        return torch.tensor(self._coalition.plot.adversaries)

    @property
    def plan(self) -> Any:
        """What `Attack.plan` returned in this round; None in `share`. Do not change it."""
        return self._coalition.plan

    @property
    def listeners(self) -> torch.Tensor:
        """From `craft` on: who will fetch its message, be it peers that list it or the server."""
        return torch.tensor(self._coalition.listeners.get(self.id, ()), dtype=torch.int64)

    @property
    def defenses(self) -> tuple[Defense, ...]:
        """The defenses in force, with their settings."""
        return self._learner.setup.defenses

    @property
    def neighbor_rule(self) -> NeighborRule:
        """The coordinator's rule, with its settings."""
        return self._learner.setup.rule

    @property
    def benign_signatures(self) -> np.ndarray | None:
        """In `signature`, everyone else's, but only if `attack.sees_signatures` is set."""
        return self._coalition.signatures

    def random_users(self, count: int) -> torch.Tensor:
        """(count, dim) vectors drawn as user vectors are at the start."""
        return torch.tensor(self._learner.setup.start_users(self.rng, count))

    def hash(self, change: Gradient) -> np.ndarray:
        """The signature of a peer whose table has moved by `change` from the start."""
        table = Table(self._coalition.start.clone().numpy())
        table.add(change)
        return self._learner.signature(self._coalition.start, table)

    def rehearse(self, messages: Sequence[Gradient]) -> Gradient | None:
        """The update that the defenses would make of these messages; None if they drop them all.

        They run as at a benign peer with this model, no memory, and every sender in its list.
        """
        return self._coalition.rehearse(self._learner, messages)

    def train_user(self, gradient: torch.Tensor) -> None:
        """In `craft`: step the user vector now on this gradient, in place of the honest one."""
        self._learner.fleeting["trained user"] = True
        self._learner.step_user(gradient)

    def train_shared(self, gradient: Gradient | None) -> None:
        """In `craft`: add this to what it receives, in place of its honest gradient."""
        self._learner.fleeting["trains on"] = gradient
