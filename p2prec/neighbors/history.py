"""Our neighbour rule: peers with like histories, less those who are like everyone, in turns."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from pydantic import Field, field_validator

from p2prec import kernels
from p2prec.interfaces import Candidates, Profile, Roster
from p2prec.neighbors.base import PackedSigns, pack

_PANEL = 256
"""Peers, evenly spaced, that stand for everyone in a mean similarity."""

_SIGNIFICANT = 4
"""Standard deviations of the similarity between two unrelated signatures."""

# Multiples of this, modulo 1, fill the unit interval evenly however many are taken.
_GOLDEN = (5**0.5 - 1) / 2


class HistoryHash(PackedSigns):
    """Signs of a random projection of the training items, with lists that rotate.

    With c the cosine of two signatures, a and b the two peers' mean cosines to everyone, and m the
    mean of those, the similarity is c - `centring` * a * b / m.
    """

    bits: int = Field(16384, ge=64, le=2**20)
    """Length of the signature, a power of two."""

    centring: float = Field(0.7, ge=0)
    """The share taken off of the similarity that popular items alone would explain."""

    pool: float = Field(6.0, ge=1)
    """Lists are drawn from the best `pool` times `neighbors.count` peers; 1 for the best alone."""

    @field_validator("bits")
    @classmethod
    def _power_of_two(cls, bits: int) -> int:
        if bits & (bits - 1):
            raise ValueError("should be a power of two")
        return bits

    def signature(self, profile: Profile) -> np.ndarray:
        buckets, weights = _projection(profile.key, len(profile.start), self.bits)
        if profile.history is None:
            weights = weights * profile.rise().clip(min=0)
        else:
            items = profile.history.numpy()
            buckets, weights = buckets[items], weights[items]
        return pack(kernels.signatures.hadamard(buckets, weights, self.bits) > 0)

    def hashes_history_only(self) -> bool:
        return not self.overrides(HistoryHash.signature)

    def common(self, signatures: np.ndarray) -> np.ndarray:
        """(peers,): the product for two is what they share merely as each is like everyone."""
        panel = signatures[:: -(-len(signatures) // _PANEL)]
        typical = self.similarity(panel, signatures).mean(axis=0).clip(min=0)
        return typical * np.sqrt(self.centring / max(typical.mean(), 1e-6), dtype=np.float32)

    def candidates(self, roster: Roster, count: int) -> Candidates:
        signatures, listed = roster.signatures, min(roster.listed, count)
        # In a small population a full pool would reach peers with nothing in common.
        pool = max(min(round(self.pool * listed), len(signatures) // 10), listed)
        depth = max(pool, count)
        ranked = roster.search.nearest(self, signatures, depth, self.common(signatures))
        # So would ranks whose similarity is the hash's own noise, which sparse data soon reaches.
        likes = (ranked.similarity > _SIGNIFICANT / self.bits**0.5).sum(axis=1)
        pools, which = np.unique(likes.clip(listed, pool), return_inverse=True)
        turns = (turn(listed, size, roster.refresh) for size in pools)
        orders = [np.append(drawn, np.delete(np.arange(depth), drawn))[:count] for drawn in turns]
        columns = np.array(orders)[which]
        return Candidates(*(np.take_along_axis(part, columns, 1) for part in ranked))


def turn(count: int, pool: int, refresh: int) -> np.ndarray:
    """The `count` distinct ranks below `pool` that make up the lists at this refresh.

    The best ranks come up every time and the others ever more rarely, so that over a run the
    plain mean weighs senders by similarity.
    """
    steps = np.arange(count) + refresh * _GOLDEN % 1
    return (steps + (pool - count) * (steps / max(count, 1)) ** 3).astype(np.int64)


@lru_cache(maxsize=1)
def _projection(key: int, items: int, buckets: int) -> tuple[np.ndarray, np.ndarray]:
    """Each item's bucket and weight. No two share a bucket while there are enough."""
    rng = np.random.default_rng(key)
    places = rng.permutation(max(items, buckets))[:items] % buckets
    # Weights of exactly one would often cancel, and every peer would break the tie alike.
    weights = rng.choice([-1, 1], items) * rng.uniform(0.99, 1.01, items)
    return places, weights.astype(np.float32)
