"""The federated topology: clients keep data and user vectors, and a server keeps the rest."""

from __future__ import annotations

from typing import Any

import numpy as np

from p2prec.messages.inbox import Inbox
from p2prec.protocol import receiving
from p2prec.protocol.host import Host
from p2prec.protocol.learner import NOBODY, Learner
from p2prec.protocol.parameters import Shared
from p2prec.protocol.party import Party
from p2prec.protocol.receipts import Receipts, Verdicts
from p2prec.protocol.routes import Posted, Routes
from p2prec.protocol.setup import Post, Setup
from p2prec.protocol.storage import Allowance


class ClientHost(Host):
    """All clients here read one copy of the server's latest table and network."""

    owns_tables = False

    def download(self, published: list[Any]) -> None:
        shared = next(iter(self.learners.values())).shared
        ((shared.table.array[...], shared.network.values[:]),) = self.post.get(published)

    def share(self, round: int) -> Any:
        assert self.coalition is not None
        self._catch_up(list(self.coalition.members), round - 1)
        return super().share(round)

    def send(self, round: int, drawn: np.ndarray, routes: Routes) -> Posted:
        self._catch_up(drawn.tolist(), round - 1)
        return self._send(round, drawn, routes)

    def recommend(
        self, round: int, count: int, peers: np.ndarray, revealed: list[np.ndarray] | None
    ) -> np.ndarray:
        self._catch_up(peers.tolist(), round)
        return super().recommend(round, count, peers, revealed)

    def settle(self, round: int) -> None:
        """Bring every user vector up to date."""
        self._catch_up(list(self.learners), round)

    def _catch_up(self, clients: list[int], round: int) -> None:
        """A user vector moves on momentum while its client is not drawn, as in the authors' code.

        The missed steps are taken one by one when next needed, so when that is changes nothing.
        """
        training = self.setup.training
        for id in clients:
            self.learners[id].user.coast(round, training.user_step, training.step_decay)


class Server(Party):
    """The one receiver. It runs the defenses exactly as a peer does."""

    def __init__(self, post: Post, setup: Setup, allowance: Allowance, by_examples: bool) -> None:
        id = setup.users
        super().__init__(post, setup, allowance, np.array([id]))
        user, shared = self.start.user(0), Shared(setup, self.start, self.storage)
        self._learner = Learner(setup, self.storage, id, "the server", NOBODY, user, shared)
        self.learners, self._by_examples = {id: self._learner}, by_examples

    def publish(self) -> Any:
        shared = self._learner.shared
        return self.post.put((shared.table.array, shared.network.values))

    def receive(self, round: int, parcels: list[Any], drawn: np.ndarray) -> Receipts:
        learner = self._learner.enter(round)
        learner.neighbors = drawn
        listed = np.column_stack([np.full(len(drawn), learner.id), drawn])
        mail = self.mailroom.deliver(round, self.post.get(parcels), listed, self.ids)
        verdicts = Verdicts.blank(mail.receivers, mail.bag.senders[mail.messages])
        weights = mail.bag.headers["examples"][mail.messages] if self._by_examples else None
        inbox = Inbox.of(mail.bag, mail.messages, weights)
        receiving.step(learner, receiving.defend(learner, inbox, verdicts))
        return Receipts(verdicts, mail.counts)
