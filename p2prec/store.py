"""The item store: an (items, dim) table, known only by what can be done with its rows."""

from __future__ import annotations

import os
import tempfile
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from p2prec import kernels
from p2prec.errors import RunError
from p2prec.late import torch
from p2prec.messages.gradient import Gradient, as_array
from p2prec.precision import Precision

# Large enough for huge pages, which the random access to rows benefits from.
_SLAB_BYTES = 64 << 20


class ItemStore(ABC):
    __slots__ = ()

    @staticmethod
    def of(table: torch.Tensor) -> ItemStore:
        """One that works in the memory of this float32 tensor."""
        return DenseStore(table.numpy())

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, rows: torch.Tensor | None = None) -> torch.Tensor:
        """A copy of the given rows, or of all."""

    def view(self) -> torch.Tensor:
        """Every row, without a copy where that can be. Never write to it."""
        return self.read()

    @abstractmethod
    def add(self, gradient: Gradient, scale: float = 1.0) -> bool:
        """Returns whether the rows that it changed are sound: finite, and not running away."""

    @abstractmethod
    def held(self) -> torch.Tensor:
        """The rows that may differ from the start, rising."""

    @abstractmethod
    def held_norms(self) -> torch.Tensor:
        """The norm of each of those."""

    def row_norms(self) -> torch.Tensor:
        return torch.from_numpy(kernels.tables.row_norms(self.view().numpy()))

    @abstractmethod
    def take(self, rows: torch.Tensor) -> torch.Tensor:
        """Read the given rows and leave zeros in their place."""

    def clear(self) -> None:
        self.take(self.held())

    @abstractmethod
    def state(self) -> Any:
        """What a checkpoint holds and a digest hashes. Only `restore` knows its form."""

    @abstractmethod
    def restore(self, state: Any) -> None: ...


class DenseStore(ItemStore):
    __slots__ = ("_bits",)

    def __init__(self, bits: np.ndarray) -> None:
        """It works in the memory of `bits`, whose type gives its `Precision`."""
        self._bits = bits

    def __len__(self) -> int:
        return len(self._bits)

    def read(self, rows: torch.Tensor | None = None) -> torch.Tensor:
        indices = np.arange(len(self)) if rows is None else as_array(rows, np.int64)
        out = torch.empty(len(indices), self._bits.shape[1])
        kernels.tables.gather(out.numpy(), self._bits, indices)
        return out

    def view(self) -> torch.Tensor:
        return Precision(self._bits.dtype).decode(self._bits)

    def add(self, gradient: Gradient, scale: float = 1.0) -> bool:
        rows, values = _rows_and_values(gradient, self._bits.shape[1])
        return kernels.tables.scatter_add(self._bits, rows, values, float(scale))

    def held(self) -> torch.Tensor:
        return torch.arange(len(self))

    def held_norms(self) -> torch.Tensor:
        return torch.from_numpy(kernels.tables.row_norms(self._bits))

    row_norms = held_norms

    def take(self, rows: torch.Tensor) -> torch.Tensor:
        values = self.read(rows)
        self._bits[rows.numpy()] = 0
        return values

    def state(self) -> np.ndarray:
        return self._bits

    def restore(self, state: np.ndarray) -> None:
        self._bits[...] = state.view(self._bits.dtype)


