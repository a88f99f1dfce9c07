"""The adversaries in one actor, and their end of the attacker's private channel."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from p2prec.interfaces import Adversary, Gradient, Inbox, Rehearsal
from p2prec.interfaces.method import Hook
from p2prec.late import torch
from p2prec.messages.bundle import Outbox
from p2prec.protocol import snapshot
from p2prec.protocol.chain import Chain
from p2prec.protocol.learner import Learner
from p2prec.protocol.rehearsal import Double
from p2prec.protocol.setup import Attacker, Setup
from p2prec.protocol.view import PeerView
from p2prec.receipts import Receipts
from p2prec.store import ItemStore
from p2prec.streams import stream

_CHANNEL = "the adversaries' channel"


class Coalition:
    def __init__(
        self, setup: Setup, attacker: Attacker, learners: dict[int, Learner], start: torch.Tensor
    ) -> None:
        self.setup, self.attacker, self.attack, self.start = setup, attacker, attacker.attack, start
        self.members = {id: learners[id] for id in attacker.adversaries.tolist() if id in learners}
        self.plan: Any = None
        self.listeners: dict[int, list[int]] = {}
        # Every actor with adversaries makes the same plan from the same input, so the copies
        # of this memory stay equal and no party has to wait for a leader.
        self.memory: dict = {}

    def controls(self, peer: int, round: int) -> bool:
        return peer in self.members and round in self.attacker.rounds

    def share(self, round: int) -> snapshot.Flat:
        # What is left from an earlier round is in no checkpoint, and varies with the actors.
        shared, self.plan, self.listeners = {}, None, {}
        for id, learner in self.members.items():
            with learner.enter(round).hook(self.attack):
                shared[id] = self.attack.share(AdversaryView(learner, self))
        with Hook(self.attack, _CHANNEL, round):
            return snapshot.flatten(shared)

    def confer(self, round: int, contributions: list[snapshot.Flat]) -> None:
        shared = {id: value for flat in contributions for id, value in snapshot.build(flat).items()}
        rng = stream(self.setup.seed, "plan", round=round)
        # What the copies of the plan record is kept from one of them.
        first = self.members.get(min(shared))
        with Hook(self.attack, _CHANNEL, round, first.receipts if first else Receipts()):
            self.plan = self.attack.plan(dict(sorted(shared.items())), self.memory, rng)

    def forge(
        self, round: int, peers: np.ndarray, honest: np.ndarray, seen: np.ndarray | None
    ) -> np.ndarray:
        """The signatures of `peers`, with each adversary's replaced as it wishes."""
        forged = honest.copy()
        for place in np.flatnonzero(np.isin(peers, self.attacker.adversaries)):
            learner = self.members[peers[place]].enter(round)
            with learner.hook(self.attack):
                signature = self.attack.signature(AdversaryView(learner, self, signatures=seen))
                if signature is None:
                    continue
                fits = (signature.shape, signature.dtype) == (honest.shape[1:], honest.dtype)
                if not (fits and np.isfinite(signature).all()):
                    raise ValueError(
                        f"A signature must be {honest.dtype}{list(honest.shape[1:])}, and finite."
                    )
                forged[place] = signature
        return forged

    def send(self, learner: Learner, outbox: Outbox) -> Gradient | None:
        """Send one adversary's messages, and return the gradient that it trains on itself."""
        own, user_gradient = learner.gradients(learner.pairs(learner.history), learner.user.tensor)
        peer, examples = AdversaryView(learner, self, own), learner.examples
        with learner.hook(self.attack):
            crafted = self.attack.craft(peer)
            if isinstance(crafted, Mapping):
                for recipient, message in crafted.items():
                    outbox.add(peer.id, message, examples, self._ids([recipient]), broadcast=False)
            elif crafted is not None:
                outbox.add(peer.id, crafted, examples, self._ids(self.attack.recipients(peer)))
        if not peer.has_trained_user:
            learner.step_user(user_gradient)
        return peer.trains_on

    def receive(self, learner: Learner, inbox: Inbox, own: Gradient | None) -> None:
        """An adversary runs no defense."""
        with learner.hook(self.attack):
            kept = self.attack.observe(AdversaryView(learner, self, own), inbox)
            inbox = kept if isinstance(kept, Inbox) else inbox
            learner.step(inbox.mean() if len(inbox) else None, own, len(inbox))

    def _ids(self, recipients: Any) -> list[int]:
        ids = [int(recipient) for recipient in recipients]
        if not all(0 <= id <= self.setup.peers for id in ids):
            raise ValueError(f"Recipients must be ids of peers; got {min(ids)} to {max(ids)}.")
        return ids


class AdversaryView(PeerView, Adversary):
    def __init__(
        self,
        learner: Learner,
        coalition: Coalition,
        own: Gradient | None = None,
        signatures: np.ndarray | None = None,
    ) -> None:
        super().__init__(learner, "attack", own)
        self._start, self.plan, self.benign_signatures = coalition.start, coalition.plan, signatures
        attacker = coalition.attacker
        self.targets = torch.tensor(attacker.targets)
        self.adversaries = torch.tensor(attacker.adversaries)
        self.listeners = torch.tensor(coalition.listeners.get(self.id, ()), dtype=torch.int64)
        self.defenses, self.neighbor_rule = learner.setup.defenses, learner.setup.rule
        self.popularity = None if attacker.popularity is None else torch.tensor(attacker.popularity)
        self.public_pairs = torch.tensor(attacker.public_pairs)
        self.trains_on, self.has_trained_user = own, False

    def random_users(self, count: int) -> torch.Tensor:
        return torch.tensor(self._learner.setup.start_users(self.rng, count))

    def hash(self, change: Gradient) -> np.ndarray:
        table = ItemStore.of(self._start.clone())
        table.add(change)
        return self._learner.signature(self._start, table)

    def hash_history(self, history: torch.Tensor) -> np.ndarray:
        learner = copy.copy(self._learner)
        learner.history, learner._signature = history, None
        return learner.signature(self._start)

    def rehearse(self, messages: Sequence[Gradient]) -> Gradient | None:
        return Double(self._learner, self._own, {}, {}).foresee(dict(enumerate(messages)))

    def rehearsal(self, honest: Mapping[int, Gradient]) -> Rehearsal:
        kept = self._learner.memory.setdefault("rehearsal", {})
        return Double(self._learner, self._own, honest, kept)

    def disguise(self, gradient: Gradient, history: torch.Tensor | None = None) -> Gradient:
        learner, setup = copy.copy(self._learner), self._learner.setup
        learner.history = learner.history if history is None else history
        chain = Chain(setup.defenses if setup.defenders[self.id] else ())
        return chain.outgoing(learner, chain.add_losses(learner, gradient))

    def train_user(self, gradient: torch.Tensor) -> None:
        self.has_trained_user = True
        self._learner.step_user(gradient)

    def train_shared(self, gradient: Gradient | None) -> None:
        self.trains_on = gradient
