"""MinHash (Broder 1997) of the items that a peer has come to like."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
from pydantic import Field
from xxhash import xxh32_intdigest

from p2prec import kernels
from p2prec.interfaces import NeighborRule, Profile
from p2prec.late import torch


class MinHash(NeighborRule):
    """Jaccard similarity of the sets of items whose scores rose most, estimated by MinHash.

    The share of equal positions in two signatures estimates |A and B| / |A or B|.
    """

    permutations: int = Field(512, ge=1, le=2**15)
    """Length of the signature."""

    threshold: float = Field(0.5, gt=0, le=1)
    """An item counts if its score rose by at least this share of the largest rise."""

    def signature(self, profile: Profile) -> np.ndarray:
        rise = profile.rise()
        liked = np.flatnonzero((rise >= self.threshold * rise.max()) & (rise > 0))
        sketch = _empty(self.permutations, profile.key % 2**32).copy()
        sketch.update_batch([item.to_bytes(4) for item in liked.tolist()])
        return sketch.hashvalues.astype(np.uint32)

    def similarity(self, some: np.ndarray, everyone: np.ndarray) -> np.ndarray:
        return kernels.signatures.equal_shares(some, everyone)

    def centre(self, signatures: np.ndarray) -> np.ndarray:
        commonest = torch.from_numpy(signatures.astype(np.int64)).mode(dim=0).values
        return commonest.numpy().astype(np.uint32)

    def compares_pairwise(self) -> bool:
        return not self.overrides(MinHash.similarity)


@lru_cache(maxsize=1)
def _empty(permutations: int, seed: int) -> Any:
    import datasketch

    return datasketch.MinHash(num_perm=permutations, seed=seed, hashfunc=xxh32_intdigest)
