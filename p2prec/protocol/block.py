"""A quicker way through a round for ordinary peers: many in one kernel call, with the same bits.

It takes the default model on whole tables with plain steps, at each peer where no hook would run.
Everyone else goes one by one through `Learner`, which the tests hold this to.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from p2prec import kernels
from p2prec.messages.bundle import Messages, Outbox
from p2prec.precision import Precision
from p2prec.protocol.learner import Learner
from p2prec.protocol.parameters import Start
from p2prec.protocol.setup import Setup


class Block:
    @classmethod
    def of(cls, setup: Setup, start: Start, learners: dict[int, Learner]) -> Block | None:
        training, form = setup.training, setup.model.block_form
        plain = training.table_optimizer == "sgd" and not training.weight_decay
        usual = training.own_gradient and setup.transport.rows == "touched" and not setup.budget
        return cls(setup, start, learners, *form) if form and plain and usual else None

    def __init__(
        self,
        setup: Setup,
        start: Start,
        learners: dict[int, Learner],
        widths: np.ndarray,
        pointwise: bool,
    ) -> None:
        self._setup, self._like, self._widths, self._pointwise = (
            setup,
            start.stored,
            widths,
            pointwise,
        )
        # A peer with no item, or with all, has no pairs to train on.
        self.learners = {id: it for id, it in learners.items() if 0 < len(it.history) < setup.items}
        self._place = {id: place for place, id in enumerate(self.learners)}
        self._peers = np.array([*map(_row, self.learners.values())], np.int64).reshape(-1, 10)
        longest = int(self._peers[:, kernels.block_steps.LENGTH].max(initial=0))
        rows, zeros = (
            min(longest * (1 + setup.training.negatives), setup.items),
            Precision.float32.zeros,
        )
        work = kernels.ncf.workspace_for(widths, rows, len(start.network))
        vectors, self._sums = zeros(rows, setup.model.dim), zeros(*start.stored.shape)
        self._scratch = work, vectors, self._sums, zeros(len(start.network))

    def warm_up(self, ids: list[int]) -> None:
        training, rounds = self._setup.training, range(1 - self._setup.training.warmup, 1)
        sizes = training.table_step, training.network_step
        with self._stepping(ids, 0) as which:
            for id, place in zip(ids, which, strict=True):
                keys = np.array([self.learners[id].negatives_key(r) for r in rounds], np.int64)
                kernels.block_steps.warm_up(self._peers[place], keys, *self._pass(0), *sizes)

    def send(self, ids: list[int], round: int, outbox: Outbox) -> None:
        keys = np.array([self.learners[id].negatives_key(round) for id in ids], np.int64)
        with self._stepping(ids, round) as which:
            done = 0
            while done < len(ids):
                outbox.flush()
                rest = self._peers, which[done:], keys[done:], *self._pass(round), outbox.space()
                for length, *squares in kernels.block_steps.send(*rest).tolist():
                    learner, done = self.learners[ids[done]], done + 1
                    if not outbox.enter(learner.id, learner.examples, int(length), *squares):
                        learner.break_down(self._setup.model, "its message holds NaN or infinity.")

    def receive(
        self,
        ids: list[int],
        round: int,
        spans: np.ndarray,
        arriving: np.ndarray,
        everyone: Messages,
    ) -> None:
        """A peer's span is its part of `arriving`, which is not empty, and its own message."""
        training, schedule = self._setup.training, self._setup.schedule(round)
        messages = (
            everyone.rows_at,
            everyone.values_at,
            everyone.lengths,
            everyone.network_at,
            everyone.kind,
        )
        sizes = training.table_step * schedule, training.network_step * schedule
        with self._stepping(ids, round) as which:
            given = spans, arriving, messages, self._like, self._scratch[2:]
            kernels.block_steps.receive(self._peers, which, *given, *sizes)

    def _pass(self, round: int) -> tuple:
        training = self._setup.training
        size = training.user_step * self._setup.schedule(round)
        return self._like, (training.negatives, size, self._pointwise), self._widths, self._scratch

    @contextmanager
    def _stepping(self, ids: list[int], round: int) -> Iterator[np.ndarray]:
        """Lends the kernels these learners' counts of steps, and reports who has diverged."""
        blocks, learners = kernels.block_steps, [self.learners[id].enter(round) for id in ids]
        which = np.array([self._place[id] for id in ids], np.int64)
        sound, lent = blocks.USER_SOUND | blocks.SHARED_SOUND, slice(blocks.NETWORK_STEPS, None)
        if ids:
            self._peers[which, lent] = [
                (it.parameters.network.steps, it.user.steps, sound) for it in learners
            ]
        yield which
        for learner, counts in zip(learners, self._peers[which, lent].tolist(), strict=True):
            learner.parameters.network.steps, learner.user.steps, left = counts
            if left != sound:
                learner.diverged(user=not left & blocks.USER_SOUND)


def _row(learner: Learner) -> list[int]:
    """In the order of the columns in `kernels.block_steps`."""
    table, network, user = learner.parameters.table, learner.parameters.network, learner.user
    arrays = table.state(), network.values, network.moments, user.values, user.moments
    addresses = [array.ctypes.data for array in (*arrays, learner.history.numpy())]
    return [*addresses, len(learner.history), 0, 0, 0]
