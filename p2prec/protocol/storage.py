"""Where an actor keeps its peers' tables: in memory while its budget lasts, then on disk."""

import os
import tempfile
from typing import NamedTuple

import numpy as np

from p2prec.errors import RunError
from p2prec.messages.table import Table

# Large enough for huge pages, which the random access to rows benefits from.
_SLAB_BYTES = 64 << 20


class Allowance(NamedTuple):
    memory: float = float("inf")
    """Bytes of tables to keep in memory."""

    folder: str | None = None
    """Where the rest goes."""


class Storage:
    def __init__(self, items: int, dim: int, precision: str, allowance: Allowance) -> None:
        self._shape, self._dtype, self._allowance = (items, dim), np.dtype(precision), allowance
        self._stride = -(-items * dim * self._dtype.itemsize // 64) * 64
        self._free: list[np.ndarray] = []
        self._allocated = 0

    def table(self) -> Table:
        """A new table of zeros, aligned to a cache line."""
        if not self._free:
            count = max(1, min(_SLAB_BYTES, max(self._allocated, 1 << 22)) // self._stride)
            self._free = list(self._slab(count * self._stride).reshape(count, -1)[::-1])
        size = self._shape[0] * self._shape[1]
        return Table(self._free.pop().view(self._dtype)[:size].reshape(self._shape))

    def _slab(self, size: int) -> np.ndarray:
        self._allocated += size
        if self._allocated <= self._allowance.memory:
            slab = np.zeros(size + 64, np.uint8)
            return slab[-slab.ctypes.data % 64 :][:size]
        folder = self._allowance.folder
        try:
            # The file has no name, so it goes when the process does, however that ends.
            with tempfile.TemporaryFile(dir=folder) as file:
                # A write to a mapped hole on a full disk would kill the process.
                if hasattr(os, "posix_fallocate"):
                    os.posix_fallocate(file.fileno(), 0, size)
                return np.asarray(np.memmap(file, np.uint8, "w+", shape=size))
        except OSError as error:
            raise RunError(
                f"Cannot keep item tables in {folder}: {error.strerror}. "
                "Make room there, or set storage.folder."
            ) from error
