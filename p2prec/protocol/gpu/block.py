"""`Block` on a GPU. It also takes other models, budgets, and the defenses that are `blockwise`."""

from collections.abc import Iterator
from copy import copy
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
import torch

from p2prec.gpu import memory
from p2prec.gpu.inboxes import Inboxes, Packed, Updates
from p2prec.gpu.memory import bounds, down, up, zeros
from p2prec.gpu.passes import Drawn
from p2prec.interfaces import Attack, Gradient
from p2prec.messages.bundle import HEADER, Bundle, Messages, Outbox
from p2prec.protocol.block import Block
from p2prec.protocol.chain import Chain
from p2prec.protocol.gpu.clients import passes_for
from p2prec.protocol.gpu.peers import GpuPeers
from p2prec.protocol.gpu.sizes import STEP_BYTES
from p2prec.protocol.host import Host

_UNDIRECTED = np.zeros((0, 2), np.int64)


class GpuBlock(Block):
    def __init__(self, host: Host, peers: GpuPeers) -> None:
        self._host, self._setup, self._peers = host, host.setup, peers
        setup, learners = host.setup, host.learners.values()
        self._passes = passes_for(setup, setup.peers)
        self._histories = np.concatenate([each.history.numpy() for each in learners])
        ends = bounds(np.array([len(each.history) for each in learners]))
        self._spans = np.column_stack([ends[:-1], ends[1:]])

        # Masks by peer.
        self._trains, self._defends, self._hears = np.zeros((3, setup.peers), np.bool_)
        for id, learner in host.learners.items():
            chain, plain = host.chains[id], setup.model.piece and setup.transport.rows == "touched"
            able = self._passes.can_train(len(learner.history))
            self._trains[id] = plain and able and not chain.at_sender
            self._defends[id], self._hears[id] = chain.at_receiver, chain.blockwise
        self._drawn: tuple[int, np.ndarray, Drawn] | None = None
        self._kept: tuple[Bundle, Packed] | None = None
        self._flags: list[tuple[np.ndarray, torch.Tensor, bool]] = []

    def _hostile(self, ids: np.ndarray, round: int) -> np.ndarray:
        coalition = self._host.coalition
        attacking = coalition and round in coalition.attacker.rounds
        return np.isin(ids, [*coalition.members] if coalition and attacking else [])

    def _trainable(self, ids: list[int], round: int) -> tuple[np.ndarray, list[int]]:
        every = np.array(ids, np.int64)
        able = self._trains[every] & ~self._hostile(every, round)
        return every[able], every[~able].tolist()

    @memory.watched()
    def warm_up(self, ids: list[int]) -> list[int]:
        quick, others = self._trainable(ids, 0)
        for round in range(1 - self._setup.training.warmup, 1) if len(quick) else ():
            own, numbers = self._train(quick, round), np.arange(len(quick))
            for some in self._chunks(own.lengths):
                self._step(quick[some], [(own.updates(numbers[some]), zeros(len(some)) + 1)], round)
            self._report(round)
        return others

    def _train(self, ids: np.ndarray, round: int) -> Packed:
        """Step the user vectors, and return the gradients of the rest."""
        places, model = self._peers.places(ids), self._setup.model
        learners = (self._host.learners[id] for id in ids.tolist())
        keys = [each.enter(round).key("dropout") for each in learners] if model.sequential else 0
        given = self._draw(ids, round), self._peers.weights(places), np.zeros_like(ids) + keys
        own, slopes = self._passes.gradients(*given, round)
        self._flags.append((ids, self._peers.step_users(places, slopes, round), True))
        return own

    def _draw(self, ids: np.ndarray, round: int) -> Drawn:
        if not (self._drawn and self._drawn[0] == round and np.array_equal(self._drawn[1], ids)):
            learners, spans = self._host.learners, self._spans[self._peers.place_of[ids]]
            keys = np.array([learners[id].negatives_key(round) for id in ids.tolist()])
            self._drawn = round, ids, self._passes.draw(self._histories, spans, keys)
        return self._drawn[2]

    @memory.watched()
    def send(self, ids: list[int], round: int) -> list[int]:
        (quick, others), self._kept = self._trainable(ids, round), None
        if not len(quick):
            return others
        own, narrow = self._train(quick, round), self._setup.message_format.precision.dtype
        rounded = (part.to(narrow).float() for part in (own.values, own.networks))
        own = Packed(own.items, own.lengths, own.rows, *rounded)
        headers = np.zeros(len(quick), HEADER)
        headers["norm"], headers["network_norm"] = norms = down(own.norms)
        if (malformed := ~np.isfinite(np.square(norms)).all(axis=0)).any():
            headers[malformed], own = 0, _without(own, malformed)
        headers["sender"], headers["broadcast"], headers["malformed"] = quick, True, malformed
        headers["first"], headers["length"] = bounds(own.lengths)[:-1], own.lengths
        headers["examples"] = 1
        self._report(round)
        for id in quick[malformed].tolist():
            learner = self._host.learners[id].enter(round)
            learner.break_down(self._setup.model, "its message holds NaN or infinity.")
        # Content stays here, unless another host may want it or it may be held back.
        if len(self._host.ids) == self._setup.peers and not self._setup.transport.delay:
            none = np.zeros(0, np.int32)
            self._kept = Bundle(headers, none, none, none, none, _UNDIRECTED), own
        else:
            self._host.put(self._bundle(headers, own))
        return others

    def _bundle(self, headers: np.ndarray, own: Packed) -> Bundle:
        precision = self._setup.message_format.precision
        values, networks = (down(precision.bits(part)) for part in (own.values, own.networks))
        return Bundle(headers, down(own.rows), down(own.row_norms), values, networks, _UNDIRECTED)

    def unsent_bundles(self) -> list[Bundle]:
        return [self._kept[0]] if self._kept else []

    @memory.watched()
    def receive(
        self, ids: np.ndarray, round: int, spans: np.ndarray, arriving: np.ndarray, mail: Messages
    ) -> tuple[np.ndarray, Messages]:
        setup, hostile, kept = self._setup, self._hostile(ids, round), self._kept
        passive = not (
            self._host.coalition and self._host.coalition.attack.overrides(Attack.observe)
        )
        able = np.where(hostile, passive, self._hears[ids]) & ~np.isin(ids, setup.logged[0])
        if able.any() and mail.bundles:
            quick, defended = ids[able], (self._defends[ids] & ~hostile)[able]
            everyone, own = self._gathered(quick, spans[quick, 2], mail)
            senders = spans[quick, 1] - spans[quick, 0]
            own = np.where(setup.training.own_gradient, own, -1)
            sent = bounds(mail.lengths[arriving])
            widths = np.minimum(sent[spans[quick, 1]] - sent[spans[quick, 0]], setup.items)
            for chain, group in (Chain(setup.defenses), defended), (Chain(()), ~defended):
                members = np.flatnonzero(group & ((senders > 0) | (own >= 0)))
                for some in (members[chunk] for chunk in self._chunks(widths[members])):
                    numbers = _inboxes(arriving, spans[quick[some], 0], senders[some])
                    inboxes = Inboxes.of(everyone, numbers, widths[some])
                    update = _defended(chain, inboxes, setup.items)
                    shares = up(1 / senders[some].clip(min=1).astype(np.float32))
                    parts = [(update, zeros(len(some)) + 1), (everyone.updates(own[some]), shares)]
                    self._step(quick[some], parts, round)
            ids = ids[~able]
        if kept and len(ids):
            mail = Messages(
                [self._bundle(kept[0].headers, kept[1]), *mail.bundles[1:]], mail.format
            )
        return ids, mail

    def _gathered(
        self, ids: np.ndarray, sent: np.ndarray, mail: Messages
    ) -> tuple[Packed, np.ndarray]:
        """All messages, and after them what these peers train on but have not sent.

        Also, which of those is each one's own gradient.
        """
        bundles, own, count = list(mail.bundles), sent.copy(), len(mail.headers)
        unsent = self._host.unsent
        if positions := np.flatnonzero(np.isin(ids, [*unsent])).tolist():
            outbox = Outbox(mail.format, lambda bundle: bundles.append(copy(bundle)))
            for position in positions:
                gradient: Gradient | None = unsent.pop(id := int(ids[position]))
                own[position], count = (count, count + 1) if gradient else (-1, count)
                if gradient and not outbox.add(id, gradient):
                    self._host.learners[id].diverged(user=False)
            outbox.flush()
        kept = [self._kept[1]] if self._kept else []
        others = [Packed.of(bundle, mail.format) for bundle in bundles[len(kept) :]]
        return Packed.joined([*kept, *others]), own

    def _chunks(self, widths: np.ndarray) -> Iterator[np.ndarray]:
        """Positions of peers that get about as many rows, as many as have room to step at once."""
        setup, order = self._setup, np.argsort(-widths, kind="stable")
        training, table = setup.training, setup.budget or setup.items
        copied = setup.budget or training.weight_decay or training.table_optimizer == "adam"
        copied = copied or setup.table_precision.bytes < 4
        while len(order):
            rows = widths[order[0]] + 6 * table * bool(copied)
            each = 4 * setup.items + (4 * setup.model.dim + 40) * rows
            count = max(int(STEP_BYTES // (each + 16 * setup.message_format.network)), 1)
            yield order[:count]
            order = order[count:]

    def _step(self, ids: np.ndarray, parts: list[tuple[Updates, torch.Tensor]], round: int) -> None:
        self._flags.append((ids, self._peers.step(self._peers.places(ids), parts, round), False))

    def finish(self, round: int) -> None:
        # While the GPU is at work, on the guess that the same peers will send again.
        if self._drawn and self._drawn[0] == round:
            self._draw(self._drawn[1], round + 1)
        self._report(round)
        self._kept = None

    def _report(self, round: int) -> None:
        """Waits for the steps that are under way, and reports who has diverged."""
        flags, self._flags = self._flags, []
        for ids, unsound, user in flags:
            for id in ids[down(unsound) > 0].tolist():
                self._host.learners[id].enter(round).diverged(user)

    def scores(self, ids: np.ndarray, seen: list[np.ndarray], round: int) -> Iterator[Any]:
        if not self._setup.model.piece:
            yield from super().scores(ids, seen, round)
            return
        with memory.watched():
            yield from self._passes.scores(
                self._peers.weights(self._peers.places(ids)), seen, round
            )


def _inboxes(arriving: np.ndarray, firsts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(receivers, senders): each one's part of `arriving`, and then -1."""
    columns = np.arange(max(counts.max(), 1))
    at = np.where(columns < counts[:, None], firsts[:, None] + columns, -1)
    return np.append(arriving, -1)[at]


def _defended(chain: Chain, inboxes: Inboxes, items: int) -> Updates:
    """`Chain.receive` for `blockwise` hooks, which drop no sender."""
    peer, inbox = cast(Any, SimpleNamespace(items=items)), cast(Any, inboxes)
    for _, defense in chain.filters:
        inbox = defense.filter(peer, inbox)
    for _, defense in chain.aggregators:
        return cast(Updates, defense.aggregate(peer, inbox))
    return inbox.mean()


def _without(own: Packed, malformed: np.ndarray) -> Packed:
    """As `Outbox` leaves a message that is not finite: with no rows, and a network of zeros."""
    kept = ~(mask := up(malformed))[own.owners]
    content = own.rows[kept], own.values[kept], own.networks.masked_fill(mask[:, None], 0)
    return Packed(own.items, own.lengths * ~malformed, *content)
