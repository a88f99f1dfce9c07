"""Sign hashing (Charikar 2002): the cosine of Equation 4, on signatures of packed bits."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from pydantic import Field

from p2prec import kernels
from p2prec.interfaces import Profile
from p2prec.late import torch
from p2prec.neighbors.base import PackedSigns, pack


class SignHash(PackedSigns):
    """Signs of a random projection of what the peer has learnt: its table minus the start.

    The signature is sign(R (table - start)) for a random R, and the similarity is its cosine.
    """

    bits: int = Field(4096, ge=64, le=2**20, multiple_of=64)
    """Buckets of the count sketch, and the length of the signature."""

    def signature(self, profile: Profile) -> np.ndarray:
        offsets, signs = _sketch_plan(profile.key, *profile.start.shape, self.bits)
        start = profile.start.numpy()
        sketch = kernels.signatures.count_sketch(
            profile.table.view().numpy(), start, offsets, signs, self.bits
        )
        # A few large entries decide an unmixed bucket's sign. The transform spreads them out.
        return pack(np.fft.rfft(sketch).view(np.float32)[2:] > 0)


class ItemSignHash(PackedSigns):
    """The paper's reading: each row of the raw table is hashed on its own.

    The signature is sign(table R) for a random R, and the similarity is its cosine (Equation 4).
    """

    bits_per_item: int = Field(4, ge=1, le=64)
    """Random hyperplanes for each item vector."""

    def signature(self, profile: Profile) -> np.ndarray:
        planes = _planes(profile.key, profile.start.shape[1], self.bits_per_item)
        return pack((profile.table.view() @ planes > 0).numpy().ravel())


@lru_cache(maxsize=1)
def _sketch_plan(key: int, items: int, dim: int, buckets: int) -> tuple[np.ndarray, np.ndarray]:
    """A row goes to consecutive buckets from a random offset, each entry with its own sign."""
    rng = np.random.default_rng(key)
    return rng.integers(buckets, size=items), rng.choice(
        np.array([-1, 1], np.float32), (items, dim)
    )


@lru_cache(maxsize=1)
def _planes(key: int, dim: int, count: int) -> torch.Tensor:
    return torch.tensor(np.random.default_rng(key).standard_normal((dim, count), np.float32))
