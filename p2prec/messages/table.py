"""An (items, dim) table stored in single or half precision. Arithmetic is always single."""

from __future__ import annotations

import numpy as np

from p2prec import kernels
from p2prec.deferred import torch
from p2prec.messages.gradient import Gradient, as_array


class Table:
    __slots__ = ("array", "raw")

    def __init__(self, array: np.ndarray) -> None:
        self.array = array
        # numba has no half type, so kernels take those bits as uint16.
        self.raw = array.view(np.uint16) if array.dtype == np.float16 else array

    def __len__(self) -> int:
        return len(self.array)

    def read(self, rows: torch.Tensor | None = None) -> torch.Tensor:
        """A copy of the given rows, or of all."""
        indices = np.arange(len(self)) if rows is None else as_array(rows, np.int64)
        out = torch.empty(len(indices), self.array.shape[1])
        kernels.tables.gather(out.numpy(), self.raw, indices)
        return out

    def view(self) -> torch.Tensor:
        """Every row, not to be written to: in single precision it is the table itself."""
        return torch.from_numpy(self.array) if self.raw is self.array else self.read()

    def add(self, gradient: Gradient, scale: float = 1.0) -> None:
        rows, values = as_array(gradient.rows, np.int64), as_array(gradient.values, np.float32)
        expected = (len(rows), self.array.shape[1])
        if values.shape != expected:
            raise ValueError(f"Gradient values have shape {values.shape}, not {expected}.")
        kernels.tables.scatter_add(self.raw, rows, values, float(scale))

    def row_norms(self) -> torch.Tensor:
        return torch.from_numpy(kernels.tables.row_norms(self.raw))

    def take(self, rows: torch.Tensor) -> torch.Tensor:
        """Read the given rows and leave zeros in their place."""
        values = self.read(rows)
        self.array[rows.numpy()] = 0
        return values
