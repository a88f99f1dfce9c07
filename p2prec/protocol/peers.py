"""Peer-to-peer users: each owns a whole model, hashes it, and learns from its neighbours."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from p2prec.kernels.ordering import cache_order
from p2prec.messages.inbox import Inbox
from p2prec.neighbors.base import in_id_order
from p2prec.protocol import receiving
from p2prec.protocol.blame import Blame
from p2prec.protocol.context import Adversary
from p2prec.protocol.host import Host
from p2prec.protocol.learner import Learner
from p2prec.protocol.receipts import Receipts, Verdicts
from p2prec.protocol.routes import Posted, Routes


class PeerHost(Host):
    _order: np.ndarray | None = None

    def warm_up(self) -> None:
        for learner in self.learners.values():
            for round in range(1 - self.setup.training.warmup, 1):
                learner.shared.step([(self._train(learner.enter(round)), 1.0)], round)
                learner.own = None

    def signatures(self, round: int) -> Any:
        """A parcel of (ids, signatures), for the peers that have joined."""
        ids = self.ids[self.setup.joined(self.ids, round)]
        learners = (self.learners[id].enter(round) for id in ids.tolist())
        signatures = [each.signature(self.start.table) for each in learners]
        with Blame(self.setup.rule, "the peers' signatures", round):
            return self.post.put((ids, np.stack(signatures)) if len(ids) else None)

    def forge(self, round: int, own: list[Any], seen: list[Any]) -> Any:
        """The parcel in `own` as the adversaries want it. They get to read those in `seen`."""
        coalition, (honest,) = self.coalition, self.post.get(own)
        assert coalition is not None
        if honest is None:
            return own[0]
        if seen:
            ids, signatures = in_id_order(self.post.get(seen))
            coalition.signatures = signatures[~np.isin(ids, coalition.plot.adversaries)]
        forged = coalition.forge(round, honest[1], honest[0])
        coalition.signatures = None
        return self.post.put((honest[0], forged))

    def adopt(self, round: int, assignment: list[Any]) -> None:
        """Take new lists from the coordinator."""
        ((senders, similarity),) = self.post.get(assignment)
        self._order = None
        for id, learner in self.learners.items():
            real = senders[id] >= 0
            learner.candidates, learner.similarity = senders[id][real], similarity[id][real]
            self._choose(learner.enter(round))

    def listed(self) -> np.ndarray:
        """(edges, 2): each peer here, and a sender in its list."""
        lists = [learner.neighbors for learner in self.learners.values()]
        listeners = np.repeat(self.ids, [len(senders) for senders in lists])
        return np.column_stack([listeners, np.concatenate(lists)])

    def send(self, round: int, routes: Routes) -> Posted:
        return self._send(round, self.ids[self.setup.online(self.ids, round)], routes)

    def receive(self, round: int, parcels: list[Any]) -> Receipts:
        online = self.ids[self.setup.online(self.ids, round)]
        listed = self.listed()
        mail = self.mailroom.deliver(round, self.post.get(parcels), listed, online)
        if self._order is None:
            self._order = cache_order(self.ids, listed)
        verdicts = Verdicts.blank(mail.receivers, mail.bag.senders[mail.messages])
        bounds = np.searchsorted(mail.receivers, np.arange(self.setup.users + 1)).tolist()
        for id in self._order[np.isin(self._order, online)].tolist():
            learner, span = self.learners[id], slice(bounds[id], bounds[id + 1])
            inbox = Inbox.of(mail.bag, mail.messages[span])
            if id in self._kept:
                # Rounded like the one that others read in place, so that keeping changes nothing.
                kept = self._kept.pop(id)
                learner.own = None if kept is None else self.setup.shape.rounded(kept)
            else:
                learner.own = mail.bag.view(mail.broadcast_of[id])
            if self.coalition is not None and self.coalition.controls(id, round):
                attack = self.coalition.plot.attack
                with learner.blame(attack):
                    attack.observe(Adversary(learner, self.coalition), inbox)
                    receiving.step(learner, receiving.undefended(inbox))
                continue
            if self.setup.defenses:
                outcome = receiving.defend(learner, inbox, verdicts.part(span))
            else:
                outcome = receiving.undefended(inbox)
            if self.setup.hooks["accepts"]:
                self._choose(learner)
            receiving.step(learner, outcome)
        return Receipts(verdicts, mail.counts)

    def _choose(self, learner: Learner) -> None:
        candidates = learner.candidates
        hostile = self.coalition is not None and self.coalition.controls(learner.id, learner.round)
        if self.setup.hooks["accepts"] and len(candidates) and not hostile:
            senders = torch.from_numpy(candidates.astype(np.int64))
            candidates = candidates[receiving.accepted(learner, senders)]
        learner.neighbors = candidates[: self.setup.neighbor_count]
