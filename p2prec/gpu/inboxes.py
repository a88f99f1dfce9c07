"""`Gradient` and `Inbox` for a block of receivers. A method means what it does there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from p2prec import kernels
from p2prec.gpu.memory import arange, bounds, owners, up, zeros
from p2prec.messages.bundle import Bundle, MessageFormat
from p2prec.messages.gradient import share_of

_ROWS_IN_A_PART = 8
"""Of a message of mean length. With fewer, a thread spends its time on finding them."""


@dataclass(frozen=True, eq=False)
class Packed:
    """Messages end to end, with their rows rising. Values are rounded as sent, but float32."""

    items: int
    lengths: np.ndarray
    rows: torch.Tensor
    values: torch.Tensor
    networks: torch.Tensor

    @classmethod
    def of(cls, bundle: Bundle, format: MessageFormat) -> Packed:
        content = (up(format.precision.typed(a)).float() for a in (bundle.values, bundle.network))
        return cls(format.items, bundle.headers["length"], up(bundle.rows), *content)

    @classmethod
    def joined(cls, parts: Sequence[Packed]) -> Packed:
        if len(parts) == 1:
            return parts[0]
        content = zip(*((part.rows, part.values, part.networks) for part in parts), strict=True)
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(parts[0].items, lengths, *map(torch.cat, content))

    @cached_property
    def starts(self) -> torch.Tensor:
        return up(bounds(self.lengths))

    @cached_property
    def owners(self) -> torch.Tensor:
        return owners(self.lengths)

    @cached_property
    def row_norms(self) -> torch.Tensor:
        return self.values.norm(dim=1)

    @cached_property
    def norms(self) -> torch.Tensor:
        """(2, messages): of the item gradient, and of the network's."""
        squares = self.row_norms.double().square()
        sums = torch.segment_reduce(squares, "sum", offsets=self.starts, unsafe=True)
        return torch.stack([sums.sqrt(), self.networks.norm(dim=1, dtype=torch.float64)]).float()

    @cached_property
    def cuts(self) -> torch.Tensor:
        """(messages, parts + 1): the rows at which each equal part of the catalogue begins."""
        parts = int(np.clip(self.lengths.mean() // _ROWS_IN_A_PART, 1, 1024))
        wanted = (
            arange(len(self.lengths))[:, None] * self.items
            + arange(parts + 1) * self.items // parts
        )
        return torch.searchsorted(self.owners * self.items + self.rows, wanted)

    @cached_property
    def by_norm(self) -> torch.Tensor:
        """Each row's message above its norm's bits, sorted. Norms are ordered as their bits are."""
        return (self.owners << 32 | self.row_norms.view(torch.int32)).sort().values

    def updates(self, numbers: np.ndarray) -> Updates:
        """One message for each peer of a block, or none for a -1."""
        lengths, which = self.lengths[numbers] * (numbers >= 0), up(numbers.clip(min=0))
        firsts, columns = self.starts[which], arange(max(int(lengths.max()), 1))
        present = columns < up(lengths)[:, None]
        rows = _padded(self.rows, firsts[:, None] + columns).masked_fill_(~present, self.items)
        network = self.networks[which].masked_fill_(up(numbers < 0)[:, None], 0)
        return Updates(rows, present.float(), firsts, self.values, network)


@dataclass(frozen=True, eq=False)
class Updates:
    """A gradient for each peer of a block."""

    rows: torch.Tensor
    """(peers, width) int32 items, rising. The catalogue's size fills up the short ones."""

    factors: torch.Tensor
    """(peers, width). The value of a row is its factor times values[first + column]."""

    firsts: torch.Tensor
    values: torch.Tensor
    network: torch.Tensor

    def row_norms(self) -> torch.Tensor:
        at = self.firsts[:, None] + arange(self.rows.shape[1])
        norms = _padded(self.values.norm(dim=1), at) * self.factors.abs()
        return norms.masked_fill_(self.factors == 0, 0)

    def at(self, columns: torch.Tensor) -> torch.Tensor:
        """(peers, any, dim): the values in these columns."""
        factors = self.factors.gather(1, columns)[..., None]
        values = _padded(self.values, self.firsts[:, None] + columns).mul_(factors)
        return values.masked_fill_(factors == 0, 0)

    def scaled(self, factors: torch.Tensor) -> Updates:
        """Each peer's rows times its factor."""
        return replace(self, factors=self.factors * factors[:, None])

    def largest_rows(self, share: float, of: int = 0, most: int = 0) -> Updates:
        norms, width = self.row_norms(), self.rows.shape[1]
        longest = min(int(share_of(share, of or width)), most or width, width)
        totals = torch.full_like(self.firsts, of) if of else (norms > 0).sum(dim=1)
        counts = _share_of(share, totals).clamp_(max=longest)
        floors = norms.topk(longest).values.gather(1, counts[:, None] - 1)
        # NaN stays, so that the step shows it.
        return replace(self, factors=self.factors * ~((norms < floors) | (norms == 0)))

    def clip_rows_to_mean(self) -> Updates:
        norms = self.row_norms()
        means = norms.sum(dim=1, dtype=torch.float64) / (self.factors != 0).sum(dim=1).clamp(min=1)
        return replace(self, factors=self.factors * _shrinkage(norms, means.float()[:, None]))


@dataclass(frozen=True, eq=False)
class Inboxes:
    """All tensors are (receivers, senders). A row is scaled, and then shrunk to its cap."""

    _all: Packed
    _widths: np.ndarray
    """By receiver: at least as many as the items that it is sent."""

    _numbers: torch.Tensor
    _scales: torch.Tensor
    _network_scales: torch.Tensor
    _caps: torch.Tensor
    _capped: bool = False

    @classmethod
    def of(cls, messages: Packed, numbers: np.ndarray, widths: np.ndarray) -> Inboxes:
        """`numbers` has each receiver's messages, and then -1."""
        ones = ((held := up(numbers)) >= 0).float()
        return cls(messages, widths, held, ones, ones, torch.full_like(ones, torch.inf))

    def clip(self, limit: float, network: bool = False) -> Inboxes:
        norms, network_norms = self._all.norms[:, self._numbers]
        if self._capped:
            norms = self._sum_largest(self._reaching(zeros(1, 1)), 2).sqrt().float()
        else:
            norms = norms * self._scales
        if network:
            norms = norms.hypot(network_norms * self._network_scales)
        by = _shrinkage(norms, limit)
        network_scales = self._network_scales * by if network else self._network_scales
        scaled = {"_scales": self._scales * by, "_caps": self._caps * by}
        return replace(self, _network_scales=network_scales, **scaled)  # type: ignore[arg-type]

    def clip_rows(self, limit: float | torch.Tensor) -> Inboxes:
        return replace(self, _caps=self._caps.clamp(max=limit), _capped=True)

    def clip_rows_to_largest(self, share: float) -> Inboxes:
        # The least of the largest is found bit by bit, from the smallest number above zero.
        least = zeros(len(self._numbers), 1, dtype=torch.int32)
        filled = self._reaching((least + 1).view(torch.float32)).sum(dim=1, keepdim=True)
        wanted = _share_of(share, filled)
        for bit in range(30, -1, -1):
            trial = least | 1 << bit
            enough = self._reaching(trial.view(torch.float32)).sum(dim=1, keepdim=True) >= wanted
            least = trial.where(enough, least)
        counts = self._reaching(floor := least.view(torch.float32))
        tied = counts.sum(dim=1, keepdim=True) - wanted
        total = self._sum_largest(counts, 1).sum(dim=1, keepdim=True) - tied * floor.double()
        return self.clip_rows((total / wanted).float())

    def _reaching(self, floors: torch.Tensor) -> torch.Tensor:
        """How many rows of each message have a norm of at least their receiver's floor."""
        least = self._numbers << 32 | (floors / self._scales).view(torch.int32)
        counts = self._ends - torch.searchsorted(self._all.by_norm, least)
        return counts * ((self._caps >= floors) & (self._scales > 0))

    @cached_property
    def _ends(self) -> torch.Tensor:
        return self._all.starts[self._numbers + 1]

    def _sum_largest(self, counts: torch.Tensor, power: int) -> torch.Tensor:
        sums = zeros(*counts.shape, dtype=torch.float64)
        links = (each.view(-1) for each in (sums, self._ends, counts, self._scales, self._caps))
        norms = self._all.by_norm.int().view(torch.float32)
        kernels.gpu.sum_largest(1, -(-sums.numel() // 32), *links, norms, power)
        return sums

    def mean(self) -> Updates:
        everyone, numbers, receivers = self._all, self._numbers, len(self._numbers)
        marks = zeros(receivers, everyone.items, dtype=torch.int32)
        kernels.gpu.mark(
            numbers.shape[1], receivers, marks, numbers, everyone.starts, everyone.rows
        )
        ranks, firsts = marks.cumsum_(dim=1), bounds(self._widths)
        wanted = 1 + arange(max(int(self._widths.max()), 1), torch.int32).repeat(receivers, 1)
        rows = torch.searchsorted(ranks, wanted, out_int32=True)

        shares = 1 / (numbers >= 0).sum(dim=1, keepdim=True).clamp_(min=1)
        sums, starts = zeros(int(firsts[-1]), everyone.values.shape[1]), up(firsts[:-1])
        links = numbers, shares * self._scales, shares * self._caps
        content = everyone.cuts, everyone.rows, everyone.row_norms, everyone.values
        parts = everyone.cuts.shape[1] - 1
        kernels.gpu.accumulate(parts, receivers, sums, starts, ranks, *links, *content)
        present = numbers >= 0
        # A filler has no weight, but must be a finite message: zero times NaN is NaN.
        fillers = numbers.where(present, numbers[:, :1].clamp(min=0))
        network = weighted_sums(everyone.networks, fillers, shares * self._network_scales)
        return Updates(rows, (rows < everyone.items).float(), starts, sums, network)


def weighted_sums(vectors: torch.Tensor, which: torch.Tensor, by: torch.Tensor) -> torch.Tensor:
    """For each row of `which`, the sum of those `vectors` times `by`, in order."""
    if not vectors.shape[1]:
        return zeros(len(which), 0)
    return torch.nn.functional.embedding_bag(which, vectors, mode="sum", per_sample_weights=by)


def _padded(values: torch.Tensor, at: torch.Tensor) -> torch.Tensor:
    """values[at], and anything where that is past the end."""
    if not len(values):
        return values.new_zeros(*at.shape, *values.shape[1:])
    return values[at.clamp(max=len(values) - 1)]


def _share_of(share: float, totals: torch.Tensor) -> torch.Tensor:
    return share_of(share, totals.double()).long()


def _shrinkage(norms: torch.Tensor, limit: float | torch.Tensor) -> torch.Tensor:
    return torch.where(norms > limit, limit / norms, 1)
