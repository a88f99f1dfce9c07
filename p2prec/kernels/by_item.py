"""Kernels that compare what different senders say about the same item."""

from typing import Any

import numpy as np

from p2prec.kernels.rows import copy, dot
from p2prec.kernels.simd import (
    LANES,
    at,
    fma,
    inline,
    kernel,
    load,
    load_one,
    maximum,
    minimum,
    pointer,
    prefetch,
    splat,
    store,
    total,
)

Groups = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]

AHEAD = 32
"""Rows between the one in hand and the one being fetched. So many spare addresses end a group."""


@kernel
def group(
    rows_at: np.ndarray,
    values_at: np.ndarray,
    lengths: np.ndarray,
    scales: np.ndarray,
    row_scales: np.ndarray,
    kind: np.ndarray,
    items: int,
    dim: int,
) -> Groups:
    """Regroup a batch by item: offsets, each row's address, scale and message, and `kind`."""
    offsets = np.zeros(items + 2, np.int64)
    for message in range(len(lengths)):
        rows = pointer(rows_at[message], np.int32)
        for i in range(lengths[message]):
            offsets[rows[i] + 2] += 1
    offsets = np.cumsum(offsets)
    addresses = np.zeros(offsets[-1] + AHEAD, np.int64)
    factors = np.empty(offsets[-1], np.float32)
    owners = np.empty(offsets[-1], np.int32)
    first = 0
    for message in range(len(lengths)):
        rows = pointer(rows_at[message], np.int32)
        for i in range(lengths[message]):
            place = offsets[rows[i] + 1]
            offsets[rows[i] + 1] += 1
            addresses[place] = values_at[message] + kind.itemsize * dim * i
            factors[place] = scales[message] * (row_scales[first + i] if len(row_scales) else 1)
            owners[place] = message
        first += lengths[message]
    return offsets[:-1], addresses, factors, owners, kind


@inline
def _stage(work: Any, addresses: Any, factors: Any, kind: Any, count: int, dim: int) -> None:
    """Copy `count` scaled rows into `work`, whose width is padded with zeros to whole vectors."""
    width, whole = _padded(dim), dim - dim % LANES
    for i in range(count):
        upcoming = pointer(addresses[i + AHEAD], kind.dtype)
        prefetch(upcoming, 0)
        prefetch(upcoming, LANES)
        source = pointer(addresses[i], kind.dtype)
        for lane in range(0, whole, LANES):
            store(work, i * width + lane, splat(factors[i]) * load(source, lane))
        for j in range(whole, dim):
            work[i * width + j] = factors[i] * load_one(source, j)


@inline
def _padded(dim: int) -> int:
    return (dim + LANES - 1) // LANES * LANES


@inline
def _room(rows: int, width: int) -> np.ndarray:
    """Zeros that start on a cache line: a vector across two lines is slow to store and reload."""
    spare = np.zeros(rows * width + LANES, np.float32)
    return spare[-spare.ctypes.data % 64 // 4 :]


@inline
def _peel(column: Any, width: int, count: int, low: Any, high: Any) -> None:
    """Of `count` vectors, `low` and `high`, leave in `column` all but each lane's two extremes."""
    for i in range(0, count * width, width):
        value = load(column, i)
        low, value = minimum(low, value), maximum(low, value)
        high, value = maximum(high, value), minimum(high, value)
        store(column, i, value)


@kernel
def trimmed_mean(
    out: np.ndarray, groups: Groups, senders: int, share: float, touched_only: bool
) -> None:
    """Per coordinate, the mean without floor(share * n) values at each end, and at least one."""
    offsets, addresses, factors, _, kind = groups
    dim = out.shape[1]
    width = _padded(dim)
    work = _room(senders + 1, width)
    for item in range(len(out)):
        first, count = offsets[item], offsets[item + 1] - offsets[item]
        size = count if touched_only else senders
        trim = min(max(int(share * size + 1e-9), int(share > 0)), (size - 1) // 2)
        zeros = size - count
        if count == 0 or count <= min(trim, zeros):
            out[item] = 0
            continue
        _stage(at(work, 0), at(addresses, first), at(factors, first), kind, count, dim)
        for lane in range(0, width, LANES):
            # Untouched rows join two at a time, as zeros. An odd one is written out.
            column, left = at(work, lane), count + zeros % 2
            store(column, count * width, splat(0))
            for turn in range(trim):
                low = high = splat(0)
                if turn >= zeros // 2:
                    left -= 2
                    one, other = load(column, left * width), load(column, (left + 1) * width)
                    low, high = minimum(one, other), maximum(one, other)
                _peel(column, width, left, low, high)
            # Subtracting the ends from a total instead would let one huge value wipe out the rest.
            middle = splat(0)
            for i in range(left):
                middle = middle + load(column, i * width)
            store(column, 0, middle * splat(1 / (size - 2 * trim)))
        copy(at(out, item * dim), at(work, 0), dim)


@kernel
def nearest_to_mean(out: np.ndarray, groups: Groups, senders: int, touched_only: bool) -> None:
    """Per item, the received row that is closest to their mean; an untouched row is zero."""
    offsets, addresses, factors, _, kind = groups
    dim = out.shape[1]
    width = _padded(dim)
    work = _room(senders + 2, width)
    mean = at(work, (senders + 1) * width)
    for item in range(len(out)):
        first, count = offsets[item], offsets[item + 1] - offsets[item]
        size = count if touched_only else senders
        _stage(at(work, 0), at(addresses, first), at(factors, first), kind, count, dim)
        for lane in range(0, width, LANES):
            running = splat(0)
            for i in range(count):
                running = fma(splat(1 / size), load(work, i * width + lane), running)
            store(mean, lane, running)
        # Row `senders` stays zero.
        chosen, least = senders, dot(mean, mean, width) if count < size else np.float32(np.inf)
        for i in range(count):
            squares = splat(0)
            for lane in range(0, width, LANES):
                gap = load(work, i * width + lane) - load(mean, lane)
                squares = fma(gap, gap, squares)
            if total(squares) < least:
                chosen, least = i, total(squares)
        copy(at(out, item * dim), at(work, chosen * width), dim)


@kernel
def products(groups: Groups, senders: int, dim: int) -> np.ndarray:
    """The (senders, senders) inner products of the messages."""
    offsets, addresses, factors, owners, kind = groups
    width = _padded(dim)
    # One row more, since the last pass over a row's vectors may read one past its end.
    work, partial = _room(senders + 1, width), _room(senders * (senders + 1) // 2, LANES)
    for item in range(len(offsets) - 1):
        first, count = offsets[item], offsets[item + 1] - offsets[item]
        _stage(at(work, 0), at(addresses, first), at(factors, first), kind, count, dim)
        who = at(owners, first)
        for lane in range(0, width, 2 * LANES):
            column = at(work, lane)
            for a in range(count):
                cells = at(partial, who[a] * (who[a] + 1) // 2 * LANES)
                left = load(column, a * width)
                more = load(column, a * width + LANES) if lane + LANES < width else splat(0)
                for b in range(a + 1):
                    running = fma(left, load(column, b * width), load(cells, who[b] * LANES))
                    running = fma(more, load(column, b * width + LANES), running)
                    store(cells, who[b] * LANES, running)
    result = np.empty((senders, senders), np.float32)
    for a in range(senders):
        for b in range(a + 1):
            result[a, b] = result[b, a] = total(load(partial, (a * (a + 1) // 2 + b) * LANES))
    return result
