"""Kernels that draw negatives and index training pairs."""

import numpy as np

from p2prec.kernels.distinct import distinct as distinct_items
from p2prec.kernels.draws import draw_below
from p2prec.kernels.simd import inline, kernel


@kernel
def negatives(
    history: np.ndarray, items: int, per_positive: int, key: int, distinct: bool
) -> np.ndarray:
    # A hash table that stays sparse, or else has a slot for every item.
    size, entries = 1, len(history) * (1 + distinct * per_positive)
    while size < min(items, 16 * entries):
        size *= 2
    # `taken` is the positive that a slot's item was last drawn for, from 1, or -1 for the history.
    held, taken = np.empty(size, np.int64), np.zeros(size, np.int32)
    free = items
    for item in history:
        if not 0 <= item < items:
            raise IndexError("A history holds an index that is not an item.")
        slot = _slot(held, taken, item)
        free -= taken[slot] == 0
        held[slot], taken[slot] = item, -1
    count = min(per_positive, free) if distinct or free == 0 else per_positive
    drawn = np.empty((len(history), count), np.int64)
    # Rejection is quickest, until the history covers most of the catalogue.
    crowded = 2 * free < items
    pool, pooled = np.empty(free if crowded else 0, np.int64), 0
    for item in range(items if crowded else 0):
        if taken[item] == 0:
            pool[pooled] = item
            pooled += 1
    draws = 0
    for i in range(len(history)):
        for j in range(count):
            while True:
                item = draw_below(key, draws, free if crowded else items)
                item = pool[item] if crowded else item
                draws += 1
                slot = _slot(held, taken, item)
                if taken[slot] >= 0 and taken[slot] != i + 1:
                    break
            drawn[i, j] = item
            if distinct:
                held[slot], taken[slot] = item, i + 1
    return drawn


@inline
def _slot(held: np.ndarray, taken: np.ndarray, item: int) -> int:
    """Where `item` is in a hash table whose size is a power of two, or where it would go."""
    last = len(held) - 1
    slot = item & last
    while taken[slot] and held[slot] != item:
        slot = (slot + 2 * draw_below(item, 0, len(held)) + 1) & last
    return slot


@kernel
def index(
    positives: np.ndarray, negatives: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct items in rising order, and both arguments as positions among them."""
    both, flat = np.empty(len(positives) + negatives.size, np.int64), negatives.reshape(-1)
    first, rest = both[: len(positives)], both[len(positives) :]
    for i in range(len(first)):
        first[i] = positives[i]
    for i in range(len(rest)):
        rest[i] = flat[i]
    rows, places = distinct_items(both)
    for i in range(len(both)):
        both[i] = places[i]
    return rows, first, rest.reshape(negatives.shape)
