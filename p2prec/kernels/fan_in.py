"""The hot loop: adding up many sparse gradients where they lie, without copying them."""

from typing import Any, NamedTuple

import numpy as np
import torch

from p2prec.kernels.distinct import distinct
from p2prec.kernels.rows import add_scaled, dot
from p2prec.kernels.simd import (
    LANES,
    at,
    fma,
    inline,
    kernel,
    load,
    pointer,
    prefetch,
    splat,
    store,
)

# Values between the row being added and the row being fetched.
_AHEAD = 4096

# Dense vectors that are added in one pass over the sum.
_TOGETHER = 4

_NONE = np.zeros(0, np.int64)


class Batch(NamedTuple):
    """Messages by address, one entry each. The caller keeps their memory alive."""

    rows_at: np.ndarray
    values_at: np.ndarray
    lengths: np.ndarray
    scales: np.ndarray
    row_scales: np.ndarray
    """One factor for every row of every message, end to end; or empty, for all ones."""

    kind: np.ndarray
    """An empty array of the type that the values are stored in."""


def renumbered(
    batch: Batch, items: int | None, also: np.ndarray = _NONE
) -> tuple[np.ndarray, np.ndarray, Batch]:
    """The items in the batch and in `also`, rising, so that work need not follow the catalogue.

    Then come `also` and the batch as places among those. The batch points into the memory of
    the former: keep that alive. If the batch has many rows for a catalogue of `items`, it is
    quicker to take them all.
    """
    if items is not None and crowded(batch.lengths, items):
        return np.arange(items), also, batch
    rows, places, rows_at = distinct_rows(batch.rows_at, batch.lengths, also)
    return rows, places[len(places) - len(also) :], batch._replace(rows_at=rows_at)


