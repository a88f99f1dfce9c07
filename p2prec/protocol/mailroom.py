"""Which message reaches which receiver, and when: the emulated network."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from p2prec.messages.bundle import HEADER, Bundle
from p2prec.messages.mailbag import Mailbag
from p2prec.protocol.setup import Setup
from p2prec.streams import uniforms


class Delivery(NamedTuple):
    """This round's messages, sorted by receiver and then sender, one from each sender."""

    bag: Mailbag
    receivers: np.ndarray
    messages: np.ndarray
    broadcast_of: np.ndarray
    """By sender id: the message that it sent to all in this round, or -1."""

    counts: dict[str, int]


class _Held(NamedTuple):
    bundle: Bundle
    waiting: np.ndarray
    """(deliveries, 3): the round it is due, the receiver, and the message in `bundle`."""


class Mailroom:
    """Serves the receivers in one actor, and holds the messages that are still on their way."""

    def __init__(self, setup: Setup, receivers: np.ndarray) -> None:
        self._setup, self._receivers = setup, receivers
        self._held: list[_Held] = []  # newest first

    def deliver(
        self, round: int, bundles: list[Bundle], listed: np.ndarray, online: np.ndarray
    ) -> Delivery:
        """`listed` is (edges, 2) of (receiver, sender); `online` has the receivers present."""
        setup, network = self._setup, self._setup.network
        bag = Mailbag([*bundles, *(held.bundle for held in self._held)], setup.shape)
        fresh = bag.starts[len(bundles)]
        broadcast_of = np.full(setup.users, -1)
        broadcasts = np.flatnonzero(bag.headers["broadcast"][:fresh])
        broadcast_of[bag.senders[broadcasts]] = broadcasts

        def edge(pairs: np.ndarray) -> np.ndarray:
            return pairs[:, 0] * setup.users + bag.senders[pairs[:, 1]]

        def one_per_edge(pairs: np.ndarray) -> np.ndarray:
            return pairs[np.unique(edge(pairs), return_index=True)[1]]

        # From here on, each row is (receiver, message).
        pulled = np.column_stack([listed[:, 0], broadcast_of[listed[:, 1]]])
        pushed = bag.directed()[:, ::-1]
        pushed = pushed[(pushed[:, 1] < fresh) & np.isin(pushed[:, 0], self._receivers)]
        pushed = pushed[pushed[:, 0] != bag.senders[pushed[:, 1]]]
        if not setup.accept_unlisted:
            pushed = pushed[np.isin(edge(pushed), listed[:, 0] * setup.users + listed[:, 1])]
        pairs = one_per_edge(np.concatenate([pulled[pulled[:, 1] >= 0], pushed]))
        counts = {"sent": len(pairs), "bytes": int(bag.sizes()[pairs[:, 1]].sum())}

        if network.loss:
            pairs = pairs[uniforms(setup.seed, "loss", round, edge(pairs)) >= network.loss]
        if network.delay:
            waits = uniforms(setup.seed, "delay", round, edge(pairs)) * (network.delay + 1)
            # The newest message from a sender comes first, and replaces any older one.
            pairs = one_per_edge(self._exchange(round, bag, pairs, round + waits.astype(np.int64)))
        pairs = pairs[np.isin(pairs[:, 0], online)]
        malformed = bag.headers["malformed"][pairs[:, 1]]
        receivers, messages = pairs[~malformed].T.copy()
        counts |= {"delivered": len(messages), "malformed": int(malformed.sum())}
        return Delivery(bag, receivers, messages, broadcast_of, counts)

    def _exchange(self, round: int, bag: Mailbag, pairs: np.ndarray, due: np.ndarray) -> np.ndarray:
        """Hold back the late ones among `pairs`; return the rest and those whose time has come."""
        fresh = len(bag.bundles) - len(self._held)
        arriving, still_held = [pairs[due == round]], []
        late = np.column_stack([due, pairs])[due > round]
        for which in np.unique(bag.bundle_of[late[:, 2]]):
            waiting = late[bag.bundle_of[late[:, 2]] == which]
            needed, waiting[:, 2] = np.unique(waiting[:, 2], return_inverse=True)
            still_held.append(_Held(bag.bundles[which].select(needed - bag.starts[which]), waiting))
        for start, (bundle, waiting) in zip(bag.starts[fresh:], self._held, strict=False):
            now = waiting[:, 0] == round
            arriving.append(waiting[now, 1:] + np.array([0, start]))
            if not now.all():
                still_held.append(_Held(bundle, waiting[~now]))
        self._held = still_held
        return np.concatenate(arriving)

    def states(self) -> list[list[np.ndarray]]:
        return [[waiting, b.headers.view(np.uint8), *b[1:]] for b, waiting in self._held]

    def restore(self, state: list[np.ndarray]) -> None:
        """Takes what `states` gave, one entry at a time and in order."""
        waiting, headers, *content = state
        self._held.append(_Held(Bundle(headers.view(HEADER), *content), waiting))
