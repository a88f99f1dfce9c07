"""The emulated network: which message goes to which node, and whether and when it arrives."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from p2prec.messages.bundle import HEADER, Bundle, Messages
from p2prec.protocol.setup import Setup
from p2prec.receipts import Links
from p2prec.streams import uniforms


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


class _Delayed(NamedTuple):
    bundle: Bundle
    waiting: np.ndarray
    """(deliveries, 3): the round it is due, the receiver, and the message in `bundle`."""


class Transport:
    """Serves the receivers in one actor, and holds the messages that are still on their way."""

    def __init__(self, setup: Setup, receivers: np.ndarray) -> None:
        self._setup, self._receivers = setup, receivers
        self._delayed: list[_Delayed] = []  # newest first

    def deliver(
        self,
        round: int,
        bundles: list[Bundle],
        listed: np.ndarray,
        accept_unlisted: bool,
        counts: Counter[str],
    ) -> tuple[Messages, np.ndarray, Links]:
        """All messages at hand, the numbers of those that arrive, and the links that they take.

        `listed` is (edges, 2) of (receiver, sender). The links are sorted by receiver and then
        sender, with one message on each.
        """
        setup, faults = self._setup, self._setup.transport
        messages = Messages(
            [*bundles, *(each.bundle for each in self._delayed)], setup.message_format
        )
        fresh, listed_edges = messages.starts[len(bundles)], listed @ [setup.peers, 1]

        # From here on, each row of `pairs` is (receiver, message).
        def edge(pairs: np.ndarray) -> np.ndarray:
            return pairs[:, 0] * setup.peers + messages.senders[pairs[:, 1]]

        def one_per_edge(pairs: np.ndarray) -> np.ndarray:
            return pairs[np.unique(edge(pairs), return_index=True)[1]]

        def draws(purpose: str, pairs: np.ndarray) -> np.ndarray:
            ends = setup.stream_ids[pairs[:, 0]], setup.stream_ids[messages.senders[pairs[:, 1]]]
            return uniforms(setup.seed, purpose, round, setup.pair(*ends))

        broadcast_of = messages.broadcast_of(setup.peers, fresh)
        pulled = np.column_stack([listed[:, 0], broadcast_of[listed[:, 1]]])
        pushed = messages.directed()[:, ::-1]
        pushed = pushed[(pushed[:, 1] < fresh) & np.isin(pushed[:, 0], self._receivers)]
        pushed = pushed[pushed[:, 0] != messages.senders[pushed[:, 1]]]
        if not accept_unlisted:
            pushed = pushed[np.isin(edge(pushed), listed_edges)]
        pairs = one_per_edge(np.concatenate([pulled[pulled[:, 1] >= 0], pushed]))
        counts.update(sent=len(pairs), bytes=int(messages.sizes()[pairs[:, 1]].sum()))

        if faults.loss:
            pairs = pairs[draws("loss", pairs) >= faults.loss]
        if faults.delay:
            waits = draws("delay", pairs) * (faults.delay + 1)
            # The newest message from a sender comes first, and replaces any older one.
            pairs = one_per_edge(self._hold_back(round, messages, pairs, round + waits.astype(int)))
        pairs = pairs[setup.online(pairs[:, 0], round) | (pairs[:, 0] == setup.peers)]
        malformed = messages.headers["malformed"][pairs[:, 1]]
        pairs = pairs[~malformed]
        counts.update(delivered=len(pairs), malformed=int(malformed.sum()))

        in_list = np.isin(edge(pairs), listed_edges) if len(pushed) or faults.delay else True
        links = Links.of(pairs[:, 0], messages.senders[pairs[:, 1]], True, in_list, False)
        return messages, pairs[:, 1].copy(), links

    def _hold_back(
        self, round: int, messages: Messages, pairs: np.ndarray, due: np.ndarray
    ) -> np.ndarray:
        """Hold back the late ones among `pairs`; return the rest and those whose time has come."""
        fresh = len(messages.bundles) - len(self._delayed)
        arriving, still_delayed = [pairs[due == round]], []
        late = np.column_stack([due, pairs])[due > round]
        for which in np.unique(messages.bundle_of[late[:, 2]]):
            waiting = late[messages.bundle_of[late[:, 2]] == which]
            needed, waiting[:, 2] = np.unique(waiting[:, 2], return_inverse=True)
            still_delayed.append(
                _Delayed(messages.bundles[which].select(needed - messages.starts[which]), waiting)
            )
        for start, (bundle, waiting) in zip(messages.starts[fresh:], self._delayed, strict=False):
            now = waiting[:, 0] == round
            arriving.append(waiting[now, 1:] + np.array([0, start]))
            if not now.all():
                still_delayed.append(_Delayed(bundle, waiting[~now]))
        self._delayed = still_delayed
        return np.concatenate(arriving)

    def states(self) -> list[list[np.ndarray]]:
        return [[waiting, b.headers.view(np.uint8), *b[1:]] for b, waiting in self._delayed]

    def restore(self, state: list[np.ndarray]) -> None:
        """Takes what `states` gave, one entry at a time and in order."""
        waiting, headers, *content = state
        self._delayed.append(_Delayed(Bundle(headers.view(HEADER), *content), waiting))