class BudgetedStore(ItemStore):
    """Keeps its pinned rows, and `budget` others: those furthest from the start."""

    __slots__ = ("_bits", "_change", "_count", "_items", "_length", "_slots", "_start")

    def __init__(
        self, length: int, start: np.ndarray, precision: Precision, budget: int, pinned: np.ndarray
    ) -> None:
        """`start` is (length, dim) and may be shared; or (0, dim), for zeros."""
        own = np.unique(pinned)
        room = min(budget + len(own), length)
        self._length, self._start, self._count = length, start, 0
        self._bits = precision.zeros(room, start.shape[1])
        self._items, self._slots = np.zeros(room, np.int32), np.arange(room, dtype=np.int32)
        self._change = np.zeros(room, np.float32)
        if len(own):
            self._add(own.astype(np.int64), np.zeros((len(own), start.shape[1]), np.float32), 1)
            self._change[: len(own)] = kernels.budget.PINNED

    def __len__(self) -> int:
        return self._length

    def read(self, rows: torch.Tensor | None = None) -> torch.Tensor:
        items, slots = self._items[: self._count], self._slots[: self._count]
        if rows is None:
            shape = self._length, self._bits.shape[1]
            out = torch.from_numpy(self._start).clone() if len(self._start) else torch.zeros(shape)
            out.numpy()[items] = DenseStore(self._bits).read(torch.from_numpy(slots)).numpy()
            return out
        wanted = as_array(rows, np.int64)
        if len(self._start):
            out = DenseStore(self._start).read(rows)
        else:
            self._in_order(wanted)
            out = torch.zeros(len(wanted), self._bits.shape[1])
        kernels.budget.overlay(out.numpy(), wanted, self._bits, items, slots)
        return out

    def add(self, gradient: Gradient, scale: float = 1.0) -> bool:
        rows, values = _rows_and_values(gradient, self._bits.shape[1])
        return (
            self._add(rows, values, scale)
            if self._in_order(rows)
            else self.add(gradient.merged(), scale)
        )

    def _add(self, rows: np.ndarray, values: np.ndarray, scale: float) -> bool:
        own = self._bits, self._items, self._slots, self._change, self._count, self._start
        self._count, sound = kernels.budget.add(*own, rows, values, float(scale))
        return sound

    def _in_order(self, rows: np.ndarray) -> bool:
        if (order := kernels.tables.in_order(rows, self._length)) < 0:
            raise IndexError("An item index is outside the table.")
        return bool(order)

    def held(self) -> torch.Tensor:
        return torch.from_numpy(self._items[: self._count].astype(np.int64))

    def held_norms(self) -> torch.Tensor:
        return torch.from_numpy(kernels.tables.row_norms(self._bits)[self._slots[: self._count]])

    def take(self, rows: torch.Tensor) -> torch.Tensor:
        values = self.read(rows)
        distinct = rows if self._in_order(as_array(rows, np.int64)) else rows.unique()
        self.add(Gradient(distinct, values if distinct is rows else self.read(distinct)), -1)
        return values

    def state(self) -> list[np.ndarray]:
        count = self._count
        return [self._items[:count], self._change[:count], self._bits[self._slots[:count]]]

    def restore(self, state: list[np.ndarray]) -> None:
        count = self._count = len(state[0])
        self._items[:count], self._change[:count], self._bits[:count] = state
        self._slots[:] = np.arange(len(self._slots))


def _rows_and_values(gradient: Gradient, dim: int) -> tuple[np.ndarray, np.ndarray]:
    rows, values = as_array(gradient.rows, np.int64), as_array(gradient.values, np.float32)
    if values.shape != (len(rows), dim):
        raise ValueError(f"Gradient values have shape {values.shape}, not {(len(rows), dim)}.")
    return rows, values


class Allocator:
    """Makes one actor's tables, each with a `budget` of rows, or whole if that is 0.

    Whole ones get `memory` bytes in all, and then go to `folder`.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        precision: Precision,
        budget: int = 0,
        memory: float = float("inf"),
        folder: str | None = None,
    ) -> None:
        self._shape, self._precision, self._memory, self._folder = shape, precision, memory, folder
        self.budget = budget
        self._stride = -(-shape[0] * shape[1] // 32) * 32
        self._free: list[np.ndarray] = []
        self._allocated = 0

    def blank(self) -> ItemStore:
        """A table of zeros."""
        if not self.budget:
            return DenseStore(self.zeros())
        return self.budgeted(np.zeros((0, self._shape[1]), np.float32), np.zeros(0, np.int64))

    def budgeted(self, start: np.ndarray, pinned: np.ndarray) -> ItemStore:
        return BudgetedStore(self._shape[0], start, self._precision, self.budget, pinned)

    def zeros(self) -> np.ndarray:
        """The memory of a whole table."""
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
