"""Kernels that compare what different senders say about the same item."""

import numpy as np

from p2prec.compiled.rows import add_scaled, dot
from p2prec.compiled.simd import (
    LANES,
    at,
    fma,
    kernel,
    load,
    maximum,
    minimum,
    pointer,
    prefetch,
    splat,
    store,
    total,
)

Groups = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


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
    addresses = np.empty(offsets[-1], np.int64)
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


@kernel
def _stage(work: np.ndarray, groups: Groups, item: int, dim: int) -> int:
    """Copy one item's scaled rows into `work`, whose width is padded to whole vectors."""
    offsets, addresses, factors, _, kind = groups
    first, count, width = offsets[item], offsets[item + 1] - offsets[item], work.shape[1]
    for i in range(count):
        source = pointer(addresses[first + i], kind.dtype)
        prefetch(source, 2 * dim)
        prefetch(source, 2 * dim + LANES)
        for lane in range(0, width, LANES):
            store(work, i * width + lane, splat(0))
        add_scaled(at(work, i * width), source, factors[first + i], dim)
    return count


@kernel
def trimmed_mean(
    out: np.ndarray, groups: Groups, senders: int, share: float, touched_only: bool
) -> None:
    """Per coordinate, the mean without floor(share * n) values at each end; 0.5 is the median."""
    dim = out.shape[1]
    width = -(-dim // LANES) * LANES
    work = np.zeros((senders + 1, width), np.float32)
    ends = np.empty((2, senders + 1, LANES), np.float32)
    for item in range(len(out)):
        count = groups[0][item + 1] - groups[0][item]
        size = count if touched_only else senders
        trim = min(int(share * size + 1e-9), (size - 1) // 2)
        if count == 0 or count <= min(trim, size - count):
            out[item] = 0
            continue
        _stage(work, groups, item, dim)
        zeros = min(size - count, 2 * trim)
        for lane in range(0, width, LANES):
            # The untouched rows are zeros, so the ends start out holding as many as fit.
            highs = min(zeros, trim)
            for k in range(trim):
                store(ends, k * LANES, splat(0 if k < highs else -np.inf))
                store(ends, (senders + 1 + k) * LANES, splat(0 if k < zeros - highs else np.inf))
            middle = splat(0)
            for i in range(count):
                # A value is added only once it has been pushed out of both ends: subtracting
                # the ends from a total would let one huge value wipe out the rest.
                value = load(work, i * width + lane)
                for k in range(trim):
                    held = load(ends, k * LANES)
                    store(ends, k * LANES, maximum(held, value))
                    value = minimum(held, value)
                if zeros + i < trim:
                    continue
                for k in range(senders + 1, senders + 1 + trim):
                    held = load(ends, k * LANES)
                    store(ends, k * LANES, minimum(held, value))
                    value = maximum(held, value)
                if zeros + i >= 2 * trim:
                    middle = middle + value
            store(work, senders * width + lane, middle * splat(1 / (size - 2 * trim)))
        for j in range(dim):
            out[item, j] = work[senders, j]


@kernel
def nearest_to_mean(out: np.ndarray, groups: Groups, senders: int, touched_only: bool) -> None:
    """Per item, the received row that is closest to their mean; an untouched row is zero."""
    dim = out.shape[1]
    width = -(-dim // LANES) * LANES
    work = np.zeros((senders + 1, width), np.float32)
    for item in range(len(out)):
        count = _stage(work, groups, item, dim)
        size = count if touched_only else senders
        work[senders] = 0
        mean = at(work, senders * width)
        for i in range(count):
            add_scaled(mean, at(work, i * width), np.float32(1 / size), width)
        chosen, least = -1, dot(mean, mean, width) if count < size else np.float32(np.inf)
        for i in range(count):
            squares = splat(0)
            for lane in range(0, width, LANES):
                gap = load(work, i * width + lane) - load(mean, lane)
                squares = fma(gap, gap, squares)
            if total(squares) < least:
                chosen, least = i, total(squares)
        for j in range(dim):
            out[item, j] = work[chosen, j] if chosen >= 0 else 0


@kernel
def products(groups: Groups, senders: int, dim: int) -> np.ndarray:
    """The (senders, senders) inner products of the messages."""
    offsets, owners = groups[0], groups[3]
    width = -(-dim // LANES) * LANES
    work = np.zeros((senders, width), np.float32)
    partial = np.zeros((senders, senders, LANES), np.float32)
    for item in range(len(offsets) - 1):
        count, first = _stage(work, groups, item, dim), offsets[item]
        for a in range(count):
            for b in range(a + 1):
                cell = (owners[first + a] * senders + owners[first + b]) * LANES
                running = load(partial, cell)
                for lane in range(0, width, LANES):
                    left, right = load(work, a * width + lane), load(work, b * width + lane)
                    running = fma(left, right, running)
                store(partial, cell, running)
    result = np.empty((senders, senders), np.float32)
    for a in range(senders):
        for b in range(a + 1):
            result[a, b] = result[b, a] = total(load(partial, (a * senders + b) * LANES))
    return result
