"""Kernels that make and compare signatures."""

import numpy as np

from p2prec.kernels.simd import LANES, at, fma, kernel, load, load_one, popcount, prefetch, store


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
    words, last = some.shape[1], len(everyone) - 1
    out = np.empty((len(some), len(everyone)), np.float32)
    for first in range(0, len(everyone), 4):
        # Four others at once, so that each of a peer's words is loaded once for four counts.
        others = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
        a, b = at(everyone, others[0] * words), at(everyone, others[1] * words)
        c, d = at(everyone, others[2] * words), at(everyone, others[3] * words)
        for peer in range(len(some)):
            own = at(some, peer * words)
            to_a = to_b = to_c = to_d = np.uint64(0)
            for word in range(words):
                to_a += popcount(own[word] ^ a[word])
                to_b += popcount(own[word] ^ b[word])
                to_c += popcount(own[word] ^ c[word])
                to_d += popcount(own[word] ^ d[word])
            for other, differing in zip(others, (to_a, to_b, to_c, to_d)):  # noqa: B905
                out[peer, other] = 1 - np.float32(differing) * np.float32(1 / (32 * words))
    return out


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
