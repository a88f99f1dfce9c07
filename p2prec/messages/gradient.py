"""The one kind of message that peers send."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from p2prec import kernels
from p2prec.late import torch


@dataclass(frozen=True, slots=True)
class Gradient:
    """A gradient of the shared parameters. Rows that it does not list are zero."""

    rows: torch.Tensor
    """(touched,) item indices."""

    values: torch.Tensor
    """(touched, dim)."""

    network: torch.Tensor = field(default_factory=lambda: torch.zeros(0))
    """The network's gradient, flat. Empty stands for zero."""

    @classmethod
    def of_table(cls, table: torch.Tensor, network: torch.Tensor | None = None) -> Gradient:
        """From an (items, dim) tensor, every row included."""
        return cls(torch.arange(len(table)), table, torch.zeros(0) if network is None else network)

    def dense(self, items: int) -> torch.Tensor:
        """The item gradient as (items, dim)."""
        return torch.zeros(items, self.values.shape[1]).index_add_(0, self.rows, self.values)

    def at(self, rows: torch.Tensor) -> torch.Tensor:
        """The (len(rows), dim) values at the given items."""
        merged = self if bool((self.rows.diff() > 0).all()) else self.merged()
        if not len(merged.rows):
            return torch.zeros(len(rows), self.values.shape[1])
        places = torch.searchsorted(merged.rows, rows).clamp_(max=len(merged.rows) - 1)
        return merged.values.index_select(0, places).mul_((merged.rows[places] == rows)[:, None])

    def select(self, keep: torch.Tensor) -> Gradient:
        """Only the rows that a mask or index over `rows` picks."""
        return Gradient(self.rows[keep], self.values[keep], self.network)

    def of_items(self, items: torch.Tensor) -> Gradient:
        """A copy with a row for each of these items, rising, and for no other."""
        rows = torch.from_numpy(np.unique(items.numpy()))
        return Gradient(rows, self.at(rows), self.network.clone())

    def norm(self) -> float:
        """The Euclidean norm of the item gradient."""
        return float(self.values.norm())

    def finite(self) -> bool:
        return all(np.isfinite(part).all() for part in self.arrays()[1:])

    def clone(self) -> Gradient:
        return Gradient(self.rows.clone(), self.values.clone(), self.network.clone())

    def __mul__(self, factor: float) -> Gradient:
        return Gradient(self.rows, self.values * factor, self.network * factor)

    __rmul__ = __mul__

    def __neg__(self) -> Gradient:
        return self * -1.0

    def __sub__(self, other: Gradient) -> Gradient:
        return self + -other

    def __add__(self, other: Gradient) -> Gradient:
        if len(self.network) and len(other.network):
            network = self.network + other.network
        else:
            network = self.network if len(self.network) else other.network
        return Gradient(*_sum_rows([self, other]), network)

    def merged(self) -> Gradient:
        """The same gradient with its rows in order, each once."""
        return Gradient(*_sum_rows([self]), self.network)

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows, values and network as the contiguous int64 and float32 that kernels take."""
        return (
            as_array(self.rows, np.int64),
            as_array(self.values, np.float32),
            as_array(self.network, np.float32),
        )


def as_array(tensor: torch.Tensor, dtype: type) -> np.ndarray:
    """A contiguous array, sharing the tensor's memory where it can."""
    return np.ascontiguousarray(
        (tensor.detach() if tensor.requires_grad else tensor).numpy(), dtype
    )


def _sum_rows(parts: list[Gradient]) -> tuple[torch.Tensor, torch.Tensor]:
    arrays = [part.arrays() for part in parts]
    dim = arrays[0][1].shape[-1]
    for rows, values, _ in arrays:
        # The kernel takes 32-bit indices. A negative one shifts to -1.
        if values.shape != (len(rows), dim) or (rows >> 31).any():
            raise ValueError(
                f"A gradient needs one row of {dim} values for each item index from 0 up; "
                f"got {len(rows)} indices and values of shape {values.shape}."
            )
    indices = [rows.astype(np.int32) for rows, _, _ in arrays]
    batch = kernels.fan_in.Batch(
        np.array([rows.ctypes.data for rows in indices]),
        np.array([values.ctypes.data for _, values, _ in arrays]),
        np.array([len(rows) for rows in indices]),
        np.ones(len(parts), np.float32),
        row_scales=np.zeros(0, np.float32),
        kind=np.zeros(0, np.float32),
    )
    return kernels.fan_in.sum_rows(batch, None, dim)
