"""The messages that chosen peers got. They lie in the peer's memory, so checkpoints hold them."""

import numpy as np

from p2prec.interfaces import Inbox
from p2prec.protocol.learner import Learner

SLOT = "inbox log"


def log_inbox(learner: Learner, inbox: Inbox, dropped: np.ndarray) -> None:
    """`dropped` is a mask of the senders that its defenses left out."""
    peers, rounds = learner.setup.logged
    if learner.id in peers and (not rounds or learner.round in rounds):
        entries = zip(inbox.senders.tolist(), dropped.tolist(), inbox, strict=True)
        learner.memory.setdefault(SLOT, {})[learner.round] = list(entries)
