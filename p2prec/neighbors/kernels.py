"""Kernels that make and compare signatures."""

import numpy as np

from p2prec.compiled.simd import LANES, at, fma, kernel, load, load_one, popcount, prefetch, store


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
def sign_cosines(some: np.ndarray, everyone: np.ndarray) -> np.ndarray:
    """The cosine between vectors of +1 and -1, given as packed bits."""
    words = some.shape[1]
    # With `some` transposed, the inner loop runs across peers and needs no final reduction.
    columns = some.T.copy()
    out = np.empty((len(some), len(everyone)), np.float32)
    differing = np.empty(len(some), np.uint64)
    for other in range(len(everyone)):
        differing[:] = 0
        for word in range(words):
            bits, column = everyone[other, word], at(columns, word * len(some))
            for peer in range(len(some)):
                differing[peer] += popcount(column[peer] ^ bits)
        for peer in range(len(some)):
            out[peer, other] = 1 - np.float32(differing[peer]) * np.float32(1 / (32 * words))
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
