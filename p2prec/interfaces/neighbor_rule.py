"""What a neighbour rule must define."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from p2prec.interfaces.method import Method
from p2prec.interfaces.search import Candidates, Search
from p2prec.late import torch
from p2prec.store import ItemStore


class Profile(NamedTuple):
    """What a peer may hash."""

    table: ItemStore
    start: torch.Tensor
    """(items, dim): the table that every peer started from."""

    score: Callable[[torch.Tensor], torch.Tensor]
    """The peer's scores for any (n, dim) item vectors."""

    key: int
    """A random seed that is the same for every peer and round."""

    history: torch.Tensor | None = None
    """Its training items. None for a table that an adversary has made up."""

    def rise(self) -> np.ndarray:
        """How far each item's score has risen since the start."""
        return (self.score(self.table.view()) - self.score(self.start)).numpy()


class Roster(NamedTuple):
    """All that the coordinator knows."""

    peers: np.ndarray
    """(peers,) ids of those who have joined, rising."""

    signatures: np.ndarray
    """(peers, length)."""

    rng: np.random.Generator
    edges: np.ndarray | None = None
    """(edges, 2) of (listener, sender) ids, if the graph was given in a file."""

    listed: int = 0
    """`neighbors.count`: how many of a peer's candidates, from the first, make up its list."""

    refresh: int = 0
    """Which assignment of the run this is, from 0."""

    search: Search = Search()
    """Finds the most similar peers, as `neighbors.compared` says."""


class NeighborRule(Method):
    """Define `signature`, and `similarity` unless it is the cosine."""

    def signature(self, profile: Profile) -> np.ndarray:
        """A flat array, of one length and type for all peers."""
        return np.zeros(0, np.float32)

    def similarity(self, some: np.ndarray, everyone: np.ndarray) -> np.ndarray:
        """(len(some), len(everyone)), from two stacks of signatures."""
        a, b = (
            torch.nn.functional.normalize(torch.tensor(stack, dtype=torch.float32))
            for stack in (some, everyone)
        )
        return (a @ b.T).numpy()

    def centre(self, signatures: np.ndarray) -> np.ndarray:
        """The signature most similar to all of a stack. Adversaries forge theirs with this."""
        return signatures.mean(axis=0).astype(signatures.dtype)

    def candidates(self, roster: Roster, count: int) -> Candidates:
        """The `count` most similar other peers for each peer."""
        found = roster.search.nearest(self, roster.signatures, count)
        return Candidates(found.senders.copy(), found.similarity.copy())

    def hashes_history_only(self) -> bool:
        """Whether a signature follows from the history and key alone, so that one is enough."""
        return False

    def compares_pairwise(self) -> bool:
        """Whether `similarity` is symmetric, safe on threads, and the same to the last bit for a
        pair in any stacks. It then runs on all cores, and only for signatures that changed."""
        return False
