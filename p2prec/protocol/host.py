"""The users in one actor, as senders. Both topologies build on this."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from p2prec.kernels import selection
from p2prec.messages.bundle import Bundle, Outbox
from p2prec.messages.gradient import Gradient, as_array
from p2prec.protocol.coalition import Coalition
from p2prec.protocol.learner import Learner
from p2prec.protocol.parameters import Shared
from p2prec.protocol.party import Party
from p2prec.protocol.receiving import view
from p2prec.protocol.routes import Posted, Routes
from p2prec.protocol.setup import Members, Plot, Post, Setup
from p2prec.protocol.storage import Allowance


class Host(Party):
    def __init__(
        self, post: Post, setup: Setup, allowance: Allowance, members: Members, plot: Plot | None
    ) -> None:
        super().__init__(post, setup, allowance, members.ids)
        common = None if self.owns_tables else Shared(setup, self.start, self.storage)
        for id, name, history in zip(members.ids.tolist(), *members[1:], strict=True):
            shared = common or Shared(setup, self.start, self.storage)
            self.learners[id] = Learner(
                setup, self.storage, id, f"peer {name!r}", history, self.start.user(id), shared
            )
        self.coalition = None
        if plot is not None:
            memory = self.attacker_memory
            self.coalition = Coalition(setup, plot, self.learners, self.start.table, memory)
        self._kept: dict[int, Gradient | None] = {}
        """Own gradients that differ from what was sent, until the receiving phase."""
        self._outbox = Outbox(setup.shape, self._dispatch)
        self._routes, self._posted = Routes(), Posted({}, 0)

    def share(self, round: int) -> Any:
        """A parcel of what this actor's adversaries tell the others."""
        assert self.coalition is not None
        return self.post.put(self.coalition.share(round))

    def confer(self, round: int, parcels: list[Any]) -> None:
        assert self.coalition is not None
        self.coalition.confer(round, self.post.get(parcels))

    def recommend(
        self, round: int, count: int, peers: np.ndarray, revealed: list[np.ndarray] | None
    ) -> np.ndarray:
        """(peers, count) best unseen items, or -1. `revealed` items count as seen, and latest."""
        lists = np.empty((len(peers), count), np.int32)
        for place, id in enumerate(peers.tolist()):
            learner = self.learners[id].enter(round)
            history = learner.history
            if revealed is not None:
                history = torch.from_numpy(np.concatenate([history.numpy(), revealed[place]]))
            encoded = learner.encode(history, learner.user.tensor)
            scores = as_array(learner.scores(encoded, learner.shared.table.view()), np.float32)
            scores[history.numpy()] = -np.inf
            lists[place] = selection.best(scores, count)
        return lists

    def _train(self, learner: Learner) -> Gradient:
        """An honest local pass: step the user vector, and return the gradient of the rest."""
        gradient, user_gradient = learner.gradients(
            learner.pairs(learner.history), learner.user.tensor
        )
        for defense in self.setup.hooks["loss"]:
            learner.own = gradient
            with learner.blame(defense):
                gradient = gradient + defense.loss_gradient(view(learner, defense))
        learner.step_user(user_gradient)
        return gradient

    def _send(self, round: int, senders: np.ndarray, routes: Routes) -> Posted:
        self._routes, self._posted, self._kept = routes, Posted({}, 0), {}
        coalition, transforms = self.coalition, self.setup.hooks["send"]
        if coalition is not None:
            coalition.listeners = routes.listeners
        for id in senders.tolist():
            learner = self.learners[id].enter(round)
            if coalition is not None and coalition.controls(id, round):
                self._kept[id] = coalition.send(learner, self._outbox)
            else:
                message = self._train(learner)
                if transforms:
                    learner.own = self._kept[id] = message.clone()
                for defense in transforms:
                    with learner.blame(defense):
                        message = defense.send(view(learner, defense), message)
                with learner.blame(transforms[-1] if transforms else self.setup.model):
                    self._outbox.add(id, message, learner.examples)
            learner.own = None
        self._outbox.flush()
        posted, self._posted = self._posted, Posted({}, 0)
        return posted

    def _dispatch(self, bundle: Bundle) -> None:
        parcels, exported = self._posted
        for node, part in self._routes.split(bundle):
            parcels.setdefault(node, []).append(self.post.put(part))
            if node != self._routes.here:
                exported += sum(array.nbytes for array in part)
        self._posted = Posted(parcels, exported)
