"""Random streams keyed by (seed, purpose, peer, round), so no draw depends on any other."""

from hashlib import blake2b

import numpy as np


def stream_key(seed: int, purpose: str, peer: int = -1, round: int = 0) -> int:
    """A 63-bit key for one stream. Compiled kernels take it in place of a generator."""
    digest = blake2b(f"{seed}/{purpose}/{peer}/{round}".encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def stream(seed: int, purpose: str, peer: int = -1, round: int = 0) -> np.random.Generator:
    """The generator for one stream."""
    return np.random.default_rng(stream_key(seed, purpose, peer, round))
