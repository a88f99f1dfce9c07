"""The hooks of a defense."""

from __future__ import annotations

from typing import ClassVar

from p2prec.interfaces.method import Method
from p2prec.interfaces.neighbor_rule import Candidates
from p2prec.interfaces.peer import Peer
from p2prec.late import torch
from p2prec.messages.gradient import Gradient
from p2prec.messages.inbox import Inbox
from p2prec.settings import Layer


class Defense(Method):
    """Every hook is optional. In a chain, each hook runs for the defenses from left to right."""

    tables: ClassVar[int] = 0
    """How many `peer.table`s a receiver keeps. The memory estimate uses this."""

    depth: ClassVar[int] = 1
    """How many times `neighbors.count` candidates `assign` wants to choose from."""

    def table_count(self) -> int:
        """`tables`, for a defense in which that depends on its settings."""
        return self.tables

    def extra_negatives(self) -> int:
        """Random rows that `loss` touches for each training item. The memory estimate uses this."""
        return 0

    def guarantees(self, settings: Layer) -> dict[str, float]:
        """Before the run: figures for the summary that follow from the public settings.

        `settings` is shaped like config.toml, without `attack`. Raise ValueError to refuse them.
        """
        return {}

    def loss(self, peer: Peer, item_table: torch.Tensor) -> torch.Tensor:
        """As sender: a term to add to the local loss, from the (items, dim) table."""
        raise NotImplementedError

    def loss_gradient(self, peer: Peer) -> Gradient:
        """The gradient of `loss`. A defense may define this instead, with something faster."""
        table = peer.item_table.requires_grad_()
        (dense,) = torch.autograd.grad(self.loss(peer, table), table, materialize_grads=True)
        return Gradient.of_table(dense).select(dense.any(dim=1))

    def user_loss(self, peer: Peer, user: torch.Tensor) -> torch.Tensor:
        """As sender: a term to add to the local loss, from the (dim,) user vector."""
        raise NotImplementedError

    def send(self, peer: Peer, gradient: Gradient) -> Gradient:
        """As sender: change the outgoing message. The peer still trains on its true gradient."""
        return gradient

    def assign(self, candidates: Candidates, count: int) -> Candidates:
        """At the coordinator: limit who may be assigned. A peer lists its first `count`."""
        return candidates

    def accepts(self, peer: Peer, senders: torch.Tensor) -> torch.Tensor:
        """A mask of the senders to listen to. Spare candidates replace refused neighbours."""
        return torch.ones(len(senders), dtype=torch.bool)

    def filter(self, peer: Peer, inbox: Inbox) -> Inbox:
        """As receiver: weigh, scale or drop messages. The inbox is never empty."""
        return inbox

    def aggregate(self, peer: Peer, inbox: Inbox) -> Gradient:
        """As receiver: turn what is left into one update. At most one defense in a chain may."""
        return inbox.mean()
