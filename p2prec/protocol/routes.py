"""Which node needs which messages."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from p2prec.messages.bundle import Bundle


class Posted(NamedTuple):
    parcels: dict[int, list[Any]]
    """By the node that they are for."""

    exported: int
    """Bytes in the parcels for other nodes."""


@dataclass(frozen=True)
class Routes:
    here: int = 0
    """The sender's node."""

    node_of: np.ndarray | None = None
    """Each receiver's node. None if all receivers are here."""

    wanted: dict[int, np.ndarray] = field(default_factory=dict)
    """For each node with receivers, a mask of the senders that one of them lists."""

    listeners: dict[int, list[int]] = field(default_factory=dict)
    """For each adversary in the actor, who lists it."""

    def split(self, bundle: Bundle) -> Iterator[tuple[int, Bundle]]:
        """For each node, the part of `bundle` that it needs, each message once."""
        if self.node_of is None:
            yield self.here, bundle
            return
        for node, wanted in self.wanted.items():
            if node == self.here:
                yield node, bundle
                continue
            needed = wanted[bundle.headers["sender"]] & bundle.headers["broadcast"]
            messages, recipients = bundle.directed.T
            needed[messages[self.node_of[recipients] == node]] = True
            if needed.any():
                yield node, bundle.select(np.flatnonzero(needed))
