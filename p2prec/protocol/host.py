"""The peers in one actor, as senders. Both protocols build on this."""

from __future__ import annotations

import numpy as np

from p2prec.interfaces import Gradient
from p2prec.late import torch
from p2prec.messages.bundle import Bundle, Outbox
from p2prec.protocol import snapshot
from p2prec.protocol.coalition import Coalition
from p2prec.protocol.learner import Learner
from p2prec.protocol.party import Party
from p2prec.protocol.ranking import Answers, Question
from p2prec.protocol.setup import Attacker, Setup
from p2prec.protocol.transport import Routes
from p2prec.receipts import Receipts
from p2prec.runtime.cluster import ObjectStore, Ref
from p2prec.runtime.placement import Place

Sent = dict[int, list[Ref[Bundle]]]
"""One host's bundles, by the node that they are for."""


class Host(Party):
    def __init__(
        self,
        objects: ObjectStore,
        setup: Setup,
        place: Place,
        members: dict[int, tuple[str, np.ndarray]],
        attacker: Attacker | None,
    ) -> None:
        named = {id: (f"peer {name!r}", history) for id, (name, history) in members.items()}
        super().__init__(objects, setup, place, named)
        if attacker is not None:
            self.coalition = Coalition(setup, attacker, self.learners, self.start.table)
        self.unsent: dict[int, Gradient | None] = {}
        """By peer: the gradient that it trains on, where that is not the one that it sent."""
        self.outbox = Outbox(setup.message_format, self._put)
        self._routes, self._sent = Routes(), Sent()

    def share(self, round: int) -> Ref[snapshot.Flat]:
        """What this actor's adversaries tell the others."""
        assert self.coalition is not None
        return self.objects.put(self.coalition.share(round))

    def confer(self, round: int, shared: list[Ref[snapshot.Flat]]) -> None:
        assert self.coalition is not None
        self.coalition.confer(round, self.objects.get(shared))

    def hostile(self, peer: int, round: int) -> Coalition | None:
        """The coalition, if it controls this peer now."""
        return self.coalition if self.coalition and self.coalition.controls(peer, round) else None

    def train(self, learner: Learner) -> Gradient:
        """An honest local pass: step the user vector, and return the gradient of the rest."""
        own, user_gradient = learner.gradients(learner.pairs(learner.history), learner.user.tensor)
        chain = self.chains[learner.id]
        if chain.at_sender:
            # Otherwise the outbox or the step finds it, at no cost.
            if not own.finite():
                learner.break_down(self.setup.model, "its gradient holds NaN or infinity.")
            own = chain.add_losses(learner, own)
            user_gradient = chain.add_user_losses(learner, own, user_gradient)
        learner.step_user(user_gradient)
        return own

    def send(self, round: int, senders: np.ndarray, routes: Routes) -> Sent:
        """Each of `senders` computes its message, and the bundles go into the object store."""
        self._routes, self.unsent = routes, {}
        if self.coalition is not None:
            self.coalition.listeners = routes.listeners
        for id in self.send_in_blocks(round, senders.tolist()):
            learner = self.learners[id].enter(round)
            if coalition := self.hostile(id, round):
                self.unsent[id] = coalition.send(learner, self.outbox)
                continue
            with learner.excused():
                self._send_honestly(learner)
        self.outbox.flush()
        sent, self._sent = self._sent, Sent()
        return sent

    def send_in_blocks(self, round: int, senders: list[int]) -> list[int]:
        """A host that has a quicker way for some of them takes it here, and returns the others."""
        return senders

    def _send_honestly(self, learner: Learner) -> None:
        chain = self.chains[learner.id]
        message, transforms = self.train(learner), chain.transforms
        if transforms or self.setup.transport.rows == "own":
            self.unsent[learner.id], message = message, chain.outgoing(learner, message)
        if not self.outbox.add(learner.id, message, learner.examples):
            author = transforms[-1][1] if transforms else self.setup.model
            learner.break_down(author, "its message holds NaN or infinity, or has a wrong shape.")

    def _put(self, bundle: Bundle) -> None:
        for node, part in self._routes.split(bundle):
            self._sent.setdefault(node, []).append(self.objects.put(part))
            if node != self._routes.here:
                self.receipts.counts["bytes_between_nodes"] += sum(array.nbytes for array in part)

    def recommend(
        self, round: int, peers: np.ndarray, question: Question
    ) -> tuple[Answers, Receipts]:
        answers = Answers.blank(question, len(peers))
        for place, id in enumerate(peers.tolist()):
            learner = self.learners[id].enter(round)
            seen = learner.history
            if question.revealed is not None:
                seen = torch.from_numpy(np.concatenate([seen.numpy(), question.revealed[place]]))
            with learner.excused():
                if (scores := learner.recommend(seen)) is not None:
                    answers.fill(place, question, scores, learner.lots)
        return answers, self.receipts.take()
