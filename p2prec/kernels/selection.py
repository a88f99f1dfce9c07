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


class Shortlists:
    """For a block of peers, the best others offered so far. Ties go to the one offered first."""

    def __init__(self, peers: np.ndarray, count: int, common: np.ndarray) -> None:
        self._peers, self._count, self._common = peers, count, common
        # The more room, the more rarely a list must be cut back to its best.
        shape = len(peers), 6 * count + 64
        self._lists = (
            np.empty(shape, np.int32),
            np.empty(shape, np.float32),
            np.zeros(len(peers), np.int64),
            np.full(len(peers), -np.inf, np.float32),
        )

    def offer(self, places: np.ndarray, others: np.ndarray, similarity: np.ndarray) -> None:
        """`similarity` is (places, others). The product of a pair's `common` is taken off."""
        pairs = self._peers, places, others, similarity
        _offer(*pairs, self._common, self._count, *self._lists)

    def ranked(self) -> tuple[np.ndarray, np.ndarray]:
        """Two (peers, count) arrays: the others, or -1, and their scores."""
        ids, scores, lengths, _ = self._lists
        for place, length in enumerate(lengths.tolist()):
            _cut(ids[place], scores[place], length, self._count)
        return ids[:, : self._count], scores[:, : self._count]


@kernel
def _offer(
    peers: np.ndarray,
    places: np.ndarray,
    others: np.ndarray,
    similarity: np.ndarray,
    common: np.ndarray,
    count: int,
    ids: np.ndarray,
    scores: np.ndarray,
    lengths: np.ndarray,
    floors: np.ndarray,
) -> None:
    theirs, room = common[others], np.uint64(ids.shape[1])
    for row, place in enumerate(places):
        peer, length, floor = peers[place], np.uint64(lengths[place]), floors[place]
        own, offered, kept_ids, kept = common[peer], similarity[row], ids[place], scores[place]
        for column in range(len(others)):
            score = offered[column] - own * theirs[column]
            kept_ids[length], kept[length] = others[column], score
            length += np.uint64((score > floor) & (others[column] != peer))
            if length == room:
                floor, length = _cut(kept_ids, kept, int(room), count), np.uint64(count)
        lengths[place], floors[place] = length, floor


@kernel
def _cut(ids: np.ndarray, scores: np.ndarray, length: int, count: int) -> float:
    """Move the best to the front, in order, and return the score that a newcomer must beat."""
    chosen = best(scores[:length], count)
    best_ids, best_scores, floor = ids[chosen], scores[chosen], np.float32(np.inf)
    for place in range(count):
        ids[place] = best_ids[place] if chosen[place] >= 0 else -1
        scores[place] = floor = best_scores[place] if chosen[place] >= 0 else np.float32(-np.inf)
    return floor  # type: ignore[return-value]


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
