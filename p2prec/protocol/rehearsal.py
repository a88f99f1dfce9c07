"""An adversary's dry run of the defenses, which are public, on messages of its choosing."""

from __future__ import annotations

import copy
from collections.abc import Sequence

from p2prec.messages.gradient import Gradient
from p2prec.messages.mailbag import inbox_of
from p2prec.protocol import receiving
from p2prec.protocol.learner import Learner
from p2prec.protocol.receipts import Verdicts
from p2prec.protocol.storage import Allowance, Storage


def rehearse(learner: Learner, messages: Sequence[Gradient]) -> Gradient | None:
    """The update of a benign peer with this learner's model and no memory, who lists them all."""
    setup, double = learner.setup, copy.copy(learner)
    double.memory, double.tables, double.fleeting = {}, {}, {}
    double.storage = Storage(setup.items, setup.model.dim, setup.precision, Allowance())
    inbox = inbox_of(messages, setup.items, setup.network.precision)
    double.neighbors = senders = inbox.senders.numpy()
    return receiving.defend(double, inbox, Verdicts.blank(senders, senders)).update
