"""Many messages in a few flat arrays: the form in which gradients cross between actors."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from p2prec import kernels
from p2prec.late import torch
from p2prec.messages.gradient import Gradient
from p2prec.precision import Precision

# Small enough to stay in cache between being filled and being sent.
_BUNDLE_BYTES = 8 << 20

HEADER = np.dtype(
    [
        ("sender", np.int64),
        ("broadcast", np.bool_),  # for everyone who lists the sender
        ("malformed", np.bool_),  # its content was left out; receivers drop and count it
        ("first", np.int64),
        ("length", np.int64),
        ("examples", np.float32),
        ("norm", np.float32),
        ("network_norm", np.float32),
    ],
    align=True,
)


class MessageFormat(NamedTuple):
    """The sizes that every message must fit."""

    items: int
    dim: int
    network: int
    precision: Precision = Precision.float32

    def rounded(self, gradient: Gradient) -> Gradient:
        """As it would arrive."""
        parts = (self.precision.encode(part) for part in gradient.arrays()[1:])
        return Gradient(gradient.rows, *map(self.precision.decode, parts))


class Bundle(NamedTuple):
    headers: np.ndarray
    rows: np.ndarray
    row_norms: np.ndarray
    values: np.ndarray
    network: np.ndarray
    directed: np.ndarray
    """(pairs, 2): a message's index here, and a recipient named by its sender."""

    def select(self, messages: np.ndarray) -> Bundle:
        """A copy that holds the given messages, which must be in rising order."""
        headers = self.headers[messages]
        starts = np.cumsum(headers["length"]) - headers["length"]
        rows = np.repeat(headers["first"] - starts, headers["length"])
        rows += np.arange(len(rows))
        headers["first"] = starts
        directed = self.directed[np.isin(self.directed[:, 0], messages)]
        directed[:, 0] = np.searchsorted(messages, directed[:, 0])
        content = self.rows[rows], self.row_norms[rows], self.values[rows], self.network[messages]
        return Bundle(headers, *content, directed)

    def __copy__(self) -> Bundle:
        """One that outlasts the outbox's next use of this memory."""
        values, network = (Precision(a.dtype).copied(a) for a in (self.values, self.network))
        rows, row_norms = self.rows.copy(), self.row_norms.copy()
        return Bundle(self.headers.copy(), rows, row_norms, values, network, self.directed.copy())


def well_formed(gradient: object, format: MessageFormat) -> Gradient | None:
    """The gradient with its rows in order and distinct, or None if it does not fit `format`."""
    if not isinstance(gradient, Gradient):
        raise TypeError(f"A message must be a Gradient, not {type(gradient).__name__}.")
    rows = gradient.rows
    if (
        rows.dtype not in (torch.int64, torch.int32)
        or rows.ndim != 1
        or gradient.values.shape != (rows.shape[0], format.dim)
        or gradient.network.shape not in ((0,), (format.network,))
    ):
        return None
    order = kernels.tables.in_order(np.ascontiguousarray(rows.numpy(), np.int64), format.items)
    # Repeated rows would add up to more than their norm says, and so slip past a clip.
    return None if order < 0 else gradient if order else gradient.merged()


