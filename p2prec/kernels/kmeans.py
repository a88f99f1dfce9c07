"""Lloyd's k-means, skipping the points that Hamerly's (2010) bounds show cannot change group."""

import numpy as np

from p2prec.kernels.matmul import TILE, add_product
from p2prec.kernels.rows import copy, dot
from p2prec.kernels.simd import LANES, at, kernel

_BLOCK = 4 * TILE
_MOST_ITERATIONS = 300


def kmeans(
    points: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Centres and each point's group, starting from `count` random points.

    An empty group keeps its centre. It ends when the centres move by less than 1e-4 in all.
    """
    points = np.ascontiguousarray(points, np.float32)
    centres = points[rng.choice(len(points), min(count, len(points)), replace=False)]
    padded = -(-len(centres) // LANES) * LANES
    shapes = (_BLOCK, points.shape[1]), (points.shape[1], padded), (_BLOCK, padded)
    return centres, _iterate(points, centres, *(np.zeros(shape, np.float32) for shape in shapes))


@kernel
def _iterate(
    points: np.ndarray, centres: np.ndarray, block: np.ndarray, across: np.ndarray, out: np.ndarray
) -> np.ndarray:
    (total, dim), count, padded = points.shape, len(centres), out.shape[1]
    groups = np.full(total, -1, np.int64)
    # How much further the second-nearest centre is than the nearest, at least.
    margins = np.zeros(total, np.float32)
    sums, sizes = np.zeros((count, dim)), np.zeros(count, np.int64)
    doubtful, doubts = np.arange(total), total
    for _ in range(_MOST_ITERATIONS):
        # Plain loops, here and below: array expressions take seconds to compile.
        squares, moves = np.zeros(count, np.float32), np.zeros(count, np.float32)
        for centre in range(count):
            for j in range(dim):
                across[j, centre] = -2 * centres[centre, j]
                squares[centre] += centres[centre, j] * centres[centre, j]
        for first in range(0, doubts, _BLOCK):
            some = doubtful[first : min(first + _BLOCK, doubts)]
            for i, point in enumerate(some):
                copy(at(block, i * dim), at(points, point * dim), dim)
                copy(at(out, i * padded), squares, count)
            add_product(at(out, 0), at(block, 0), at(across, 0), _BLOCK, padded, dim)
            for i, point in enumerate(some):
                nearest, least, second = 0, np.float32(np.inf), np.float32(np.inf)
                for centre in range(count):
                    value = out[i, centre]
                    second = min(second, max(value, least))
                    nearest = centre if value < least else nearest
                    least = min(value, least)
                own = dot(at(block, i * dim), at(block, i * dim), dim)
                margins[point] = np.sqrt(max(own + second, 0)) - np.sqrt(max(own + least, 0))
                if nearest != groups[point]:
                    for group, sign in (groups[point], -1), (nearest, 1):
                        if group >= 0:
                            sizes[group] += sign
                            for j in range(dim):
                                sums[group, j] += sign * points[point, j]
                    groups[point] = nearest
        for centre in range(count):
            for j in range(dim if sizes[centre] else 0):
                mean = np.float32(sums[centre, j] / sizes[centre])
                moves[centre] += (mean - centres[centre, j]) ** 2
                centres[centre, j] = mean
        if not moves.sum() >= 1e-8:
            break
        furthest = np.sqrt(moves.max())
        for centre in range(count):
            moves[centre] = np.sqrt(moves[centre]) + furthest
        doubts = 0
        for point in range(total):
            margins[point] -= moves[groups[point]]
            doubtful[doubts] = point
            doubts += margins[point] <= 0
    return groups
