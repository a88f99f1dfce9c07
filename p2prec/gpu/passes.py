"""A model's gradient and scores for a block of peers, from its own `piece_losses` and `score`.

Histories are cut into pieces of one length, which go through the model in batches of one size.
So the GPU's libraries always see the same shapes, and no peer's result depends on the others.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch

from p2prec import kernels
from p2prec.gpu import memory
from p2prec.gpu.inboxes import Packed
from p2prec.gpu.memory import arange, bounds, down, owners, up, zeros
from p2prec.interfaces.method import Hook
from p2prec.interfaces.model import Model, Pieces
from p2prec.runtime.machine import cores

_ENTRIES_FOR_A_THREAD = 100_000


class Weights(NamedTuple):
    """Of the peers in one call, in order."""

    users: torch.Tensor
    networks: torch.Tensor
    read: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
    """The item vectors for pairs of a peer's position and an item."""


class Drawn(NamedTuple):
    """Each peer's `Pairs`, end to end: an entry for each positive, and then for each negative."""

    histories: np.ndarray
    """Their lengths."""

    lengths: np.ndarray
    """How many distinct rows each has."""

    entries: torch.Tensor
    """(2, entries): the item, and its place among its peer's rows."""


class Passes:
    def __init__(self, model: Model, items: int, negatives: int, peers: int, values: int) -> None:
        """A batch is for at most `peers`, with at most `values` in item vectors or in networks."""
        self._model, self._items, self._negatives = model, items, negatives
        self._peers, self._values = peers, values

    def can_train(self, history: int) -> bool:
        return 0 < history < self._items and self._model.examples(history) > 0

    def draw(self, histories: np.ndarray, spans: np.ndarray, keys: np.ndarray) -> Drawn:
        """On the CPU's cores. A peer's history is its span of `histories`."""
        sizes = spans[:, 1] - spans[:, 0]
        firsts = bounds(sizes) * (1 + self._negatives)
        entries, lengths = np.empty((2, firsts[-1]), np.int32), np.empty(len(keys), np.int64)
        threads = int(np.clip(firsts[-1] // _ENTRIES_FOR_A_THREAD, 1, cores()))
        cuts = np.searchsorted(firsts, np.linspace(0, firsts[-1], threads + 1))

        def draw(some: slice) -> None:
            given = histories, spans[some], keys[some], self._items, self._negatives
            kernels.sampling.pairs_of_each(*given, firsts[some], entries, lengths[some])

        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(draw, (slice(*ends) for ends in pairwise(cuts))))
        return Drawn(sizes, lengths, up(entries))

    def gradients(
        self, drawn: Drawn, weights: Weights, keys: np.ndarray, round: int
    ) -> tuple[Packed, torch.Tensor]:
        """Each peer's message before rounding, and the gradient of its user vector."""
        model, sizes, per_positive = self._model, drawn.histories, self._negatives
        counts = np.ones_like(sizes) if model.sequential else -(-sizes // model.piece)
        owner, firsts = owners(counts), up(bounds(counts))
        size, first = (
            up(each)[owner, None] for each in (sizes, bounds(sizes) * (1 + per_positive))
        )
        # Pieces are counted from a history's end. A filler repeats its first item, with no loss.
        later = arange(len(owner)) - firsts[owner]
        steps = size - model.piece * (1 + later[:, None]) + arange(model.piece)
        real, steps = steps >= 0, steps.clamp(min=0)
        negatives = (first + size + steps * per_positive)[..., None] + arange(per_positive)
        entries = torch.cat([(first + steps)[..., None], negatives], dim=2)
        distinct, which = np.unique(sizes, return_inverse=True)
        shares = 1 / np.array([model.examples(int(each)) for each in distinct], np.float32)[which]

        items, share, key = drawn.entries[0][entries], up(shares)[owner], up(keys)[owner]
        slopes = []
        for batch, count in self._batches(len(owner), entries[0].numel()):
            peers = owner[batch]
            vectors = weights.read(peers[:, None, None], items[batch])
            given = weights.users[peers], weights.networks[peers], vectors, real[batch], key[batch]
            with self._in_the_model(round):
                slopes.append([part[:count] for part in self._slopes(Pieces(*given), share[batch])])
        users, networks, vectors = map(torch.cat, zip(*slopes, strict=True))

        places = up(bounds(drawn.lengths))[owners(sizes * (1 + per_positive))] + drawn.entries[1]
        rows = zeros(int(drawn.lengths.sum()), dtype=torch.int32)
        rows[places] = drawn.entries[0]
        # Unlike index_add_, this adds repeated rows in a fixed order.
        values = zeros(len(rows), model.dim).index_put_((places[entries],), vectors, True)
        sums = (_sums(part, firsts) for part in (networks, users))
        return Packed(self._items, drawn.lengths, rows, values, next(sums)), next(sums)

    def _slopes(self, pieces: Pieces, shares: torch.Tensor) -> tuple[torch.Tensor, ...]:
        leaves = [part.requires_grad_() for part in pieces[:3]]
        loss = (self._model.piece_losses(pieces) * shares[:, None]).sum()
        return torch.autograd.grad(loss, leaves, materialize_grads=True)

    def scores(
        self, weights: Weights, histories: list[np.ndarray], round: int
    ) -> Iterator[np.ndarray]:
        """Each peer's scores of every item."""
        model, length = self._model, self._model.piece * self._model.sequential
        latest = np.full((len(histories), length), -1)
        for row, history in zip(latest, histories if length else (), strict=False):
            row[length - min(len(history), length) :] = history[-length:]
        known = up(latest)
        for peers, count in self._batches(len(histories), self._items + length):
            users, networks, items = weights.users[peers], weights.networks[peers], known[peers]
            with torch.no_grad(), self._in_the_model(round):
                vectors = weights.read(peers[:, None], items.clamp(min=0))
                encoded = model.encode_pieces(users, networks, vectors, items >= 0)
                tables = weights.read(peers[:, None], arange(self._items))
                scores = torch.vmap(model.score)(encoded, networks, tables)
            yield from down(scores[:count])

    @contextmanager
    def _in_the_model(self, round: int) -> Iterator[None]:
        """Tensors that it makes are on the GPU, and a failure names it."""
        with (
            Hook(self._model, "a block of peers on the GPU", round),
            memory.watched(),
            torch.device(memory.DEVICE),
        ):
            yield

    def _batches(self, total: int, vectors: int) -> Iterator[tuple[torch.Tensor, int]]:
        """Positions, and how many of them are not just the last repeated."""
        values = max(vectors * self._model.dim, sum(self._model.sizes))
        size = int(np.clip(self._values // values, 1, self._peers))
        for first in range(0, total, size):
            yield (first + arange(size)).clamp_(max=total - 1), min(size, total - first)


def _sums(vectors: torch.Tensor, bounds: torch.Tensor) -> torch.Tensor:
    if not vectors.shape[1]:
        return zeros(len(bounds) - 1, 0)
    return torch.segment_reduce(vectors, "sum", offsets=bounds, unsafe=True)
