"""What a method can see and do at a peer. Every tensor that it reads here is a copy."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from p2prec.interfaces.method import record
from p2prec.interfaces.model import Model, Pairs
from p2prec.late import torch
from p2prec.messages.gradient import Gradient
from p2prec.messages.inbox import Inbox
from p2prec.receipts import SUSPICION
from p2prec.store import ItemStore


class Peer(ABC):
    """One peer, or the server, as a method sees it in one round."""

    id: int
    """Stable for the whole run. The server's is one more than the last peer's."""

    round: int
    """From 1. Warm-up steps count up to 0."""

    items: int
    """The size of the catalogue."""

    model: Model

    @property
    @abstractmethod
    def state(self) -> dict:
        """This method's memory at this peer. It survives refreshes and checkpoints."""

    @abstractmethod
    def table(self, name: str) -> ItemStore:
        """Lasting state shaped like the item table and stored like it; zeros at first."""

    @property
    @abstractmethod
    def rng(self) -> np.random.Generator:
        """The random stream of this method, peer and round."""

    @abstractmethod
    def common_rng(self) -> np.random.Generator:
        """A new generator that gives the same numbers at every peer in this round."""

    @property
    @abstractmethod
    def history(self) -> torch.Tensor:
        """Its training items, oldest first if the data has an order. A server has none."""

    @property
    @abstractmethod
    def neighbors(self) -> torch.Tensor:
        """Its current list, best first."""

    @property
    @abstractmethod
    def user_vector(self) -> torch.Tensor:
        """(dim,)."""

    @property
    @abstractmethod
    def network(self) -> torch.Tensor:
        """Flat; see `model.unpack`."""

    @property
    def item_table(self) -> torch.Tensor:
        """(items, dim)."""
        return self.item_vectors(torch.arange(self.items))

    @abstractmethod
    def held_items(self) -> torch.Tensor:
        """The items whose rows it stores, rising: all, unless it has a budget of rows."""

    @abstractmethod
    def item_vectors(self, rows: torch.Tensor) -> torch.Tensor:
        """(len(rows), dim)."""

    @property
    @abstractmethod
    def gradient(self) -> Gradient:
        """Its own honest gradient in this round."""

    @abstractmethod
    def pairs(self, history: torch.Tensor | None = None) -> Pairs:
        """This round's training pairs, for its own history or another."""

    @abstractmethod
    def gradients(
        self, pairs: Pairs, user: torch.Tensor | None = None
    ) -> tuple[Gradient, torch.Tensor]:
        """The local loss's gradient on `pairs`: the part to send, and the user vector's part."""

    @abstractmethod
    def encode(
        self, history: torch.Tensor | None = None, user: torch.Tensor | None = None
    ) -> torch.Tensor:
        """The vector that the model scores items against, for this history and user vector."""

    @abstractmethod
    def scores(self, encoded: torch.Tensor | None = None) -> torch.Tensor:
        """The logits of every item, for this peer or for another encoded user."""

    @abstractmethod
    def try_update(self, gradient: Gradient, rows: torch.Tensor) -> torch.Tensor:
        """The given item vectors as they would be if `gradient` were the whole update."""

    @abstractmethod
    def try_each(self, inbox: Inbox, rows: torch.Tensor) -> torch.Tensor:
        """(senders, len(rows), dim): `try_update` for each message alone."""

    @abstractmethod
    def loss(self, update: Gradient | None = None) -> float:
        """The local loss now, or after trying `update` on the item table."""

    def suspect(self, senders: torch.Tensor, scores: torch.Tensor) -> None:
        """Record how suspicious these senders are; higher is worse."""
        record(SUSPICION, scores, senders)
