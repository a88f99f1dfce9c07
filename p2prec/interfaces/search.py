"""The search for each peer's most similar others, from signatures alone.

Its result follows from its arguments: never from the threads, or from what it has kept.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from math import isqrt
from typing import Literal, NamedTuple, Protocol

import numpy as np
import xxhash

from p2prec import kernels

EXACT_PEERS = 32_768
COMPARED = 24_000
"""By default, a peer in a larger population is compared with this many others."""

MATRIX_PEERS = 8192
"""Up to here all similarities are kept, in at most 268 MB."""

# Similarities are held for this many peers at a time. A group gets only some of a block's peers.
_BLOCK, _GROUPED_BLOCK = 128, 1024
_GROUPING_STEPS = 16

# Groups that a peer is compared with. More and smaller ones have noisier centres.
_VISITED = 6

Comparisons = Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]
"""Places in a block of peers, the others that those were compared with, and the similarities."""


class Candidates(NamedTuple):
    """Each peer's possible senders, best first, as positions in the roster; -1 where none."""

    senders: np.ndarray
    """(peers, count) int32."""

    similarity: np.ndarray
    """(peers, count) float32."""


class Measure(Protocol):
    """What the search needs of a `NeighborRule`."""

    def similarity(self, some: np.ndarray, everyone: np.ndarray) -> np.ndarray: ...
    def centre(self, signatures: np.ndarray) -> np.ndarray: ...
    def compares_pairwise(self) -> bool: ...


class Search:
    def __init__(self, compared: int | Literal["all"] | None = None, threads: int = 1) -> None:
        self._compared, self._threads = compared, threads
        self._answer: tuple[Measure, object, Candidates] | None = None
        self._matrix: tuple[Measure, np.ndarray, np.ndarray] | None = None

    def compared(self, peers: int) -> int:
        """With how many of `peers` each is compared, itself included."""
        if self._compared is None:
            return peers if peers <= EXACT_PEERS else COMPARED
        return peers if self._compared == "all" else min(self._compared, peers)

    def nearest(
        self, rule: Measure, signatures: np.ndarray, count: int, common: np.ndarray | None = None
    ) -> Candidates:
        """Each peer's `count` best others, by their similarity less the product of their `common`.

        The arrays are kept for the next call, so copy them before a change.
        """
        common = np.zeros(len(signatures), np.float32) if common is None else common
        content = [
            xxhash.xxh3_128_digest(np.ascontiguousarray(a).data) for a in (signatures, common)
        ]
        question = count, signatures.shape, signatures.dtype, content
        if self._answer is None or self._answer[0] is not rule or self._answer[1] != question:
            self._answer = None  # Two would need twice the memory.
            self._answer = rule, question, self._search(rule, signatures, count, common)
        return self._answer[2]

    def _search(
        self, rule: Measure, signatures: np.ndarray, count: int, common: np.ndarray
    ) -> Candidates:
        peers, everyone = len(signatures), np.arange(len(signatures))
        found = Candidates(np.empty((peers, count), np.int32), np.empty((peers, count), np.float32))
        compared = max(self.compared(peers), count + 1)
        groups = Groups(rule, signatures, compared) if compared < peers else None
        matrix = None
        if groups is None and peers <= MATRIX_PEERS and rule.compares_pairwise():
            matrix = self._updated_matrix(rule, signatures)

        def comparisons(block: slice) -> Comparisons:
            some = signatures[block]
            if groups is not None:
                yield from groups.compare(some)
            else:
                all_pairs = _similarity(rule, some, signatures) if matrix is None else matrix[block]
                yield np.arange(len(some)), everyone, all_pairs

        def rank(block: slice) -> None:
            best = kernels.selection.Shortlists(everyone[block], count, common)
            for comparison in comparisons(block):
                best.offer(*comparison)
            found.senders[block], found.similarity[block] = best.ranked()

        self._in_blocks(rule, rank, peers, _BLOCK if groups is None else _GROUPED_BLOCK)
        return found

    def _updated_matrix(self, rule: Measure, signatures: np.ndarray) -> np.ndarray:
        """(peers, peers), in which only the similarities of changed signatures are computed."""
        peers, kept, self._matrix = len(signatures), self._matrix, None
        if kept is not None and kept[0] is rule and kept[1].shape == signatures.shape:
            stale, matrix = (kept[1] != signatures).any(axis=1), kept[2]
        else:
            stale, matrix = np.ones(peers, bool), np.empty((peers, peers), np.float32)
        changed, same = np.flatnonzero(stale), np.flatnonzero(~stale)

        def update(block: slice) -> None:
            some = changed[block]
            matrix[some] = rows = _similarity(rule, signatures[some], signatures)
            matrix[np.ix_(same, some)] = rows[:, same].T

        self._in_blocks(rule, update, len(changed), _BLOCK)
        self._matrix = rule, signatures.copy(), matrix
        return matrix

    def _in_blocks(
        self, rule: Measure, work: Callable[[slice], None], total: int, size: int
    ) -> None:
        blocks = [slice(first, first + size) for first in range(0, total, size)]
        if self._threads > 1 and len(blocks) > 1 and rule.compares_pairwise():
            with ThreadPoolExecutor(self._threads) as pool:
                list(pool.map(work, blocks))
        else:
            for block in blocks:
                work(block)


