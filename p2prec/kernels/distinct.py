"""The distinct items of a list, at a cost that follows its length and not the catalogue's."""

import numpy as np

from p2prec.kernels.simd import kernel, popcount

# An item's next six bits choose one of a word's 64.
_DIGIT = 6


@kernel
def distinct(items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct `items` in rising order, and each entry's position among them, as int32.

    A bitmap ranks the items' leading bits. While bits remain, each rank gets a word of the next
    bitmap, which ranks six more. A list that is not sparse needs only the first.
    """
    lowest = highest = 0
    for i in range(len(items)):
        lowest, highest = min(lowest, items[i]), max(highest, items[i])
    if lowest < 0:
        raise IndexError("An item index is negative.")
    shift = _DIGIT
    while shift < 60 and highest >> shift > 2 * len(items):
        shift += _DIGIT
    places, count = np.empty(len(items), np.int32), (highest >> shift) + 1
    for i in range(len(items)):
        places[i] = items[i] >> shift
    while shift:
        shift -= _DIGIT
        bitmap, before = np.zeros(count, np.int64), np.empty(count, np.int64)
        for i in range(len(items)):
            bitmap[np.uint32(places[i])] |= 1 << (items[i] >> shift & 63)
        count = 0
        for j in range(len(bitmap)):
            before[j] = count
            count += popcount(bitmap[j])
        for i in range(len(items)):
            word, lower = np.uint32(places[i]), ~(-1 << (items[i] >> shift & 63))
            places[i] = before[word] + popcount(bitmap[word] & lower)
    rows = np.empty(count, np.int64)
    for i in range(len(items)):
        rows[np.uint32(places[i])] = items[i]
    return rows, places
