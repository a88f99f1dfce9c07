"""FL-WBC's noise, of which a sender needs a whole table in every round."""

import numpy as np
import torch

from p2prec.kernels.draws import draw_bits
from p2prec.kernels.simd import kernel

# Sixteen random bits pick one of these equally likely values, so no draw needs a logarithm.
_SIGNED = (np.arange(2**16) + 0.5) / 2**15 - 1
_QUANTILES = np.copysign(np.log(np.abs(_SIGNED)), _SIGNED).astype(np.float32)


def masked_noise(
    count: int, rows: np.ndarray, change: np.ndarray, scale: float, key: int
) -> torch.Tensor:
    """(count, width) Laplace noise; zero where it is smaller than the `change` of these `rows`."""
    size = count * change.shape[1]
    flat = torch.empty(-(-size // 4) * 4)
    _draw(flat.numpy(), _QUANTILES, np.float32(scale), key)
    noise = flat[:size].view(count, change.shape[1])
    _mask(noise.numpy(), rows, change)
    return noise


@kernel
def _draw(out: np.ndarray, quantiles: np.ndarray, scale: float, key: int) -> None:
    words = np.empty(len(out) // 4, np.uint64)
    for i in range(len(words)):
        words[i] = draw_bits(key, i)
    picks = words.view(np.uint16)
    for i in range(len(out)):
        out[i] = scale * quantiles[picks[i]]


@kernel
def _mask(noise: np.ndarray, rows: np.ndarray, change: np.ndarray) -> None:
    for i, row in enumerate(rows):
        if not 0 <= row < len(noise):
            raise IndexError("An item index is outside the table.")
        for j in range(change.shape[1]):
            noise[row, j] = 0 if abs(change[i, j]) > abs(noise[row, j]) else noise[row, j]
