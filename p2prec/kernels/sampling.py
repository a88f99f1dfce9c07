"""Kernels that draw negatives and index training pairs."""

import numpy as np

from p2prec.kernels.draws import draw_below
from p2prec.kernels.simd import kernel


@kernel
def negatives(
    history: np.ndarray, items: int, per_positive: int, key: int, distinct: bool
) -> np.ndarray:
    # The positive that an item was last drawn for, or -1 for the history itself.
    taken = np.zeros(items, np.int32)
    free = items
    for item in history:
        if not 0 <= item < items:
            raise IndexError("A history holds an index that is not an item.")
        free -= taken[item] == 0
        taken[item] = -1
    count = min(per_positive, free) if distinct or free == 0 else per_positive
    drawn = np.empty((len(history), count), np.int64)
    # Rejection is quickest, until the history covers most of the catalogue.
    crowded = 2 * free < items
    pool = np.flatnonzero(taken == 0) if crowded else np.zeros(0, np.int64)
    draws = 0
    for i in range(len(history)):
        for j in range(count):
            while True:
                item = draw_below(key, draws, free if crowded else items)
                item = pool[item] if crowded else item
                draws += 1
                if taken[item] >= 0 and not (distinct and taken[item] == i + 1):
                    break
            drawn[i, j], taken[item] = item, i + 1
    return drawn


@kernel
def index(
    positives: np.ndarray, negatives: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct items in rising order, and both arguments as positions among them."""
    both = np.concatenate((positives, negatives.reshape(-1)))
    if len(both) == 0:
        return both, positives, negatives
    if both.min() < 0:
        raise IndexError("An item index is negative.")
    slots = np.zeros(both.max() + 1, np.int32)
    for item in both:
        slots[item] = 1
    rows = np.empty(len(both) + 1, np.int64)
    count = 0
    for item in range(len(slots)):
        used = slots[item]
        rows[count], slots[item] = item, count
        count += used
    for i in range(len(both)):
        both[i] = slots[both[i]]
    return rows[:count], both[: len(positives)], both[len(positives) :].reshape(negatives.shape)
