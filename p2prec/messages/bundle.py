"""Many messages in a few flat arrays: the form in which gradients cross between actors."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from p2prec import kernels
from p2prec.messages.gradient import Gradient

# Small enough to stay in cache between being filled and being posted.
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


class Shape(NamedTuple):
    """The sizes that every message must fit."""

    items: int
    dim: int
    network: int
    precision: str = "float32"

    def empty(self, *size: int) -> np.ndarray:
        """Aligned room for values. numpy has no bfloat16, so int16 holds those bits."""
        dtype = torch.float32 if self.precision == "float32" else torch.int16
        return torch.empty(size, dtype=dtype).numpy()

    def rounded(self, gradient: Gradient) -> Gradient:
        """As it would arrive."""
        dtype = getattr(torch, self.precision)
        values, network = (part.to(dtype).float() for part in (gradient.values, gradient.network))
        return Gradient(gradient.rows, values, network)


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

    def copy(self) -> Bundle:
        values, network = (torch.tensor(part).numpy() for part in (self.values, self.network))
        rows, row_norms = self.rows.copy(), self.row_norms.copy()
        return Bundle(self.headers.copy(), rows, row_norms, values, network, self.directed.copy())


def well_formed(gradient: object, shape: Shape) -> Gradient | None:
    """The gradient with its rows in order and distinct, or None if it does not fit `shape`."""
    if not isinstance(gradient, Gradient):
        raise TypeError(f"A message must be a Gradient, not {type(gradient).__name__}.")
    rows = gradient.rows
    if (
        rows.dtype not in (torch.int64, torch.int32)
        or rows.ndim != 1
        or gradient.values.shape != (rows.shape[0], shape.dim)
        or gradient.network.shape not in ((0,), (shape.network,))
    ):
        return None
    order = kernels.tables.in_order(np.ascontiguousarray(rows.numpy(), np.int64), shape.items)
    # Repeated rows would add up to more than their norm says, and so slip past a clip.
    return None if order < 0 else gradient if order else gradient.merged()


class Outbox:
    """Packs messages, and hands each full bundle to `post`, which must copy what it keeps."""

    def __init__(self, shape: Shape, post: Callable[[Bundle], None]) -> None:
        self._shape, self._post = shape, post
        room = _BUNDLE_BYTES // shape.empty(0).itemsize
        capacity = max(room // shape.dim, 2 * shape.items)
        self._rows = np.empty(capacity, np.int32)
        self._norms = np.empty(capacity, np.float32)
        self._values = shape.empty(capacity, shape.dim)
        most = 1 + room // (shape.network + 64)
        self._network = shape.empty(most, shape.network)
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
    ) -> None:
        checked = well_formed(gradient, self._shape)
        length = 0 if checked is None else checked.rows.shape[0]
        if self._used + length > len(self._rows) or len(self._headers) == len(self._network):
            self.flush()
        index, first = len(self._headers), self._used
        squares = math.inf, math.inf
        if checked is not None:
            space = self._rows[first:], self._values[first:], self._norms[first:]
            squares = kernels.tables.pack(*checked.arrays(), *space, self._network[index])
        if math.isfinite(sum(squares)):
            norms = map(math.sqrt, squares)
            self._headers.append((sender, broadcast, False, first, length, examples, *norms))
            self._used += length
        else:
            self._network[index] = 0
            self._headers.append((sender, broadcast, True, first, 0, examples, 0, 0))
        self._directed += [(index, recipient) for recipient in recipients or ()]

    def flush(self) -> None:
        if self._headers:
            self._post(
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
