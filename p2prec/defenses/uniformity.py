"""The mean distance between all pairs of some vectors, without their distance matrix."""

import numpy as np
import torch

from p2prec.compiled.matmul import TILE, add_product
from p2prec.compiled.simd import LANES, at, kernel, load, maximum, root, splat, store, total

_BLOCK = 2 * LANES


def mean_distance(vectors: torch.Tensor) -> float:
    """Over the ordered pairs of different rows of (count, dim) `vectors`."""
    count, dim = vectors.shape
    padded = torch.zeros(-(-count // _BLOCK) * _BLOCK, dim)
    padded[:count] = vectors
    squares = padded.square().sum(dim=1)
    # A padding row then has a negative square distance to everything, which counts as zero.
    squares[count:] = -1e30
    across, tile = torch.empty(dim, _BLOCK).numpy(), torch.empty(TILE, _BLOCK).numpy()
    return _sum(padded.numpy(), squares.numpy(), across, tile) / (count * (count - 1))


@kernel
def _sum(vectors: np.ndarray, squares: np.ndarray, across: np.ndarray, tile: np.ndarray) -> float:
    count, dim = vectors.shape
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
            add_product(
                at(tile, 0), at(vectors, row * dim), at(across, 0), TILE, _BLOCK, dim, dim, 1
            )
            diagonal = row < column + _BLOCK
            for i in range(TILE * diagonal):
                tile[i, row - column + i] = 0
            partial = splat(0)
            for i in range(0, TILE * _BLOCK, LANES):
                partial = partial + root(maximum(load(tile, i), splat(0)))
            result += total(partial) * (1 if diagonal else 2)
    return result
