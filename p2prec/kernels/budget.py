"""A table that keeps only its most changed rows. The others stand at the start.

`bits` has a slot for each row that can be kept. Of `items`, `slots` and `change`, the first
`count` entries are the rows held, by rising item, with their squared distances from the start.
The other entries of `slots` are the free ones. An empty `start` stands for zeros.
"""

from typing import Any

import numpy as np

from p2prec.kernels.rows import add_scaled, copy, dot
from p2prec.kernels.simd import at, inline, kernel, prefetch, splat, store_one, total
from p2prec.kernels.tables import step_row

PINNED = np.float32(np.inf)
"""The `change` of a row that is never given up."""

_LARGEST = np.float32(3e38)
_AHEAD = 8


@kernel
def overlay(
    out: np.ndarray, wanted: np.ndarray, bits: np.ndarray, items: np.ndarray, slots: np.ndarray
) -> None:
    """out[i] = the row of item wanted[i], where that is among the `items` held."""
    dim = out.shape[1]
    for i, place in enumerate(np.searchsorted(items, wanted)):
        if place < len(items) and items[place] == wanted[i]:
            copy(at(out, i * dim), at(bits, slots[place] * dim), dim)


@inline
def _ranked(change: Any) -> Any:
    """NaN and infinity rank highest, so that a broken row stays and shows."""
    return change if change < _LARGEST else _LARGEST


@kernel
def add(
    bits: np.ndarray,
    items: np.ndarray,
    slots: np.ndarray,
    change: np.ndarray,
    count: int,
    start: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    scale: float,
) -> tuple[int, bool]:
    """Add scale * values to the rising `rows`. Returns the new count, and whether all is sound."""
    room, dim = bits.shape
    gap, unsound = np.empty(dim, np.float32), splat(0)
    # The rows that it does not hold, as places in `rows`, with the change that each would have.
    fresh, gains, found = np.empty(len(rows), np.int32), np.empty(len(rows), np.float32), 0
    place = 0
    for i in range(len(rows)):
        while place < count and items[place] < rows[i]:
            place += 1
        given = at(values, i * dim)
        if place == count or items[place] != rows[i]:
            fresh[found], gains[found] = (
                i,
                _ranked(np.float32(scale * scale) * dot(given, given, dim)),
            )
            found += 1
            continue
        upcoming = min(place + _AHEAD, count - 1)
        prefetch(bits, slots[upcoming] * dim)
        row = at(bits, slots[place] * dim)
        unsound = step_row(row, given, scale, dim, unsound)
        if change[place] != PINNED:
            copy(gap, row, dim)
            if len(start):
                prefetch(start, items[upcoming] * dim)
                prefetch(start, items[upcoming] * dim + dim - 1)
                add_scaled(gap, at(start, rows[i] * dim), -1, dim)
            change[place] = _ranked(dot(gap, gap, dim))

    if count + found > room:
        count, found = _make_room(items, slots, change, count, fresh, gains[:found])
    # Merged from the end, so that no entry is overwritten before it has moved.
    free, place = slots[count : count + found].copy(), count - 1
    for k in range(found - 1, -1, -1):
        item = rows[fresh[k]]
        while place >= 0 and items[place] > item:
            to = place + k + 1
            items[to], slots[to], change[to] = items[place], slots[place], change[place]
            place -= 1
        to, row = place + k + 1, at(bits, free[k] * dim)
        items[to], slots[to], change[to] = item, free[k], gains[k]
        if len(start):
            copy(row, at(start, item * dim), dim)
        else:
            for j in range(dim):
                store_one(row, j, np.float32(0))
        unsound = step_row(row, at(values, fresh[k] * dim), scale, dim, unsound)
    return count + found, total(unsound) == 0


@kernel
def _make_room(
    items: np.ndarray,
    slots: np.ndarray,
    change: np.ndarray,
    count: int,
    fresh: np.ndarray,
    gains: np.ndarray,
) -> tuple[int, int]:
    """Drop the least changed of the held and the fresh rows. Returns how many of each are left."""
    room = len(slots)
    # Most fresh rows are sampled negatives, which cannot displace even the least that is held.
    least = change.min() if count == room else np.float32(-1)
    found = 0
    for k in range(len(gains)):
        fresh[found], gains[found] = fresh[k], gains[k]
        found += gains[k] > least
    excess = count + found - room
    if excess == 0:
        return count, found
    every = np.concatenate((change[:count], gains[:found]))
    floor = _kth_smallest(every, excess)
    # Of the rows that tie at the floor, fresh ones go first.
    ties = excess - (every < floor).sum()
    left = 0
    for k in range(found):
        tied = gains[k] == floor and ties > 0
        fresh[left], gains[left] = fresh[k], gains[k]
        left += gains[k] >= floor and not tied
        ties -= tied
    kept = 0
    for place in range(count):
        tied = change[place] == floor and ties > 0
        ties -= tied
        if change[place] >= floor and not tied:
            items[kept], change[kept] = items[place], change[place]
            slots[kept], slots[place] = slots[place], slots[kept]
            kept += 1
    return kept, left


@kernel
def _kth_smallest(values: np.ndarray, k: int) -> float:
    """Counted from 1. None is negative, so they are ordered as their bits are."""
    words, found = values.view(np.int32), np.zeros(1, np.int32)
    for bit in range(30, -1, -1):
        trial, below = np.int32(found[0] | 1 << bit), np.int32(0)
        for i in range(len(words)):
            below = np.int32(below + np.int32(words[i] < trial))
        if below < k:
            found[0] = trial
    return found.view(np.float32)[0]
