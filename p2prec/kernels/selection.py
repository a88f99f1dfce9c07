"""The few best of many scores."""

import numpy as np

from p2prec.kernels.simd import kernel


@kernel
def best(scores: np.ndarray, count: int) -> np.ndarray:
    """Indices of the `count` highest scores, best first, ties to the lower index.

    NaN and minus infinity are never chosen. Places that cannot be filled hold -1.
    """
    chosen = np.full(count, -1, np.int32)
    if count == 0:
        return chosen
    # The `count`-th highest of the maxima of some groups is a floor that few scores pass.
    groups = min(3 * count, len(scores))
    maxima = np.full(groups, -np.inf, np.float32)
    for first in range(0, len(scores) - groups + 1, max(groups, 1)):
        stretch = scores[first : first + groups]
        for i in range(groups):
            maxima[i] = stretch[i] if stretch[i] > maxima[i] else maxima[i]
    floor = np.partition(maxima, groups - count)[groups - count] if groups > count else -np.inf
    contenders = np.empty(len(scores), np.int32)
    found = 0
    for index, score in enumerate(scores):
        contenders[found] = index
        found += (score >= floor) & (score > -np.inf)
    order = np.argsort(-scores[contenders[:found]], kind="mergesort")[:count]
    chosen[: len(order)] = contenders[order]
    return chosen
