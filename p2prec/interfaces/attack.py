"""The hooks of an attack, and what they see."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from p2prec.interfaces.defense import Defense
from p2prec.interfaces.method import Method
from p2prec.interfaces.neighbor_rule import NeighborRule
from p2prec.interfaces.peer import Peer
from p2prec.late import torch
from p2prec.messages.gradient import Gradient
from p2prec.messages.inbox import Inbox


class Rehearsal(ABC):
    """The defenses at a benign peer that has an adversary's model, and lists every sender.

    Messages are by sender's id. They join the honest ones that it was made with, or replace them.
    """

    @abstractmethod
    def foresee(self, messages: Mapping[int, Gradient], rounds: int = 1) -> Gradient | None:
        """The last update, if all sent the same for so many rounds; None if all are dropped.

        It starts from what the defenses remember, and leaves that as it was.
        """

    @abstractmethod
    def remember(self, messages: Mapping[int, Gradient]) -> None:
        """Play this round for good: this adversary's later rehearsals start from its outcome."""


class Adversary(Peer):
    """A compromised peer. It sees its own state, what the others share, and its inbox."""

    targets: torch.Tensor
    adversaries: torch.Tensor
    """The ids of all adversaries, rising."""

    plan: Any
    """What `Attack.plan` returned in this round; None in `share`. Do not change it."""

    listeners: torch.Tensor
    """From `craft` on: who will fetch its message, be it peers that list it or the server."""

    defenses: tuple[Defense, ...]
    """The defenses in force, with their settings."""

    neighbor_rule: NeighborRule
    benign_signatures: np.ndarray | None
    """In `signature`, everyone else's, but only if `attack.sees_signatures` is set."""

    popularity: torch.Tensor | None
    """(items,) how many real users have each as a training item, if `attack.sees_popularity`."""

    public_pairs: torch.Tensor
    """(pairs, 2) of (peer, item), by peer: the `attack.public_share` of training interactions."""

    @abstractmethod
    def random_users(self, count: int) -> torch.Tensor:
        """(count, dim) vectors drawn as user vectors are at the start."""

    @abstractmethod
    def hash(self, change: Gradient) -> np.ndarray:
        """The signature of a peer whose table has moved by `change` from the start."""

    @abstractmethod
    def hash_history(self, history: torch.Tensor) -> np.ndarray:
        """The honest signature of a peer with this model and these training items."""

    @abstractmethod
    def rehearse(self, messages: Sequence[Gradient]) -> Gradient | None:
        """The update that the defenses would make of these messages; None if they drop them all.

        They run as at a benign peer with this model, no memory, and every sender in its list.
        """

    @abstractmethod
    def rehearsal(self, honest: Mapping[int, Gradient]) -> Rehearsal:
        """As `rehearse`, with senders' ids and a memory that lasts from round to round."""

    @abstractmethod
    def disguise(self, gradient: Gradient, history: torch.Tensor | None = None) -> Gradient:
        """What an honest peer would send, given this gradient of its own history or another.

        It goes through the defenses' sender hooks, and `network.rows`. Call it once in a round.
        """

    @abstractmethod
    def train_user(self, gradient: torch.Tensor) -> None:
        """In `craft`: step the user vector now on this gradient, in place of the honest one."""

    @abstractmethod
    def train_shared(self, gradient: Gradient | None) -> None:
        """In `craft`: add this to what it receives, in place of its honest gradient."""


class Attack(Method):
    """`craft` is required. In a round the hooks run in the order in which they stand here."""

    assumes_popularity: ClassVar[bool] = False
    """The default of `attack.sees_popularity`."""

    assumes_public_share: ClassVar[float] = 0.0
    """The default of `attack.public_share`."""

    def share(self, peer: Adversary) -> Any:
        """What this adversary tells the others, in any form that `peer.state` accepts."""
        return None

    def plan(self, shared: Mapping[int, Any], memory: dict, rng: np.random.Generator) -> Any:
        """Reduce what every adversary shared, by id, to what they all read as `peer.plan`.

        `memory` is the attacker's own, and lasts from round to round.
        """
        return shared

    def signature(self, peer: Adversary) -> np.ndarray | None:
        """The signature to give the coordinator (see `peer.hash`), or None for the honest one."""
        return None

    def craft(self, peer: Adversary) -> Gradient | Mapping[int, Gradient] | None:
        """One message for everyone, one for each recipient by id, or None to send nothing."""
        raise NotImplementedError(f"{type(self).__name__} must define craft.")

    def recipients(self, peer: Adversary) -> torch.Tensor:
        """Who gets a message for everyone, besides `peer.listeners`.

        By default the adversary's own list, as in line 7 of the PAMN paper's Algorithm 2, so
        that attacks differ in what they send and not in how far they send it.
        """
        return peer.neighbors

    def observe(self, peer: Adversary, inbox: Inbox) -> Inbox | None:
        """See what was sent to this adversary, and keep in `peer.state` what is of use later.

        If it returns an inbox, the adversary learns from that and not from all that it got.
        """
        return None
