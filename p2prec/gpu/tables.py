"""`ItemStore` and `Adam` for a block of peers. `places` says which of the peers are meant.

`state` and `restore` take one peer's, in the form that those two classes give it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch

from p2prec import kernels
from p2prec.gpu.inboxes import Updates
from p2prec.gpu.memory import arange, bounds, down, owners, up, zeros
from p2prec.precision import Precision


class Adams:
    def __init__(self, values: torch.Tensor) -> None:
        """`values` is (peers, size)."""
        self.states = zeros(len(values), 3, values.shape[1])
        self.values, self._steps = self.states[:, 0], np.zeros(len(values), np.int64)
        self.values.copy_(values)

    def step(self, places: np.ndarray, slopes: torch.Tensor, size: float) -> torch.Tensor:
        """Returns a mask of those that are no longer sound."""
        unsound, width = zeros(len(places), dtype=torch.uint8), slopes.shape[1]
        if width:
            self._steps[places] += 1
            numbers, which = np.unique(self._steps[places], return_inverse=True)
            rates = np.array([kernels.adam.rates(n, size) for n in numbers], np.float32)[which]
            span, given = max(width // 1024, 1024), (up(places), slopes.contiguous(), up(rates))
            kernels.gpu.step_adam(
                -(-width // span), len(places), self.states, *given, span, unsound
            )
        return unsound

    def state(self, place: int) -> list:
        state = down(self.states[place])
        return [state[0], state[1:], int(self._steps[place])]

    def restore(self, place: int, state: list) -> None:
        self.states[place], self._steps[place] = up(np.vstack(state[:2])), state[2]


class Tables(ABC):
    @abstractmethod
    def read(self, places: torch.Tensor, items: torch.Tensor) -> torch.Tensor:
        """The rows of these pairs, whose two parts are broadcast."""

    @abstractmethod
    def add(self, places: np.ndarray, updates: Updates) -> torch.Tensor:
        """Returns a mask of those that are no longer sound."""

    @abstractmethod
    def held(self, places: np.ndarray) -> torch.Tensor:
        """As `Updates.rows`."""

    @abstractmethod
    def state(self, place: int) -> Any: ...

    @abstractmethod
    def restore(self, place: int, state: Any) -> None: ...


class DenseTables(Tables):
    def __init__(self, memory: torch.Tensor, shape: tuple[int, int], precision: Precision) -> None:
        """A peer's table is the first part of its row of `memory`."""
        self._memory, self._precision = memory, precision
        self._tables = memory[:, : shape[0] * shape[1]].unflatten(1, shape)

    def read(self, places: torch.Tensor, items: torch.Tensor) -> torch.Tensor:
        return self._tables[places, items].float()

    def add(self, places: np.ndarray, updates: Updates) -> torch.Tensor:
        count, unsound = len(places), zeros(len(places), dtype=torch.uint8)
        narrow, which = self._precision is not Precision.float32, up(places)
        tables, at = (
            (self._memory[which].float(), arange(count)) if narrow else (self._memory, which)
        )
        given = updates.rows, updates.factors, updates.firsts, updates.values
        parts = -(-updates.rows.shape[1] // kernels.gpu.STEP_ROWS)
        kernels.gpu.step_rows(parts, count, tables, at, *given, unsound)
        if narrow:
            self._memory[which] = tables.to(self._memory.dtype)
        return unsound

    def held(self, places: np.ndarray) -> torch.Tensor:
        return arange(self._tables.shape[1], torch.int32).repeat(len(places), 1)

    def state(self, place: int) -> np.ndarray:
        return down(self._precision.bits(self._tables[place]))

    def restore(self, place: int, state: np.ndarray) -> None:
        self._tables[place] = up(self._precision.typed(state))


class BudgetedTables(Tables):
    """All peers' slots lie end to end, by rising item and with the free ones last.

    A slot's key is place * (items + 1) + item, so all keys rise too. A free slot has the item
    `items`, and a change of -1. One more slot at the end takes the writes of fillers.
    """

    def __init__(
        self, start: torch.Tensor, precision: Precision, budget: int, pinned: list[np.ndarray]
    ) -> None:
        self._items, self._precision = len(start), precision
        self._start = torch.cat([start, zeros(1, start.shape[1])])
        own = [np.unique(items) for items in pinned]
        counts = np.array([len(items) for items in own])
        self._rooms = np.minimum(budget + counts, self._items)
        self._firsts = bounds(self._rooms)
        owner = owners(np.append(self._rooms, 1))
        self._keys = owner * (self._items + 1) + self._items
        self._change = zeros(len(owner)) - 1
        self._values = zeros(len(owner), start.shape[1], dtype=precision.dtype)
        items = up(np.concatenate(own).astype(np.int64))
        slots = up(self._firsts[:-1] - bounds(counts)[:-1])[owners(counts)] + arange(len(items))
        self._keys[slots] += items - self._items
        self._change[slots], self._values[slots] = torch.inf, start[items].to(precision.dtype)

    def read(self, places: torch.Tensor, items: torch.Tensor) -> torch.Tensor:
        wanted = places * (self._items + 1) + items
        slots = torch.searchsorted(self._keys, wanted)
        found = (self._keys[slots] == wanted)[..., None]
        return self._values[slots].float().where(found, self._start[items])

    def _slots(self, places: np.ndarray) -> torch.Tensor:
        columns = arange(int(self._rooms[places].max()))
        slots = up(self._firsts[places])[:, None] + columns
        return slots.where(columns < up(self._rooms[places])[:, None], len(self._keys) - 1)

    def held(self, places: np.ndarray) -> torch.Tensor:
        return (self._keys[self._slots(places)] % (self._items + 1)).int()

    def add(self, places: np.ndarray, updates: Updates) -> torch.Tensor:
        slots, held, none = self._slots(places), self.held(places), self._items
        (_, width), most, spare = updates.rows.shape, slots.shape[1], len(self._keys) - 1

        # The rows that are held take their steps.
        columns = torch.searchsorted(updates.rows, held).clamp_(max=width - 1)
        hit = (updates.rows.gather(1, columns) == held) & (updates.factors.gather(1, columns) != 0)
        steps = updates.at(columns).masked_fill_(~hit[..., None], 0)
        values = steps.add_(self._values[slots]).to(self._values.dtype)
        change, gaps = self._change[slots], self._start[held].sub_(values).square_().sum(dim=2)
        change = _ranked(gaps).where(hit & (change != torch.inf), change)

        # They compete with the others. Of those that tie, fresh ones and low items go first.
        gains = _ranked(updates.row_norms().square_()).masked_fill_(updates.factors == 0, -1)
        gains.scatter_reduce_(1, columns, torch.where(hit, -1, torch.inf), "amin")
        change, order = torch.cat([gains, change], dim=1).sort(stable=True)
        change, order = change[:, -most:], order[:, -most:]
        kept = (change >= 0) & (slots != spare).flip(1)
        items = torch.cat([updates.rows, held], dim=1).gather(1, order).masked_fill_(~kept, none)
        items, rising = items.sort()
        change, order = change.masked_fill(~kept, -1).gather(1, rising), order.gather(1, rising)

        fresh = updates.at(order.clamp(max=width - 1)).add_(self._start[items]).to(values.dtype)
        older = values[arange(len(places))[:, None], (order - width).clamp_(min=0)]
        values = fresh.where((order < width)[..., None], older)
        self._values[slots], self._change[slots] = values, change
        self._keys[slots] += items - held
        sizes = values.abs_().amax(dim=2).masked_fill_(items == none, 0)
        return (~(sizes < kernels.RUNAWAY).all(dim=1)).byte()

    def state(self, place: int) -> list[np.ndarray]:
        own = slice(*self._firsts[place : place + 2])
        bits = self._precision.bits(self._values[own])
        items, change, values = map(down, (self._keys[own], self._change[own], bits))
        count, items = (change >= 0).sum(), (items % (self._items + 1)).astype(np.int32)
        return [items[:count], change[:count], values[:count]]

    def restore(self, place: int, state: list[np.ndarray]) -> None:
        (items, change, values), first = state, int(self._firsts[place])
        own, free = slice(first, first + int(self._rooms[place])), self._rooms[place] - len(items)
        keys = np.append(items, np.full(free, self._items)) + place * (self._items + 1)
        self._keys[own] = up(keys)
        self._change[own] = up(np.append(change, np.full(free, -1, np.float32)))
        self._values[first : first + len(items)] = up(self._precision.typed(values))


def _ranked(change: torch.Tensor) -> torch.Tensor:
    largest = float(kernels.budget.LARGEST)
    return change.where(change < largest, largest)
