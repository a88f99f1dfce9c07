"""Whether a run has trained soundly. A broken one must never read as a good defense."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from p2prec.errors import RunError
from p2prec.interfaces import Method
from p2prec.receipts import Receipts


class Isolated(RunError):
    """The methods kept every benign message from every benign peer."""


@dataclass
class Soundness:
    """Masks are by peer, with the server last."""

    offered: np.ndarray
    """Who has been delivered a benign message."""

    heard: np.ndarray
    """Who has also used one."""

    anyone_listed: bool = False
    poisoned: bool = False
    """Whether any adversary's message has arrived."""

    wrecked: set[int] = field(default_factory=set)
    """Who has broken down since then. A run without the attack must confirm that it is to blame."""

    def observe(self, receipts: Receipts, hostile: np.ndarray) -> None:
        """`hostile` is a mask of the peers that are attacking."""
        links = receipts.links
        from_hostile = hostile[links.senders]
        self.poisoned |= bool((from_hostile & links.delivered).any())
        self.anyone_listed |= receipts.anyone_listed
        benign = links.delivered & ~from_hostile & ~hostile[links.receivers]
        self.offered[links.receivers[benign]] = True
        self.heard[links.receivers[benign & ~links.dropped]] = True

    def judge(self, breakdowns: dict[int, str]) -> None:
        """`breakdowns` are those of the peers that are not attackers."""
        if breakdowns and not self.poisoned:
            raise RunError(breakdowns[min(breakdowns)])
        self.wrecked |= breakdowns.keys()

    def conclude(
        self, where: str, rounds: int, list_makers: Sequence[Method], defenses: Sequence[Method]
    ) -> list[str]:
        """Fail if the methods let nobody learn from another. If they let some, note the rest."""
        if list_makers and not self.anyone_listed:
            culprits, reason = list_makers, "no benign peer ever had a sender in its list"
        elif self.offered.any() and not self.heard.any():
            culprits, reason = defenses, "every benign message was dropped"
        else:
            deaf = int((self.offered & ~self.heard).sum())
            return [f"The defense dropped every benign message to {deaf:,} peers."] if deaf else []
        names = " or ".join(type(method).__name__ for method in culprits)
        raise Isolated(
            f"{names} failed at {where}, as at all others, in rounds 1 to {rounds}: {reason}. "
            "To train alone on purpose, set network.loss=1."
        )
