"""Whether a run has trained soundly. A broken one must never read as a good defense."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from p2prec.errors import RunError
from p2prec.interfaces import Method
from p2prec.receipts import Receipts


class Isolated(RunError):
    """The methods kept every benign message from every benign peer that runs them."""


@dataclass
class Soundness:
    """Masks are by peer, with the server last."""

    offered: np.ndarray
    """Who has been delivered a benign message."""

    heard: np.ndarray
    """Who has also used one."""

    listed: np.ndarray
    """Who has had a sender in its list."""

    poisoned: bool = False
    """Whether any adversary's message has arrived."""

    wrecked: set[int] = field(default_factory=set)
    """Who has broken down since then. A run without the attack must confirm that it is to blame."""

    def observe(self, receipts: Receipts, hostile: np.ndarray) -> None:
        """`hostile` is a mask of the peers whose messages may be poisoned."""
        links = receipts.links
        from_hostile = hostile[links.senders]
        self.poisoned |= bool((from_hostile & links.delivered).any())
        self.listed[receipts.listeners] = True
        benign = links.delivered & ~from_hostile & ~hostile[links.receivers]
        self.offered[links.receivers[benign]] = True
        self.heard[links.receivers[benign & ~links.dropped]] = True

    def judge(self, breakdowns: dict[int, str]) -> None:
        """`breakdowns` are those of the peers that are not attackers."""
        if breakdowns and not self.poisoned:
            raise RunError(breakdowns[min(breakdowns)])
        self.wrecked |= breakdowns.keys()

    def isolation(
        self, judged: np.ndarray, list_makers: Sequence[Method], defenses: Sequence[Method]
    ) -> tuple[str, str] | None:
        """Which methods let none of the `judged` parties learn from another, and how."""
        if list_makers and not self.listed[judged].any():
            culprits, reason = list_makers, "no benign peer ever had a sender in its list"
        elif self.offered[judged].any() and not self.heard[judged].any():
            culprits, reason = defenses, "every benign message was dropped"
        else:
            return None
        return " or ".join(type(method).__name__ for method in culprits), reason

    def notes(self, benign: np.ndarray, has_lists: bool) -> list[str]:
        """On those who never learned from another."""
        deaf, alone = (self.offered & ~self.heard).sum(), has_lists * (~self.listed[benign]).sum()
        remarks = {
            f"The defense dropped every benign message to {deaf:,} peers.": deaf,
            f"{alone:,} benign peers never had a sender in their lists.": alone,
        }
        return [text for text, count in remarks.items() if count]
