"""Bulyan's two steps: repeated Krum, and the mean of the values nearest their median."""

from typing import Any

import numpy as np

from p2prec.kernels.by_item import Groups, _padded, _room, _stage
from p2prec.kernels.rows import copy
from p2prec.kernels.simd import (
    LANES,
    at,
    fma,
    inline,
    kernel,
    load,
    maximum,
    minimum,
    splat,
    store,
    total,
    where_greater,
)

# Stands for a distance that has overflowed. Thousands of these still have a sum.
_FAR = 1e34


@kernel
def pick(distances: np.ndarray, attackers: int) -> np.ndarray:
    """A mask of the n - 2 * `attackers` winners of Krum, each removed before the next is sought.

    Among m messages, one's cost is the sum of its m - attackers - 2 least squared distances to the
    others, and of at least one.
    """
    count = len(distances)
    picked = np.zeros(count, np.bool_)
    # Column a holds the distances from message a to those left, itself included, rising.
    width = _padded(count)
    columns = _room(count + 1, width)
    for a in range(count):
        for b in range(count):
            columns[b * width + a] = min(np.float32(_FAR), distances[a, b])
    network = _sorting_network(count)
    for lane in range(0, width, LANES):
        _sort(at(columns, lane), width, network)
    costs, gone = at(columns, count * width), np.zeros(width, np.float32)
    for size in range(count, 2 * attackers, -1):
        for lane in range(0, width, LANES):
            cost = splat(0)
            for i in range(min(max(size - attackers - 1, 2), size)):
                cost = cost + load(columns, i * width + lane)
            store(costs, lane, cost)
        winner = -1
        for a in range(count):
            if not picked[a] and (winner < 0 or costs[a] < costs[winner]):
                winner = a
        picked[winner] = True
        for a in range(count):
            gone[a] = min(np.float32(_FAR), distances[a, winner])
        for lane in range(0, width, LANES):
            for i in range(lane, lane + (size - 1) * width, width):
                here, after = load(columns, i), load(columns, i + width)
                store(columns, i, where_greater(load(gone, lane), here, here, after))
    return picked


@kernel
def around_median(out: np.ndarray, groups: Groups, senders: int, drop: int) -> None:
    """Per coordinate, the mean without the `drop` values furthest from the median."""
    offsets, addresses, factors, _, kind = groups
    dim, network = out.shape[1], _sorting_network(senders)
    width = _padded(dim)
    work, column = _room(senders, width), _room(senders, LANES)
    for item in range(len(out)):
        first, count = offsets[item], offsets[item + 1] - offsets[item]
        # Where most rows are untouched the median is zero, and nothing needs sorting.
        sparse = 2 * count < senders
        if sparse and count <= drop:
            out[item] = 0
            continue
        _stage(at(work, 0), at(addresses, first), at(factors, first), kind, count, dim)
        for lane in range(0, width, LANES):
            if sparse:
                kept = _sum_but_largest(at(work, lane), width, count, drop)
            else:
                for i in range(senders):
                    value = load(work, i * width + lane) if i < count else splat(0)
                    store(column, i * LANES, value)
                kept = _sum_around_median(at(column, 0), senders, drop, network)
            store(work, lane, kept * splat(1 / (senders - drop)))
        copy(at(out, item * dim), at(work, 0), dim)


@kernel
def by_item(out: np.ndarray, groups: Groups, senders: int, share: float) -> None:
    """Both steps for each item among its own senders, scaled as a mean over all `senders`."""
    offsets, addresses, factors, _, kind = groups
    dim = out.shape[1]
    width = _padded(dim)
    work, column = _room(senders, width), _room(senders, LANES)
    for item in range(len(out)):
        first, count = offsets[item], offsets[item + 1] - offsets[item]
        attackers = int(share * count + 1e-9)
        _stage(at(work, 0), at(addresses, first), at(factors, first), kind, count, dim)
        if attackers == 0 or count < 4 * attackers + 3:
            for lane in range(0, width, LANES):
                kept = _sum_but_largest(at(work, lane), width, count, 0)
                store(work, lane, kept * splat(1 / senders))
        else:
            picked = np.flatnonzero(pick(_distances(work, count, width), attackers))
            network, scale = _sorting_network(len(picked)), count / (count - 4 * attackers)
            for lane in range(0, width, LANES):
                for i, row in enumerate(picked):
                    store(column, i * LANES, load(work, row * width + lane))
                kept = _sum_around_median(at(column, 0), len(picked), 2 * attackers, network)
                store(work, lane, kept * splat(scale / senders))
        copy(at(out, item * dim), at(work, 0), dim)


@kernel
def _distances(rows: np.ndarray, count: int, width: int) -> np.ndarray:
    result = np.zeros((count, count), np.float32)
    for a in range(count):
        for b in range(a):
            squares = splat(0)
            for lane in range(0, width, LANES):
                gap = load(rows, a * width + lane) - load(rows, b * width + lane)
                squares = fma(gap, gap, squares)
            result[a, b] = result[b, a] = total(squares)
    return result


@kernel
def _sorting_network(count: int) -> np.ndarray:
    """The (pairs, 2) places that Batcher's merge exchange compares (Knuth, Algorithm 5.2.2M)."""
    levels = 1
    while 1 << levels < count:
        levels += 1
    pairs, found = np.empty((count * levels * levels, 2), np.int32), 0
    for level in range(levels - 1, -1, -1):
        bit = 1 << level
        reach, wanted, gap = 1 << (levels - 1), 0, bit
        while gap:
            for i in range(count - gap):
                pairs[found, 0], pairs[found, 1] = i, i + gap
                found += i & bit == wanted
            reach, wanted, gap = reach >> 1, bit, reach - bit
    return pairs[:found]


@inline
def _sort(column: Any, stride: int, network: np.ndarray) -> None:
    """Sort each lane of the vectors that lie `stride` apart."""
    for pair in range(len(network)):
        i, j = network[pair, 0] * stride, network[pair, 1] * stride
        a, b = load(column, i), load(column, j)
        store(column, i, minimum(a, b))
        store(column, j, maximum(a, b))


@inline
def _sum_around_median(column: Any, count: int, drop: int, network: np.ndarray) -> Any:
    """Those kept are a run of the sorted values: of those that lie a run apart, the nearest."""
    _sort(column, LANES, network)
    twice_median = load(column, (count - 1) // 2 * LANES) + load(column, count // 2 * LANES)
    kept, run = splat(0), count - drop
    for first in range(run):
        nearest = load(column, first * LANES)
        for i in range(first + run, count, run):
            higher = load(column, i * LANES)
            nearest = where_greater(twice_median, nearest + higher, higher, nearest)
        kept = kept + nearest
    return kept


@inline
def _sum_but_largest(column: Any, stride: int, count: int, drop: int) -> Any:
    """Without each lane's `drop` values of greatest size."""
    for left in range(count - 1, count - 1 - drop, -1):
        largest = load(column, left * stride)
        size = maximum(largest, splat(0) - largest)
        for i in range(0, left * stride, stride):
            value = load(column, i)
            own = maximum(value, splat(0) - value)
            store(column, i, where_greater(own, size, largest, value))
            largest, size = where_greater(own, size, value, largest), maximum(own, size)
    kept = splat(0)
    for i in range(count - drop):
        kept = kept + load(column, i * stride)
    return kept
