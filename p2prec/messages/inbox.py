"""What one receiver got in one round, and the fast operations that defenses are made of."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from p2prec import kernels
from p2prec.late import torch
from p2prec.messages.bundle import Messages
from p2prec.messages.gradient import Gradient, as_array

_SMALL_CATALOGUE = 2048
_NO_SCALES = np.zeros(0, np.float32)


@dataclass(frozen=True, slots=True, repr=False, eq=False)
class Inbox:
    """Messages in sender order, one from each sender.

    Dropping and scaling return a new inbox and copy no gradient. A per-sender tensor is
    (senders,). A per-row tensor has every row of every message, end to end.
    """

    _all: Messages
    _numbers: np.ndarray
    _weights: np.ndarray
    _scales: np.ndarray
    _network_scales: np.ndarray
    _row_scales: np.ndarray

    @classmethod
    def of(
        cls, messages: Messages, numbers: np.ndarray, weights: np.ndarray | None = None
    ) -> Inbox:
        ones = np.ones(len(numbers), np.float32)
        return cls(messages, numbers, ones if weights is None else weights, ones, ones, _NO_SCALES)

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[Gradient]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, position: int) -> Gradient:
        """A copy of one message, as scaled so far."""
        position = range(len(self))[position]
        message = self._all.view(self._numbers[position]).clone()
        if self._scales[position] != 1:
            message.values.mul_(float(self._scales[position]))
        if len(self._row_scales):
            first = self._lengths()[:position].sum()
            factors = self._row_scales[first : first + len(message.rows), None]
            message.values.mul_(torch.from_numpy(factors))
        if self._network_scales[position] != 1:
            message.network.mul_(float(self._network_scales[position]))
        return message

    @property
    def senders(self) -> torch.Tensor:
        """Stable ids, rising."""
        return torch.from_numpy(self._all.senders[self._numbers])

    @property
    def weights(self) -> torch.Tensor:
        """Each sender's weight in `mean`."""
        return torch.from_numpy(self._weights.copy())

    def silenced(self) -> torch.Tensor:
        """A mask of the senders whose weight or scale is zero, or the scale of every row."""
        silent = (self._weights == 0) | (self._scales == 0)
        if not self._row_scales.all():
            lengths = self._lengths()
            owners = np.repeat(np.arange(len(self)), lengths)[self._row_scales != 0]
            silent |= (np.bincount(owners, minlength=len(self)) == 0) & (lengths > 0)
        return torch.from_numpy(silent)

    def voting(self) -> Inbox:
        """Without the silenced senders, who have no say in a median or any other vote."""
        silent = self.silenced()
        return self.keep(~silent) if silent.numpy().any() else self

    def lengths(self) -> torch.Tensor:
        """How many rows each sender touched."""
        return torch.from_numpy(self._lengths())

    def rows(self) -> torch.Tensor:
        """The item of each row."""
        return torch.from_numpy(self._per_row(self._all.rows_at, np.int32)).long()

    def row_norms(self) -> torch.Tensor:
        """The norm of each row."""
        norms = self._per_row(self._all.row_norms_at, np.float32)
        if len(self._row_scales):
            norms *= np.abs(self._row_scales)
        if (self._scales != 1).any():
            norms *= np.repeat(np.abs(self._scales), self._lengths())
        return torch.from_numpy(norms)

    def kth_row_norm(self, k: int) -> torch.Tensor:
        """Each sender's k-th largest row norm, or its smallest if it sent fewer rows."""
        if k < 1:
            raise ValueError(f"k must be at least 1, not {k}.")
        if not len(self._row_scales):
            norms = self._all.kth_row_norms(k)[self._numbers]
            return torch.from_numpy(norms * np.abs(self._scales))
        norms = self.row_norms().numpy()
        return torch.from_numpy(kernels.tables.kth_largest(norms, self._lengths(), k))

    def norms(self, network: bool = False) -> torch.Tensor:
        """Each sender's item-gradient norm; with `network`, the norm of its whole message."""
        if len(self._row_scales):
            lengths, norms = self._lengths(), np.zeros(len(self), np.float32)
            starts = (lengths.cumsum() - lengths)[lengths > 0]
            squares = np.square(self.row_norms().numpy(), dtype=np.float64)
            norms[lengths > 0] = np.sqrt(np.add.reduceat(squares, starts))
        else:
            norms = self._all.norms[self._numbers] * np.abs(self._scales)
        if network:
            norms = np.hypot(norms, self.network_norms().numpy())
        return torch.from_numpy(norms)

    def network_norms(self) -> torch.Tensor:
        """The norm of each sender's network gradient."""
        norms = self._all.network_norms[self._numbers]
        return torch.from_numpy(norms * np.abs(self._network_scales))

    def dot(self, gradient: Gradient) -> torch.Tensor:
        """The inner product of each sender's item gradient with that of `gradient`."""
        dim = self._all.format.dim
        if gradient.values.shape != (len(gradient.rows), dim):
            raise ValueError(f"Expected rows of {dim} values, not {tuple(gradient.values.shape)}.")
        if not kernels.tables.in_order(as_array(gradient.rows, np.int64), self._all.format.items):
            gradient = gradient.merged()
        present, places, batch = self._renumbered(gradient.rows)
        values, slots = as_array(gradient.values, np.float32), _slots(len(present), places)
        return torch.from_numpy(kernels.fan_in.dot_each(values, slots, *batch))

    def network_dot(self, gradient: Gradient) -> torch.Tensor:
        """The inner product of each sender's network gradient with that of `gradient`."""
        network, size = as_array(gradient.network, np.float32), self._all.format.network
        if network.shape not in ((0,), (size,)):
            raise ValueError(f"The network has {size} weights, not {network.shape}.")
        # As messages of one wide row, that of item 0.
        item, ones = np.zeros(1, np.int32), np.ones(len(self), np.int64)
        where = ones * item.ctypes.data, self._all.network_at[self._numbers], ones
        scales = self._network_scales, _NO_SCALES, self._all.kind
        return torch.from_numpy(kernels.fan_in.dot_each(network[None], item, *where, *scales))

    def distances_to(self, gradient: Gradient, network: bool = False) -> torch.Tensor:
        """From each sender's item gradient to `gradient`, whose rows must be distinct.

        With `network`, between whole messages.
        """
        squares = np.square(self.norms(network).numpy(), dtype=np.float64) + gradient.norm() ** 2
        squares -= 2 * self.dot(gradient).numpy()
        if network:
            squares += float(gradient.network.norm()) ** 2 - 2 * self.network_dot(gradient).numpy()
        return torch.from_numpy(np.sqrt(squares.clip(min=0)).astype(np.float32))

    def at(self, rows: torch.Tensor) -> torch.Tensor:
        """(senders, len(rows), dim): each sender's values at the given items."""
        present, wanted, batch = self._renumbered(rows)
        slots, places = _slots(len(present), wanted), np.arange(len(wanted))
        values = torch.empty(len(self), len(wanted), self._all.format.dim)
        kernels.fan_in.pick(values.numpy(), slots, *batch)
        # An item asked for twice was written to one of its places only.
        repeats = np.flatnonzero(slots[wanted] != places)
        values.numpy()[:, repeats] = values.numpy()[:, slots[wanted[repeats]]]
        return values

    def distances(self) -> torch.Tensor:
        """(senders, senders) squared distances between whole messages."""
        shape = self._all.format
        gram = kernels.by_item.products(self._item_groups()[1], len(self), shape.dim)
        if shape.network:
            gram += kernels.by_item.products(self._network_groups(), len(self), shape.network)
        squares = gram.diagonal()
        return torch.from_numpy(np.maximum(squares[:, None] + squares - 2 * gram, 0))

    def keep(self, mask: torch.Tensor) -> Inbox:
        """Only the senders where the boolean `mask` is true."""
        mask = torch.as_tensor(mask)
        if mask.dtype != torch.bool:
            raise TypeError(f"keep takes a boolean mask over the senders, not {mask.dtype}.")
        kept = _checked(mask, len(self), np.bool_)
        row_scales = self._row_scales
        if len(row_scales):
            row_scales = row_scales[np.repeat(kept, self._lengths())]
        columns = self._numbers, self._weights, self._scales, self._network_scales
        numbers, weights, scales, network_scales = (column[kept] for column in columns)
        return Inbox(self._all, numbers, weights, scales, network_scales, row_scales)

    def scale(self, factors: torch.Tensor, network: bool = False) -> Inbox:
        """Multiply each sender's item gradient, and with `network` its network gradient too."""
        by = _checked(factors, len(self), np.float32)
        network_scales = self._network_scales * by if network else self._network_scales
        return replace(self, _scales=self._scales * by, _network_scales=network_scales)

    def scale_rows(self, factors: torch.Tensor) -> Inbox:
        """Multiply each row."""
        by = _checked(factors, self._lengths().sum(), np.float32)
        return replace(self, _row_scales=self._row_scales * by if len(self._row_scales) else by)

    def weigh(self, weights: torch.Tensor) -> Inbox:
        """Multiply each sender's weight in `mean`. Unlike a scale, weights are normalised."""
        by = _checked(weights, len(self), np.float32)
        if (by < 0).any():
            raise ValueError(f"A weight cannot be negative; got {by.min():g}.")
        product = self._weights * by.astype(np.float64)
        largest = product.max(initial=0)
        # Only their ratios count, and their sum must fit a float32.
        unit = largest if largest > 1e30 or 0 < largest < 1e-30 else 1
        return replace(self, _weights=(product / unit).astype(np.float32))

    def clip(self, limit: float, network: bool = False) -> Inbox:
        """Shrink each message whose norm is above `limit` down to it."""
        return self.scale(shrinkage(self.norms(network), limit), network)

    def clip_rows(self, limit: float) -> Inbox:
        """Shrink each row whose norm is above `limit` down to it."""
        return self.scale_rows(shrinkage(self.row_norms(), limit))

    def clip_networks(self, limit: float) -> Inbox:
        """Shrink each network gradient whose norm is above `limit` down to it."""
        factors = shrinkage(self.network_norms(), limit).numpy()
        return replace(self, _network_scales=self._network_scales * factors)

    def without_network(self) -> Inbox:
        """The item gradients alone, on which every rule is quicker."""
        items_only = copy(self._all)
        items_only.format = items_only.format._replace(network=0)
        return replace(self, _all=items_only, _network_scales=np.zeros(len(self), np.float32))

    def mean(self) -> Gradient:
        """The weighted mean. A row that a sender did not touch counts as zero."""
        items, dim, network_size, _ = self._all.format
        shares = self._weights / (self._weights.sum() or np.float32(1))
        batch = self._batch(shares * self._scales)
        rows, values = kernels.fan_in.sum_rows(batch, items, dim)
        network = torch.empty(network_size)
        if network_size:
            where = self._all.network_at[self._numbers]
            kernels.fan_in.sum_vectors(
                network.numpy(), where, shares * self._network_scales, batch.kind
            )
        return Gradient(rows, values, network)

    def trimmed_mean(self, share: float, touched_only: bool = False) -> Gradient:
        """Per coordinate, the plain mean without floor(share * senders) values at each end.

        Any share above 0 trims at least one. With `touched_only`, an item's values come only from
        the senders that touched it.
        """
        if not 0 <= share <= 0.5:
            raise ValueError(f"The share to trim must be from 0 to 0.5, not {share}.")
        return self.voting()._vote(kernels.by_item.trimmed_mean, float(share), touched_only)

    def median(self, touched_only: bool = False) -> Gradient:
        """The median of each coordinate."""
        return self.trimmed_mean(0.5, touched_only)

    def nearest_to_mean(self, touched_only: bool = False) -> Gradient:
        """For each item, and for the network, the one received gradient closest to their mean."""
        return self.voting()._vote(kernels.by_item.nearest_to_mean, touched_only)

    def around_median(self, drop: int) -> Gradient:
        """Per coordinate, the plain mean without the `drop` values furthest from the median."""
        voting = self.voting()
        if not 0 <= drop < max(len(voting), 1):
            raise ValueError(f"Cannot drop {drop} of {len(voting)} values: one must be left.")
        return voting._vote(kernels.bulyan.around_median, int(drop))

    def bulyan_by_item(self, share: float) -> Gradient:
        """Bulyan for each item among the senders that touched it, `share` of them hostile."""
        if not 0 <= share <= 1:
            raise ValueError(f"The hostile share must be from 0 to 1, not {share}.")
        return self.voting()._vote(kernels.bulyan.by_item, float(share))

    def _vote(self, rule: Callable[..., None], *settings: object) -> Gradient:
        (rows, by_item), (_, dim, network_size, _) = self._item_groups(), self._all.format
        values, network = torch.zeros(len(rows), dim), torch.zeros(1, network_size)
        for out, groups in (values, by_item), (network, self._network_groups()):
            if len(self):
                rule(out.numpy(), groups, len(self), *settings)
        return Gradient(torch.from_numpy(rows), values, network[0])

    def _lengths(self) -> np.ndarray:
        return self._all.lengths[self._numbers]

    def _per_row(self, addresses: np.ndarray, dtype: type) -> np.ndarray:
        lengths = self._lengths()
        out: np.ndarray = np.empty(lengths.sum(), dtype)
        kernels.fan_in.concatenate(out, addresses[self._numbers], lengths)
        return out

    def _batch(self, scales: np.ndarray) -> kernels.fan_in.Batch:
        everyone, numbers = self._all, self._numbers
        where = everyone.rows_at[numbers], everyone.values_at[numbers]
        return kernels.fan_in.Batch(
            *where, self._lengths(), scales, self._row_scales, everyone.kind
        )

    def _renumbered(
        self, also: torch.Tensor | None = None
    ) -> tuple[np.ndarray, np.ndarray, kernels.fan_in.Batch]:
        """See `fan_in.renumbered`. A small catalogue is taken whole."""
        items, batch = self._all.format.items, self._batch(self._scales)
        rows = np.zeros(0, np.int64) if also is None else as_array(also, np.int64)
        if kernels.tables.in_order(rows, items) < 0:
            raise IndexError("An item index is outside the table.")
        if items <= _SMALL_CATALOGUE:
            return np.arange(items), rows, batch
        return kernels.fan_in.renumbered(batch, items, rows)

    def _item_groups(self) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        """Items, and what each sender says about them."""
        rows, _places, batch = self._renumbered()
        return rows, kernels.by_item.group(*batch, len(rows), self._all.format.dim)

    def _network_groups(self) -> tuple[np.ndarray, ...]:
        """The network as a single wide item that every sender touched."""
        where = np.append(
            self._all.network_at[self._numbers], np.zeros(kernels.by_item.AHEAD, np.int64)
        )
        owners = np.arange(len(self), dtype=np.int32)
        return np.array([0, len(self)]), where, self._network_scales, owners, self._all.kind


def shrinkage(norms: torch.Tensor, limit: float) -> torch.Tensor:
    """min(1, limit / norm): the factors that clip vectors of these norms."""
    if limit < 0:
        raise ValueError(f"A clipping limit cannot be negative; got {limit}.")
    bound = np.float32(limit)
    return torch.from_numpy(bound / np.maximum(norms.numpy(), max(bound, np.float32(1e-30))))


def _slots(count: int, wanted: np.ndarray) -> np.ndarray:
    """For each of `count` items, a place of it in `wanted`, or -1."""
    slots = np.full(count, -1, np.int32)
    slots[wanted] = np.arange(len(wanted))
    return slots


def _checked(tensor: torch.Tensor, length: int, dtype: type) -> np.ndarray:
    """A private copy of a method's per-sender or per-row tensor, safe for the kernels."""
    array = as_array(torch.as_tensor(tensor), dtype).copy()
    if array.shape != (length,):
        raise ValueError(f"Expected a tensor of shape ({length},), not {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError("A weight or scale is NaN or infinite.")
    return array
