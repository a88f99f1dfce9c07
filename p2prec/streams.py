"""Random streams keyed by (seed, purpose, peer, round), so no draw depends on any other."""

from hashlib import blake2b
from typing import Any

import numpy as np

GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def stream_key(seed: int, purpose: str, peer: int = -1, round: int = 0) -> int:
    """A 63-bit key for one stream. Compiled kernels take it in place of a generator."""
    digest = blake2b(f"{seed}/{purpose}/{peer}/{round}".encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def stream(seed: int, purpose: str, peer: int = -1, round: int = 0) -> np.random.Generator:
    """The generator for one stream."""
    return np.random.default_rng(stream_key(seed, purpose, peer, round))


def uniforms(seed: int, purpose: str, round: int, ids: np.ndarray) -> np.ndarray:
    """One draw from [0, 1) per id, the same whichever other ids are asked for (SplitMix64)."""
    state = (ids.astype(np.uint64) + np.uint64(1)) * GOLDEN_GAMMA
    return (scramble(state + np.uint64(stream_key(seed, purpose, round=round))) >> 11) / 2.0**53


def scramble(state: Any) -> Any:
    """SplitMix64's output function, on one uint64 or an array of them."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))
