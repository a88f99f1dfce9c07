"""The formats in which real numbers are stored and sent. Arithmetic is always float32."""

from __future__ import annotations

import math
from collections.abc import Callable
from enum import Enum

import numpy as np

from p2prec.late import torch

_CACHE_LINE = 64


class Precision(Enum):
    """The value is the type of array that holds the bits, which is how kernels tell them apart.

    Neither numpy nor numba has both half types.
    """

    float32 = np.dtype(np.float32)
    float16 = np.dtype(np.uint16)
    bfloat16 = np.dtype(np.int16)

    @property
    def bytes(self) -> int:
        return self.value.itemsize

    def zeros(self, *shape: int) -> np.ndarray:
        return self._aligned(np.zeros, shape)

    def copied(self, bits: np.ndarray) -> np.ndarray:
        (copy := self._aligned(np.empty, bits.shape))[...] = bits
        return copy

    def _aligned(self, make: Callable[..., np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
        """On a cache line: kernels are faster so, and torch's results can depend on alignment."""
        size = self.bytes * math.prod(shape)
        memory = make(size + _CACHE_LINE, np.uint8)
        return memory[-memory.ctypes.data % _CACHE_LINE :][:size].view(self.value).reshape(shape)

    def encode(self, values: np.ndarray) -> np.ndarray:
        """A rounded copy."""
        bits = self.zeros(*values.shape)
        self._typed(bits).copy_(torch.from_numpy(values))
        return bits

    def decode(self, bits: np.ndarray) -> torch.Tensor:
        """As float32; the same memory, if that is what it holds."""
        return self._typed(bits).float()

    def _typed(self, bits: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(bits).view(getattr(torch, self.name))