class Outbox:
    """Packs messages, and hands each full bundle to `send`, which must copy what it keeps."""

    def __init__(self, format: MessageFormat, send: Callable[[Bundle], None]) -> None:
        self._format, self._send = format, send
        room = _BUNDLE_BYTES // format.precision.bytes
        capacity = max(room // format.dim, 2 * format.items)
        self._rows = np.empty(capacity, np.int32)
        self._norms = np.empty(capacity, np.float32)
        self._values = format.precision.zeros(capacity, format.dim)
        most = 1 + room // (format.network + 64)
        self._network = format.precision.zeros(most, format.network)
        self._headers: list[tuple] = []
        self._directed: list[tuple[int, int]] = []
        self._used = 0

    def add(
        self,
        sender: int,
        gradient: Gradient,
        examples: float = 1.0,
        recipients: list[int] | None = None,
        broadcast: bool = True,
    ) -> bool:
        """Returns whether it was well formed. If not, only its header is sent."""
        checked = well_formed(gradient, self._format)
        length = 0 if checked is None else checked.rows.shape[0]
        if self._used + length > len(self._rows) or len(self._headers) == len(self._network):
            self.flush()
        squares = math.inf, math.inf
        if checked is not None:
            *space, networks = self.space()
            squares = kernels.tables.pack(*checked.arrays(), *space, networks[0])
        self._directed += [(len(self._headers), recipient) for recipient in recipients or ()]
        return self.enter(sender, examples, length, *squares, broadcast)

    def space(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """What is free for rows, their values and norms, and networks."""
        first, index = self._used, len(self._headers)
        return self._rows[first:], self._values[first:], self._norms[first:], self._network[index:]

    def enter(
        self,
        sender: int,
        examples: float,
        length: int,
        squares: float,
        network_squares: float,
        broadcast: bool = True,
    ) -> bool:
        """Take in a message that has been packed at the start of `space`, if it is finite."""
        if finite := math.isfinite(squares + network_squares):
            norms = math.sqrt(squares), math.sqrt(network_squares)
            self._headers.append((sender, broadcast, False, self._used, length, examples, *norms))
            self._used += length
        else:
            self._network[len(self._headers)] = 0
            self._headers.append((sender, broadcast, True, self._used, 0, examples, 0, 0))
        return finite

    def flush(self) -> None:
        if self._headers:
            self._send(
                Bundle(
                    np.array(self._headers, HEADER),
                    self._rows[: self._used],
                    self._norms[: self._used],
                    self._values[: self._used],
                    self._network[: len(self._headers)],
                    np.array(self._directed, np.int64).reshape(-1, 2),
                )
            )
        self._headers, self._directed, self._used = [], [], 0


class Messages:
    """All that an actor can read in a round, numbered end to end. It keeps their memory alive."""

    def __init__(self, bundles: Sequence[Bundle], format: MessageFormat) -> None:
        self.bundles, self.format, self.kind = bundles, format, format.precision.zeros(0)
        counts = [len(bundle.headers) for bundle in bundles]
        self.starts = np.cumsum([0, *counts])
        self.bundle_of = np.repeat(np.arange(len(bundles)), counts)
        self.headers = np.concatenate([np.zeros(0, HEADER), *(b.headers for b in bundles)])
        self.senders, self.lengths, self.norms, self.network_norms = (
            self.headers[name].copy() for name in ("sender", "length", "norm", "network_norm")
        )

        def addresses(array: str) -> np.ndarray:
            starts = [getattr(bundle, array).ctypes.data for bundle in bundles]
            return np.array(starts, np.int64)[self.bundle_of]

        first = self._firsts = self.headers["first"]
        within = np.arange(len(first)) - self.starts[self.bundle_of]
        self.rows_at = addresses("rows") + 4 * first
        self.row_norms_at = addresses("row_norms") + 4 * first
        self.values_at = addresses("values") + self.kind.itemsize * format.dim * first
        self.network_at = addresses("network") + self.kind.itemsize * format.network * within
        self._kth: dict[int, np.ndarray] = {}
        # Torch warns once in a process that it cannot protect read-only memory. Use that up.
        with warnings.catch_warnings(action="ignore"):
            torch.from_numpy(np.frombuffer(b"\0", np.uint8))

    def broadcast_of(self, peers: int, among: int) -> np.ndarray:
        """By sender: which of the first `among` messages it sent to all who list it, or -1."""
        numbers, broadcasts = np.full(peers, -1), np.flatnonzero(self.headers["broadcast"][:among])
        numbers[self.senders[broadcasts]] = broadcasts
        return numbers

    def sizes(self) -> np.ndarray:
        """Each message's bytes on a wire: an index and `dim` values a row, and the network."""
        values = self.lengths * self.format.dim + self.format.network
        return 4 * self.lengths + self.kind.itemsize * values

    def kth_row_norms(self, k: int) -> np.ndarray:
        """Each message's k-th largest row norm, found once for all who receive it."""
        if k not in self._kth:
            norms = np.concatenate([np.zeros(0, np.float32), *(b.row_norms for b in self.bundles)])
            self._kth[k] = kernels.tables.kth_largest(norms, self.lengths, k)
        return self._kth[k]

    def directed(self) -> np.ndarray:
        """(pairs, 2): a message, and a recipient that its sender named."""
        pairs = [
            bundle.directed + np.array([start, 0])
            for bundle, start in zip(self.bundles, self.starts, strict=False)
        ]
        return np.concatenate([np.zeros((0, 2), np.int64), *pairs])

    def view(self, message: int) -> Gradient:
        """One message, which may still lie in shared memory: never write to it."""
        which = self.bundle_of[message]
        bundle, first = self.bundles[which], self._firsts[message]
        span = slice(first, first + self.lengths[message])
        network = bundle.network[message - self.starts[which]]
        rows = torch.from_numpy(bundle.rows[span].astype(np.int64))
        decode = self.format.precision.decode
        return Gradient(rows, decode(bundle.values[span]), decode(network))
