"""The few best of many scores."""

import numpy as np

from p2prec.compiled.simd import kernel


@kernel
def best(scores: np.ndarray, count: int) -> np.ndarray:
    """Indices of the `count` highest scores, best first, ties to the lower index.

    NaN and minus infinity are never chosen. Places that cannot be filled hold -1.
    """
    chosen = np.full(count, -1, np.int32)
    if count == 0:
        return chosen
    # The lowest of the maxima of `count` stretches is a floor that spares most insertions.
    stretch = len(scores) // count
    floor = np.float32(np.inf)
    for part in range(count):
        highest = np.float32(-np.inf)
        for score in scores[part * stretch : (part + 1) * stretch]:
            highest = score if score > highest else highest
        floor = min(floor, highest)
    contenders = np.empty(len(scores), np.int32)
    found = 0
    for index, score in enumerate(scores):
        contenders[found] = index
        found += (score >= floor) & (score > -np.inf)
    kept = np.full(count, -np.inf, np.float32)
    for seen, index in enumerate(contenders[:found]):
        score, place = scores[index], min(seen, count - 1)
        if score > kept[place]:
            while place > 0 and score > kept[place - 1]:
                kept[place], chosen[place] = kept[place - 1], chosen[place - 1]
                place -= 1
            kept[place], chosen[place] = score, index
    return chosen
