"""What the parties tell the experimenter about a round. It holds no gradient."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

NOBODY = -1
SUSPICION = "suspicion"
"""The name under which `peer.suspect` records."""


class Links(NamedTuple):
    """An entry for each message delivered, and for each assigned sender that a peer refuses."""

    receivers: np.ndarray
    senders: np.ndarray
    delivered: np.ndarray
    listed: np.ndarray
    """Whether the protocol gave the receiver this sender, who did not just push a message."""

    dropped: np.ndarray
    copies: np.ndarray
    """How many links from this sender the entry stands for."""

    @classmethod
    def of(cls, receivers: np.ndarray, senders: np.ndarray, *marks: np.ndarray | bool) -> Links:
        """Single links. `marks` are delivered, listed and dropped, each for all or for each."""
        delivered, listed, dropped = (np.full(len(senders), mark) for mark in marks)
        ends = receivers.astype(np.int32), senders.astype(np.int32)
        return cls(*ends, delivered, listed, dropped, np.ones(len(senders), np.int32))

    def where(self, mask: np.ndarray) -> Links:
        return Links(*(column[mask] for column in self))

    def condensed(self, watched: np.ndarray, groups: np.ndarray) -> Links:
        """With as few entries as keep what the evaluator needs, so that they do not pile up.

        Links from or to `watched` peers stay single, and so does one of each kind for each
        receiver. Of the rest, one entry stands for all of a kind from one sender to receivers
        on one side of `groups`. Both masks are by peer.
        """
        marks = self.delivered, self.listed, self.dropped, groups[self.receivers]
        kind = np.packbits(np.column_stack(marks), axis=1, bitorder="little")[:, 0]
        plain = np.flatnonzero(~(watched[self.receivers] | watched[self.senders]))
        one = np.full(16 * len(watched), -1)
        one[16 * self.receivers[plain] + kind[plain]] = plain
        merged = np.zeros(len(self.senders), np.bool_)
        merged[plain], merged[one[one >= 0]] = True, False
        keys = (16 * self.senders + kind)[merged]
        one[:], copies = -1, self.copies * ~merged
        one[keys] = np.flatnonzero(merged)
        copies[one[one >= 0]] = np.bincount(keys, minlength=len(one))[one >= 0]
        return self._replace(copies=copies).where(copies > 0)


class Records(NamedTuple):
    """Values that one method has recorded under one name, oldest first for each peer."""

    peers: np.ndarray
    """Where it ran, or NOBODY."""

    senders: np.ndarray
    """Whom the value is about, or NOBODY."""

    values: np.ndarray


@dataclass
class Receipts:
    counts: Counter[str] = field(default_factory=Counter)
    breakdowns: dict[int, str] = field(default_factory=dict)
    """By peer: what has become unsound there, and when."""

    listeners: list[int] = field(default_factory=list)
    """The peers that had a sender in their lists."""

    _links: list[Links] = field(default_factory=list)
    _records: dict[tuple[str, str], list[Records]] = field(default_factory=dict)

    def add_links(self, links: Links) -> None:
        self._links.append(links)

    def record(
        self, method: str, name: str, peer: int, values: np.ndarray, senders: np.ndarray | None
    ) -> None:
        about = np.full(len(values), NOBODY) if senders is None else senders
        entry = Records(np.full(len(values), peer, np.int32), about, values)
        self._records.setdefault((method, name), []).append(entry)

    @property
    def has_suspicions(self) -> bool:
        return any(name == SUSPICION for _, name in self._records)

    @property
    def links(self) -> Links:
        return Links(*map(np.concatenate, zip(*self._links, strict=True)))

    @property
    def records(self) -> dict[tuple[str, str], Records]:
        """By method and name."""
        return {
            key: Records(*map(np.concatenate, zip(*parts, strict=True)))
            for key, parts in sorted(self._records.items())
        }

    def take(self) -> Receipts:
        """All that it holds, in a few arrays that travel quickly. It is empty afterwards."""
        records = {key: [joined] for key, joined in self.records.items()}
        taken = Receipts(self.counts, self.breakdowns, self.listeners, self._links, records)
        self.counts, self.breakdowns, self._links, self._records = Counter(), {}, [], {}
        self.listeners = []
        return taken

    @classmethod
    def joined(cls, parts: Iterable[Receipts]) -> Receipts:
        whole = cls()
        for part in parts:
            whole.counts.update(part.counts)
            whole.breakdowns |= part.breakdowns
            whole.listeners += part.listeners
            whole._links += part._links
            for key, records in part._records.items():
                whole._records.setdefault(key, []).extend(records)
        return whole