class Groups:
    """Peers in groups of like signatures: k-means, under the rule's own similarity and centre."""

    def __init__(self, rule: Measure, signatures: np.ndarray, compared: int) -> None:
        peers, self._rule, self._compared = len(signatures), rule, compared
        count = min(_VISITED * peers // compared, isqrt(peers))
        shuffled = np.random.default_rng(0).permutation(peers)
        self._centres = signatures[shuffled[:count]]
        # Among nearly orthogonal signatures, a peer is nearest to whichever centre it helped to
        # make, and would never move. So each half is grouped by the centres of the other.
        for step in range(1, _GROUPING_STEPS + 1):
            half = shuffled[step % 2 :: 2]
            for group, members in self._assign(signatures, half):
                self._centres[group] = self._centre(signatures[members])
        for group, members in (assigned := self._assign(signatures, shuffled)):
            self._centres[group] = self._centre(signatures[members])
        # A group can be of any size, since equal signatures all join one. It is visited in parts.
        size = -(-compared // 32)
        parts = [
            (group, part)
            for group, members in assigned
            for part in np.array_split(members, -(-len(members) // size))
        ]
        self._group_of = np.array([group for group, _ in parts])
        self._sizes = np.array([len(part) for _, part in parts])
        self._parts = [(part, signatures[part]) for _, part in parts]

    def compare(self, some: np.ndarray) -> Comparisons:
        """Each with the members of its nearest groups, until they number `compared`."""
        likeness = self._likeness(some)[:, self._group_of]
        order = np.argsort(-likeness, axis=1, kind="stable")
        sizes, visited = self._sizes[order], np.empty(order.shape, bool)
        np.put_along_axis(visited, order, sizes.cumsum(axis=1) - sizes < self._compared, axis=1)
        for (members, signatures), visitors in zip(self._parts, visited.T, strict=True):
            if len(places := np.flatnonzero(visitors)):
                yield places, members, _similarity(self._rule, some[places], signatures)

    def _likeness(self, some: np.ndarray) -> np.ndarray:
        return _similarity(self._rule, some, self._centres)

    def _assign(self, signatures: np.ndarray, peers: np.ndarray) -> list[tuple[int, np.ndarray]]:
        blocks = np.array_split(peers, -(-len(peers) // _GROUPED_BLOCK))
        groups = np.concatenate([self._likeness(signatures[b]).argmax(axis=1) for b in blocks])
        return [(group, peers[groups == group]) for group in np.unique(groups).tolist()]

    def _centre(self, members: np.ndarray) -> np.ndarray:
        """A member stands in where it is better: the default mean does not suit every signature."""
        offers = np.stack([members[0], self._rule.centre(members)]).astype(members.dtype)
        member, centre = self._rule.similarity(members, offers).mean(axis=0)
        return offers[int(centre >= member)]


def _similarity(rule: Measure, some: np.ndarray, everyone: np.ndarray) -> np.ndarray:
    found = np.ascontiguousarray(rule.similarity(some, everyone), np.float32)
    if found.shape != (len(some), len(everyone)):
        raise ValueError(f"Similarities have shape {found.shape}, not {len(some), len(everyone)}.")
    if np.isnan(found).any():
        raise ValueError("A similarity is NaN.")
    return found
