"""The adversaries in one actor, and their end of the attacker's private channel."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from p2prec.messages.bundle import Outbox
from p2prec.messages.gradient import Gradient
from p2prec.protocol import rehearsal, snapshot
from p2prec.protocol.blame import Blame
from p2prec.protocol.context import Adversary
from p2prec.protocol.learner import Learner
from p2prec.protocol.setup import Plot, Setup
from p2prec.streams import stream


class Coalition:
    rehearse = staticmethod(rehearsal.rehearse)

    def __init__(
        self,
        setup: Setup,
        plot: Plot,
        learners: dict[int, Learner],
        start: torch.Tensor,
        memory: dict,
    ) -> None:
        self.plot, self.start, self._setup = plot, start, setup
        self.members = {id: learners[id] for id in plot.adversaries.tolist() if id in learners}
        self.plan: Any = None
        self.listeners: dict[int, list[int]] = {}
        self.signatures: np.ndarray | None = None
        # Every actor with adversaries makes the same plan from the same input, so the copies
        # of this memory stay equal and no party has to wait for a leader.
        self.memory = memory

    def controls(self, peer: int, round: int) -> bool:
        return peer in self.members and round in self.plot.rounds

    def share(self, round: int) -> snapshot.Flat:
        # What is left from an earlier round is in no checkpoint, and varies with the actors.
        shared, self.plan, self.listeners = {}, None, {}
        for id, learner in self.members.items():
            with learner.enter(round).blame(self.plot.attack):
                shared[id] = self.plot.attack.share(Adversary(learner, self))
        with Blame(self.plot.attack, "the adversaries' channel", round):
            return snapshot.flatten(shared)

    def confer(self, round: int, contributions: list[snapshot.Flat]) -> None:
        shared = {id: value for flat in contributions for id, value in snapshot.build(flat).items()}
        rng = stream(self._setup.seed, "plan", round=round)
        with Blame(self.plot.attack, "the adversaries' channel", round):
            self.plan = self.plot.attack.plan(dict(sorted(shared.items())), self.memory, rng)

    def forge(self, round: int, honest: np.ndarray, peers: np.ndarray) -> np.ndarray:
        """The signatures of `peers`, with each adversary's replaced as it wishes."""
        forged = honest.copy()
        for place in np.flatnonzero(np.isin(peers, self.plot.adversaries)):
            learner = self.members[peers[place]].enter(round)
            with learner.blame(self.plot.attack):
                signature = self.plot.attack.signature(Adversary(learner, self))
                if signature is None:
                    continue
                if (signature.shape, signature.dtype) != (honest.shape[1:], honest.dtype):
                    raise ValueError(f"A signature must be {honest.dtype}{list(honest.shape[1:])}.")
                forged[place] = signature
        return forged

    def send(self, learner: Learner, outbox: Outbox) -> Gradient | None:
        """Post one adversary's messages, and return the gradient that it trains on itself."""
        attack, peer, examples = self.plot.attack, Adversary(learner, self), learner.examples
        learner.own, user_gradient = learner.gradients(peer.pairs(), learner.user.tensor)
        with learner.blame(attack):
            crafted = attack.craft(peer)
            if isinstance(crafted, Mapping):
                for recipient, message in crafted.items():
                    outbox.add(peer.id, message, examples, self._ids([recipient]), broadcast=False)
            elif crafted is not None:
                outbox.add(peer.id, crafted, examples, self._ids(attack.recipients(peer)))
        if "trained user" not in learner.fleeting:
            learner.step_user(user_gradient)
        return learner.fleeting.get("trains on", learner.own)

    def _ids(self, recipients: Any) -> list[int]:
        ids = [int(recipient) for recipient in recipients]
        if not all(0 <= id <= self._setup.users for id in ids):
            raise ValueError(f"Recipients must be ids of peers; got {min(ids)} to {max(ids)}.")
        return ids
