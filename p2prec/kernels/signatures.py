"""Kernels that make and compare signatures."""

from typing import Any

import numpy as np

from p2prec.kernels.hamming import differing
from p2prec.kernels.simd import (
    LANES,
    at,
    fma,
    inline,
    kernel,
    load,
    load_one,
    popcount,
    prefetch,
    store,
)


@kernel
def count_sketch(
    table: np.ndarray, start: np.ndarray, offsets: np.ndarray, signs: np.ndarray, buckets: int
) -> np.ndarray:
    """Adds signs[i, j] * (table - start)[i, j] to bucket (offsets[i] + j) % buckets."""
    dim = table.shape[1]
    whole = dim - dim % LANES
    sketch = np.zeros(buckets + dim, np.float32)
    for item in range(len(table)):
        first, offset = item * dim, offsets[item]
        for j in range(0, whole, LANES):
            prefetch(table, first + j + 1024)
            change = load(table, first + j) - load(start, first + j)
            store(sketch, offset + j, fma(change, load(signs, first + j), load(sketch, offset + j)))
        for j in range(whole, dim):
            sketch[offset + j] += (load_one(table, first + j) - start[item, j]) * signs[item, j]
    for j in range(dim):
        sketch[j % buckets] += sketch[buckets + j]
    return sketch[:buckets]


@kernel
def hadamard(buckets: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """The Walsh-Hadamard transform of `values` added into `size` buckets, a power of two."""
    out = np.zeros(size, np.float32)
    for i in range(len(buckets)):
        # The first four stages, on a single entry, only spread it over a vector with signs.
        lane = buckets[i] % LANES
        for j in range(LANES):
            out[buckets[i] - lane + j] += -values[i] if popcount(lane & j) % 2 else values[i]
    gap = LANES
    while gap < size:
        for first in range(0, size, 2 * gap):
            for i in range(first, first + gap, LANES):
                low, high = load(out, i), load(out, i + gap)
                store(out, i, low + high)
                store(out, i + gap, low - high)
        gap *= 2
    return out


@kernel
def sign_cosines(some: np.ndarray, everyone: np.ndarray) -> np.ndarray:
    """The cosine between vectors of +1 and -1, given as packed bits."""
    words = some.shape[1]
    out = np.empty((len(some), len(everyone)), np.float32)
    # Two peers against four others, so that a word is loaded once for several counts.
    for first in range(0, len(everyone), 4):
        others = _row(everyone, first), _row(everyone, first + 1)
        more = _row(everyone, first + 2), _row(everyone, first + 3)
        for peer in range(0, len(some), 2):
            counts = differing((_row(some, peer), _row(some, peer + 1)), others + more, words)
            for i in range(min(2, len(some) - peer)):
                for j in range(min(4, len(everyone) - first)):
                    apart = np.float32(counts[4 * i + j])
                    out[peer + i, first + j] = 1 - apart * np.float32(1 / (32 * words))
    return out


@inline
def _row(signatures: np.ndarray, index: int) -> Any:
    """A pointer to one signature; past the end, to the last."""
    return at(signatures, min(index, len(signatures) - 1) * signatures.shape[1])


@kernel
def majority(signatures: np.ndarray) -> np.ndarray:
    """The packed bits that most of a stack have. A tie goes to the first."""
    count, words = signatures.shape
    # Each bit has a binary counter, one row a digit, which passes half exactly when it overflows.
    digits = 1
    while 1 << digits <= count:
        digits += 1
    counters, most = np.zeros((digits, words), np.uint64), np.zeros(words, np.uint64)
    for digit in range(digits):
        if ((1 << digits) - (count // 2 + 1)) >> digit & 1:
            counters[digit] = ~np.uint64(0)
    carry = np.empty(words, np.uint64)
    for row in range(count | 1):
        for word in range(words):
            carry[word] = signatures[row % count, word]
        for counter in counters:
            for word in range(words):
                bit = counter[word]
                counter[word], carry[word] = bit ^ carry[word], bit & carry[word]
        most |= carry
    return most


@kernel
def equal_shares(some: np.ndarray, everyone: np.ndarray) -> np.ndarray:
    """The share of positions at which two signatures agree."""
    length = some.shape[1]
    out = np.empty((len(some), len(everyone)), np.float32)
    for other in range(len(everyone)):
        for peer in range(len(some)):
            a, b, equal = at(some, peer * length), at(everyone, other * length), np.int32(0)
            for i in range(length):
                equal = np.int32(equal + np.int32(a[i] == b[i]))
            out[peer, other] = equal / length
    return out
