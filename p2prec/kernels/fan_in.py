"""The hot loop: adding up many sparse gradients where they lie, without copying them."""

from typing import Any, NamedTuple

import numpy as np
import torch

from p2prec.kernels.rows import add_scaled, dot
from p2prec.kernels.simd import at, inline, kernel, pointer, prefetch

# Values between the row being added and the row being fetched.
_AHEAD = 2048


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


def sum_rows(
    batch: Batch, items: int, dim: int, every_row: bool
) -> tuple[torch.Tensor, torch.Tensor]:
    """Rows and values of the scaled sum, added in the order given.

    With `every_row` the untouched rows are included, which is faster when there are few.
    """
    rows, slots = _slots(batch.rows_at, batch.lengths, items, every_row)
    values = torch.empty(len(rows), dim)
    _accumulate(values.numpy(), slots, *batch)
    return torch.from_numpy(rows), values


@kernel
def _slots(
    rows_at: np.ndarray, lengths: np.ndarray, items: int, every_row: bool
) -> tuple[np.ndarray, np.ndarray]:
    slots = np.full(items, every_row, np.int32)
    if not every_row:
        for message in range(len(lengths)):
            touched = pointer(rows_at[message], np.int32)
            for i in range(lengths[message]):
                slots[touched[i]] = 1
    rows = np.empty(items + 1, np.int64)
    count = 0
    for item in range(items):
        used = slots[item]
        rows[count], slots[item] = item, count
        count += used
    return rows[:count].copy(), slots


@kernel
def _accumulate(
    out: np.ndarray,
    slots: np.ndarray,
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
        source = *here, lengths[message], pointer(values_at[after], kind.dtype)
        factors = scales[message], at(row_scales, first)
        # Literal arguments let the compiler unroll the usual case, and drop its branches.
        scaled = len(row_scales) > 0
        if dim == 32 and len(out) == len(slots):
            _add_message(at(out, 0), at(slots, 0), *source, *factors, 32, False, scaled)
        else:
            _add_message(at(out, 0), at(slots, 0), *source, *factors, dim, True, scaled)
        first += lengths[message]


@inline
def _add_message(
    out: Any,
    slots: Any,
    rows: Any,
    values: Any,
    length: int,
    following: Any,
    scale: float,
    row_scales: Any,
    dim: int,
    slotted: bool,
    scaled: bool,
) -> None:
    size = length * dim
    for i in range(length):
        # Near the end of this message, fetch the start of the next.
        ahead = i * dim + _AHEAD
        upcoming = at(values, ahead) if ahead < size else at(following, ahead - size)
        prefetch(upcoming, 0)
        prefetch(upcoming, 16)
        slot = slots[rows[i]] if slotted else rows[i]
        factor = scale * row_scales[i] if scaled else scale
        add_scaled(at(out, slot * dim), at(values, i * dim), factor, dim)


@kernel
def dot_each(
    table: np.ndarray,
    rows_at: np.ndarray,
    values_at: np.ndarray,
    lengths: np.ndarray,
    scales: np.ndarray,
    row_scales: np.ndarray,
    kind: np.ndarray,
) -> np.ndarray:
    """The inner product of each scaled message with a dense table."""
    result = np.zeros(len(lengths), np.float32)
    dim, first = table.shape[1], 0
    for message in range(len(lengths)):
        rows = pointer(rows_at[message], np.int32)
        values = pointer(values_at[message], kind.dtype)
        running = 0.0
        for i in range(lengths[message]):
            product = dot(at(table, rows[i] * dim), at(values, i * dim), dim)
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
    for message in range(len(scales)):
        vector = pointer(vectors_at[message], kind.dtype)
        following = pointer(vectors_at[min(message + 1, len(scales) - 1)], kind.dtype)
        for first in range(0, len(out), 64):
            for line in range(first + _AHEAD, first + _AHEAD + 64, 16):
                prefetch(at(vector, line) if line < len(out) else at(following, line - len(out)), 0)
            width = min(64, len(out) - first)
            add_scaled(at(out, first), at(vector, first), scales[message], width)


@kernel
def concatenate(out: np.ndarray, parts_at: np.ndarray, lengths: np.ndarray) -> None:
    """Copy arrays of four-byte numbers, given by address, end to end."""
    target = at(out.view(np.int32), 0)
    for part in range(len(lengths)):
        source = pointer(parts_at[part], np.int32)
        for i in range(lengths[part]):
            target[i] = source[i]
        target = at(target, lengths[part])
