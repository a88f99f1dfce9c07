"""The mean distance between all pairs of some vectors, without their distance matrix."""

import numpy as np
import torch

from p2prec.kernels.matmul import TILE, add_product
from p2prec.kernels.rows import copy, dot
from p2prec.kernels.simd import LANES, at, fma, kernel, load, maximum, root, splat, store, total

_BLOCK = 2 * LANES


def mean_distances(sets: torch.Tensor, copies: np.ndarray) -> np.ndarray:
    """For each of (sets, count, dim), over all pairs when row i is taken `copies[i]` times."""
    count, dim = sets.shape[1:]
    # Padding rows have no copies.
    weights = np.pad(copies, (0, -count % _BLOCK)).astype(np.float32)
    shapes = (len(weights), dim), (len(weights),), (dim, _BLOCK), (TILE, _BLOCK)
    work = [torch.zeros(shape).numpy() for shape in shapes]
    sums = [_sum(vectors, weights, *work) for vectors in sets.contiguous().numpy()]
    return np.array(sums) / (copies.sum() * (copies.sum() - 1))


@kernel
def _sum(
    given: np.ndarray,
    weights: np.ndarray,
    vectors: np.ndarray,
    squares: np.ndarray,
    across: np.ndarray,
    tile: np.ndarray,
) -> float:
    count, dim = given.shape
    copy(at(vectors, 0), at(given, 0), count * dim)
    for i in range(count):
        squares[i] = dot(at(vectors, i * dim), at(vectors, i * dim), dim)
    result = 0.0
    for column in range(0, count, _BLOCK):
        for j in range(_BLOCK):
            for k in range(dim):
                across[k, j] = -2 * vectors[column + j, k]
        for row in range(column, count, TILE):
            for i in range(TILE):
                for lane in range(0, _BLOCK, LANES):
                    both = splat(squares[row + i]) + load(squares, column + lane)
                    store(tile, i * _BLOCK + lane, both)
            add_product(at(tile, 0), at(vectors, row * dim), at(across, 0), TILE, _BLOCK, dim)
            diagonal = row < column + _BLOCK
            for i in range(TILE * diagonal):
                tile[i, row - column + i] = 0
            partial = splat(0)
            for lane in range(0, _BLOCK, LANES):
                down = splat(0)
                for i in range(TILE):
                    distance = root(maximum(load(tile, i * _BLOCK + lane), splat(0)))
                    down = fma(splat(weights[row + i]), distance, down)
                partial = fma(load(weights, column + lane), down, partial)
            result += total(partial) * (1 if diagonal else 2)
    return result
