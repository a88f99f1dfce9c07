"""The defenses in force, run by an adversary on a double of itself."""

from collections.abc import Mapping
from copy import copy, deepcopy

import numpy as np

from p2prec.interfaces import Gradient, Inbox, Rehearsal
from p2prec.messages.bundle import Bundle, Messages, Outbox
from p2prec.protocol.chain import Chain
from p2prec.protocol.learner import Learner
from p2prec.receipts import Receipts
from p2prec.store import Allocator


class Double(Rehearsal):
    def __init__(
        self, learner: Learner, own: Gradient | None, honest: Mapping[int, Gradient], kept: dict
    ) -> None:
        """`kept` holds what the defenses remember, in a form that a checkpoint takes."""
        self._learner, self._own, self._kept = learner, own, kept
        self._chain, self._packed = Chain(learner.setup.defenses), list[Bundle]()
        self._outbox = Outbox(learner.setup.message_format, self._collect)
        self._honest = self._pack(honest)

    def foresee(self, messages: Mapping[int, Gradient], rounds: int = 1) -> Gradient | None:
        double, inbox = self._seat(messages)
        update = self._receive(double, inbox)
        for _ in range(rounds - 1):
            if not (double.tables or any(double.memory.values())):
                break
            update = self._receive(double.enter(double.round + 1), inbox)
        return update

    def remember(self, messages: Mapping[int, Gradient]) -> None:
        double, inbox = self._seat(messages)
        self._receive(double, inbox)
        tables = {name: deepcopy(table.state()) for name, table in double.tables.items()}
        self._kept.update(memory=double.memory, tables=tables)

    def _seat(self, messages: Mapping[int, Gradient]) -> tuple[Learner, Inbox]:
        setup, double = self._learner.setup, copy(self._learner)
        double.memory, double.tables = deepcopy(self._kept.get("memory", {})), {}
        double.generators, double.receipts = {}, Receipts()
        double.allocator = Allocator(
            (setup.items, setup.model.dim), setup.table_precision, setup.budget
        )
        for name, state in self._kept.get("tables", {}).items():
            double.table(name).restore(state)
        everyone = Messages([*self._honest, *self._pack(messages)], setup.message_format)
        # Of two messages from one sender, the later counts.
        last = len(everyone.senders) - 1 - np.unique(everyone.senders[::-1], return_index=True)[1]
        inbox = Inbox.of(everyone, last[~everyone.headers["malformed"][last]])
        double.neighbors = inbox.senders.numpy()
        return double, inbox

    def _receive(self, double: Learner, inbox: Inbox) -> Gradient | None:
        return self._chain.receive(double, inbox, self._own, np.empty(len(inbox), np.bool_))[0]

    def _pack(self, messages: Mapping[int, Gradient]) -> list[Bundle]:
        self._packed = []
        for sender, message in messages.items():
            self._outbox.add(sender, message)
        self._outbox.flush()
        return self._packed

    def _collect(self, bundle: Bundle) -> None:
        self._packed.append(copy(bundle))
