"""Random numbers inside kernels: draw number `index` of the stream `key` (see `streams`)."""

from typing import Any

import numpy as np

from p2prec.kernels.simd import inline
from p2prec.streams import GOLDEN_GAMMA, scramble

_scramble = inline(scramble)


@inline
def draw_bits(key: int, index: int) -> Any:
    return _scramble(np.uint64(key) + np.uint64(index + 1) * GOLDEN_GAMMA)


@inline
def draw_below(key: int, index: int, limit: int) -> Any:
    """A whole number from 0 to limit - 1."""
    return np.int64(((draw_bits(key, index) >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32))


@inline
def draw_mask(key: int, index: int, share: float) -> Any:
    """Sixteen bits, each set with probability `share`, to the nearest 1/4096.

    Each binary digit of the share folds in 16 random bits: OR for a one, AND for a zero.
    """
    digits = np.int64(share * 4096 + 0.5)
    mask = np.uint64(0)
    for word in range(3):
        bits = draw_bits(key, 3 * index + word)
        for part in range(4):
            mask = mask | bits if digits >> (4 * word + part) & 1 else mask & bits
            bits >>= np.uint64(16)
    return np.uint16(0xFFFF) if digits == 4096 else np.uint16(mask)
