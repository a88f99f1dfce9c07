"""Dropout masks from a keyed stream, many times faster than torch's on a CPU."""

import math

import numpy as np
import torch

from p2prec.kernels.draws import draw_mask
from p2prec.kernels.simd import LANES, kernel, splat, store, where_bits


def masks(key: int, rate: float, *shape: int) -> torch.Tensor:
    """Zeros with probability `rate`, and otherwise 1 / (1 - rate)."""
    size = math.prod(shape)
    out = np.empty(size + LANES, np.float32)
    _fill(out, key, 1 - rate)
    return torch.from_numpy(out[:size].reshape(shape))


@kernel
def _fill(out: np.ndarray, key: int, keep: float) -> None:
    bits = np.empty(len(out) // LANES, np.uint16)
    for i in range(len(bits)):
        bits[i] = draw_mask(key, i, keep)
    for i in range(len(bits)):
        store(out, i * LANES, where_bits(bits[i], splat(1 / keep)))