def sum_rows(batch: Batch, items: int | None, dim: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Rows and values of the scaled sum, added in the order given."""
    rows, _places, batch = renumbered(batch, items)
    values = torch.empty(len(rows), dim)
    accumulate(values.numpy(), *batch)
    return torch.from_numpy(rows), values


@kernel
def crowded(lengths: np.ndarray, items: int) -> bool:
    return lengths.sum() > 2 * items


@kernel
def distinct_rows(
    rows_at: np.ndarray, lengths: np.ndarray, also: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The items, all rows as places among them, and each message's address in those."""
    rows, first = np.empty(lengths.sum() + len(also), np.int64), 0
    for message in range(len(lengths)):
        source, target = pointer(rows_at[message], np.int32), at(rows, first)
        for i in range(lengths[message]):
            target[i] = source[i]
        first += lengths[message]
    for i in range(len(also)):
        rows[first + i] = also[i]
    items, places = distinct(rows)
    return items, places, np.int64(places.ctypes.data) + 4 * (lengths.cumsum() - lengths)


@kernel
def accumulate(
    out: np.ndarray,
    rows_at: np.ndarray,
    values_at: np.ndarray,
    lengths: np.ndarray,
    scales: np.ndarray,
    row_scales: np.ndarray,
    kind: np.ndarray,
) -> None:
    out.reshape(-1)[:] = 0
    dim, first = out.shape[1], 0
    for message in range(len(lengths)):
        after = min(message + 1, len(lengths) - 1)
        for line in range(0, lengths[after], 16):
            prefetch(pointer(rows_at[after], np.int32), line)
        here = pointer(rows_at[message], np.int32), pointer(values_at[message], kind.dtype)
        source = *here, lengths[message], pointer(values_at[after], kind.dtype), kind.itemsize
        factors = scales[message], at(row_scales, first), len(row_scales) > 0
        # A literal width lets the compiler unroll the usual case.
        if dim == 32:
            _add_message(at(out, 0), *source, *factors, 32)
        else:
            _add_message(at(out, 0), *source, *factors, dim)
        first += lengths[message]


@inline
def _add_message(
    out: Any,
    rows: Any,
    values: Any,
    length: int,
    following: Any,
    itemsize: int,
    scale: float,
    row_scales: Any,
    scaled: bool,
    dim: int,
) -> None:
    size = length * dim
    # A short message has the next one fetched from its start.
    distance = min(_AHEAD, size)
    for i in range(length):
        # Near the end of this message, fetch the start of the next.
        ahead = i * dim + distance
        upcoming = at(values, ahead) if ahead < size else at(following, ahead - size)
        prefetch(upcoming, 0)
        if dim * itemsize > 64:
            prefetch(upcoming, 64 // itemsize)
        factor = scale * row_scales[i] if scaled else scale
        add_scaled(at(out, rows[i] * dim), at(values, i * dim), factor, dim)


@kernel
def dot_each(
    table: np.ndarray,
    slots: np.ndarray,
    rows_at: np.ndarray,
    values_at: np.ndarray,
    lengths: np.ndarray,
    scales: np.ndarray,
    row_scales: np.ndarray,
    kind: np.ndarray,
) -> np.ndarray:
    """Each scaled message's inner product with table[slots[item]], where that slot is not -1."""
    result = np.zeros(len(lengths), np.float32)
    dim, first = table.shape[1], 0
    for message in range(len(lengths)):
        rows = pointer(rows_at[message], np.int32)
        values = pointer(values_at[message], kind.dtype)
        running = 0.0
        # Few rows meet, so they are listed first, without a branch.
        met, count = np.empty(lengths[message] + 1, np.int32), 0
        for i in range(lengths[message]):
            met[count] = i
            count += slots[rows[i]] >= 0
        for i in met[:count]:
            product = dot(at(table, slots[rows[i]] * dim), at(values, i * dim), dim)
            running += product * row_scales[first + i] if len(row_scales) else product
        result[message] = running * scales[message]
        first += lengths[message]
    return result


@kernel
def pick(
    out: np.ndarray,
    slots: np.ndarray,
    rows_at: np.ndarray,
    values_at: np.ndarray,
    lengths: np.ndarray,
    scales: np.ndarray,
    row_scales: np.ndarray,
    kind: np.ndarray,
) -> None:
    """out[message, slots[item]] = that message's scaled row, for the items whose slot is not -1."""
    (width, dim), first = out.shape[1:], 0
    for message in range(len(lengths)):
        out[message].reshape(-1)[:] = 0
        rows = pointer(rows_at[message], np.int32)
        values = pointer(values_at[message], kind.dtype)
        for i in range(lengths[message]):
            prefetch(values, i * dim + _AHEAD)
            if slots[rows[i]] >= 0:
                target = at(out, (message * width + slots[rows[i]]) * dim)
                factor = scales[message] * (row_scales[first + i] if len(row_scales) else 1)
                add_scaled(target, at(values, i * dim), factor, dim)
        first += lengths[message]


@kernel
def sum_vectors(
    out: np.ndarray, vectors_at: np.ndarray, scales: np.ndarray, kind: np.ndarray
) -> None:
    """The scaled sum of dense vectors given by address."""
    out[:] = 0
    size, last = len(out), len(scales) - 1
    whole, grouped = size - size % LANES, len(scales) - len(scales) % _TOGETHER
    for first in range(0, grouped, _TOGETHER):
        for i in range(0, whole, LANES):
            running = load(out, i)
            for k in range(_TOGETHER):
                prefetch(pointer(vectors_at[min(first + k + _TOGETHER, last)], kind.dtype), i)
                vector = pointer(vectors_at[first + k], kind.dtype)
                running = fma(splat(scales[first + k]), load(vector, i), running)
            store(out, i, running)
    for message in range(len(scales)):
        done = whole if message < grouped else 0
        rest = at(pointer(vectors_at[message], kind.dtype), done)
        add_scaled(at(out, done), rest, scales[message], size - done)


@kernel
def concatenate(out: np.ndarray, parts_at: np.ndarray, lengths: np.ndarray) -> None:
    """Copy arrays of four-byte numbers, given by address, end to end."""
    target = at(out.view(np.int32), 0)
    for part in range(len(lengths)):
        source = pointer(parts_at[part], np.int32)
        for i in range(lengths[part]):
            target[i] = source[i]
        target = at(target, lengths[part])
