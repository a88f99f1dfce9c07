"""The one kind of message that peers send."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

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

    def largest_rows(self, share: float, of: int = 0, most: int = 0) -> Gradient:
        """Only the rows that `largest` picks by their norms."""
        rows, values, _ = self.arrays()
        chosen = largest(kernels.tables.row_norms(values), share, of, most)
        kept = torch.from_numpy(rows[chosen]), torch.from_numpy(values[chosen])
        return Gradient(*kept, self.network)

    def clip_rows_to_mean(self) -> Gradient:
        """Shrink each row whose norm is above their mean down to it."""
        norms = kernels.tables.row_norms(as_array(self.values, np.float32))
        by = shrinkage(torch.from_numpy(norms), norms.mean() if len(norms) else 0)
        return Gradient(self.rows, self.values * by[:, None], self.network)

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


def share_of(share: float, total: Any) -> Any:
    """Rounded up, and at least 1. `total` is a number, or a tensor of them in float64."""
    # A little is taken off, since 0.07 * 100 is a little over 7.
    count = -((5e-10 - share * total) // 1)
    return count + (count < 1)


def top(norms: np.ndarray, count: float) -> np.ndarray:
    """Up to `count` of the largest, the least of them first."""
    rest = max(len(norms) - int(count), 0)
    return np.partition(norms, rest)[rest:]


def largest(norms: np.ndarray, share: float, of: int = 0, most: int = 0) -> np.ndarray:
    """Positions of the largest `share` of those above zero, and of any that tie with them.

    With `of`, it is a share of that number. With `most`, it is lowered to so many.
    """
    if not len(filled := norms[norms > 0]):
        return np.zeros(0, np.int64)
    count = share_of(share, of or len(filled))
    return np.flatnonzero(norms >= top(filled, min(count, most or count))[0])


def shrinkage(norms: torch.Tensor, limit: float) -> torch.Tensor:
    """min(1, limit / norm): the factors that clip vectors of these norms."""
    if limit < 0:
        raise ValueError(f"A clipping limit cannot be negative; got {limit}.")
    bound = np.float32(limit)
    return torch.from_numpy(bound / np.maximum(norms.numpy(), max(bound, np.float32(1e-30))))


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
