"""The item store: an (items, dim) table, known only by what can be done with its rows."""

from __future__ import annotations

import os
import tempfile

import numpy as np

from p2prec import kernels
from p2prec.errors import RunError
from p2prec.late import torch
from p2prec.messages.gradient import Gradient, as_array
from p2prec.precision import Precision

# Large enough for huge pages, which the random access to rows benefits from.
_SLAB_BYTES = 64 << 20


class ItemStore:
    __slots__ = ("_bits",)

    def __init__(self, bits: np.ndarray) -> None:
        """It works in the memory of `bits`, whose type gives its `Precision`."""
        self._bits = bits

    @classmethod
    def of(cls, table: torch.Tensor) -> ItemStore:
        """One that works in the memory of this float32 tensor."""
        return cls(table.numpy())

    def __len__(self) -> int:
        return len(self._bits)

    def read(self, rows: torch.Tensor | None = None) -> torch.Tensor:
        """A copy of the given rows, or of all."""
        indices = np.arange(len(self)) if rows is None else as_array(rows, np.int64)
        out = torch.empty(len(indices), self._bits.shape[1])
        kernels.tables.gather(out.numpy(), self._bits, indices)
        return out

    def view(self) -> torch.Tensor:
        """Every row, without a copy where that can be. Never write to it."""
        return Precision(self._bits.dtype).decode(self._bits)

    def add(self, gradient: Gradient, scale: float = 1.0) -> bool:
        """Returns whether the rows that it changed are sound: finite, and not running away."""
        rows, values = as_array(gradient.rows, np.int64), as_array(gradient.values, np.float32)
        expected = (len(rows), self._bits.shape[1])
        if values.shape != expected:
            raise ValueError(f"Gradient values have shape {values.shape}, not {expected}.")
        return kernels.tables.scatter_add(self._bits, rows, values, float(scale))

    def row_norms(self) -> torch.Tensor:
        return torch.from_numpy(kernels.tables.row_norms(self._bits))

    def take(self, rows: torch.Tensor) -> torch.Tensor:
        """Read the given rows and leave zeros in their place."""
        values = self.read(rows)
        self._bits[rows.numpy()] = 0
        return values

    def clear(self) -> None:
        self._bits[...] = 0

    def state(self) -> np.ndarray:
        """What a checkpoint holds and a digest hashes. Only `restore` knows its form."""
        return self._bits

    def restore(self, state: np.ndarray) -> None:
        self._bits[...] = state.view(self._bits.dtype)


class Allocator:
    """Room for one actor's tables: `memory` bytes of it in memory, and the rest in `folder`."""

    def __init__(
        self,
        shape: tuple[int, int],
        precision: Precision,
        memory: float = float("inf"),
        folder: str | None = None,
    ) -> None:
        self._shape, self._precision, self._memory, self._folder = shape, precision, memory, folder
        self._stride = -(-shape[0] * shape[1] // 32) * 32
        self._free: list[np.ndarray] = []
        self._allocated = 0

    def zeros(self) -> np.ndarray:
        if not self._free:
            room = min(_SLAB_BYTES, max(self._allocated, 1 << 22))
            count = max(1, room // (self._stride * self._precision.bytes))
            self._free = list(self._slab(count)[::-1])
        return self._free.pop()[: self._shape[0] * self._shape[1]].reshape(self._shape)

    def _slab(self, count: int) -> np.ndarray:
        size = count * self._stride * self._precision.bytes
        self._allocated += size
        if self._allocated <= self._memory:
            return self._precision.zeros(count, self._stride)
        try:
            # The file has no name, so it goes when the process does, however that ends.
            with tempfile.TemporaryFile(dir=self._folder) as file:
                # A write to a mapped hole on a full disk would kill the process.
                if hasattr(os, "posix_fallocate"):
                    os.posix_fallocate(file.fileno(), 0, size)
                mapped = np.memmap(file, self._precision.value, "w+", shape=(count, self._stride))
                return np.asarray(mapped)
        except OSError as error:
            raise RunError(
                f"Cannot keep item tables in {self._folder}: {error.strerror}. "
                "Make room there, or set storage.folder."
            ) from error
