"""The few best of many scores."""

import numpy as np

from p2prec.kernels.simd import inline, kernel

_LOWEST = -(2**31)


@kernel
def best(scores: np.ndarray, count: int) -> np.ndarray:
    """Indices of the `count` highest float32 scores, best first, ties to the lower index.

    NaN and minus infinity are never chosen. Places that cannot be filled hold -1.
    """
    keys = np.empty(len(scores), np.int32)
    for i in range(len(scores)):
        keys[i] = _key(scores[i])
    # Raise a floor, one binary digit at a time, until few more than `count` scores reach it.
    floor, step, reaching = _LOWEST, 2**31, len(keys)
    while step and reaching > count + count // 2 + 8:
        trial, above = np.int32(floor + step), np.int32(0)
        for i in range(len(keys)):
            above = np.int32(above + np.int32(keys[i] >= trial))
        if above >= count:
            floor, reaching = floor + step, int(above)
        step //= 2
    contenders, found = np.empty(reaching + 1, np.int32), np.uint64(0)
    for i in range(len(keys)):
        contenders[found] = i
        found += np.uint64(keys[i] >= max(floor, _LOWEST + 1))
    order = _falling(contenders[:found], keys)
    chosen = np.empty(count, np.int32)
    for place in range(count):
        chosen[place] = order[place] if place < len(order) else -1
    return chosen


@inline
def _key(score: float) -> int:
    """A whole number that sorts as the score does. Both zeros get the same."""
    bits = np.float32(score).view(np.int32)
    key = -(bits & 0x7FFFFFFF) if bits < 0 else bits
    return int(key) if score > -np.inf else _LOWEST


@inline
def _falling(indices: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """`indices` by falling key, in a stable radix sort that overwrites them."""
    spare, starts = np.empty(len(indices), np.int32), np.empty(257, np.uint32)
    for shift in range(0, 32, 8):
        starts[:] = 0
        for index in indices:
            starts[_digit(keys[index], shift) + 1] += 1
        for digit in range(256):
            starts[digit + 1] += starts[digit]
        for index in indices:
            digit = _digit(keys[index], shift)
            spare[starts[digit]] = index
            starts[digit] += 1
        indices, spare = spare, indices
    return indices


@inline
def _digit(key: int, shift: int) -> int:
    return (0x7FFFFFFF - key) >> shift & 255
