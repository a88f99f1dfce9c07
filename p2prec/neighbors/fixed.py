"""Graphs that ignore what peers have learnt, to compare with."""

from typing import Annotated

import numpy as np
from pydantic import Field

from p2prec.interfaces import Candidates, NeighborRule, Roster
from p2prec.neighbors.base import unranked
from p2prec.settings import File


class RandomGraph(NeighborRule):
    """Uniformly random neighbours, drawn anew at each refresh."""

    def candidates(self, roster: Roster, count: int) -> Candidates:
        peers = len(roster.peers)
        steps = [1 + roster.rng.choice(peers - 1, count, replace=False) for _ in range(peers)]
        return unranked((np.arange(peers)[:, None] + np.array(steps, np.int64)) % peers)


class Ring(NeighborRule):
    """The nearest peers on either side, in a ring ordered by user id."""

    def candidates(self, roster: Roster, count: int) -> Candidates:
        peers, place = len(roster.peers), np.arange(count)
        steps = (place // 2 + 1) * np.where(place % 2, -1, 1)
        return unranked((np.arange(peers)[:, None] + steps) % peers)


class EdgeList(NeighborRule):
    """The graph in a file. `neighbors.count` becomes the length of its longest list."""

    path: Annotated[str, File()] = Field(min_length=1)
    """Two columns of user ids: who listens, and to whom."""

    mutual: bool = False
    """Whether each edge also counts in the other direction."""

    def candidates(self, roster: Roster, count: int) -> Candidates:
        assert roster.edges is not None
        edges = roster.edges[np.isin(roster.edges, roster.peers).all(axis=1)]
        listeners, senders = np.searchsorted(roster.peers, edges).T
        lists = np.full((len(roster.peers), count), -1)
        lists[listeners, np.arange(len(edges)) - np.searchsorted(listeners, listeners)] = senders
        return unranked(lists)

    def tidy(self, edges: np.ndarray) -> np.ndarray:
        """The file's edges in order, each once, without loops."""
        both = np.concatenate([edges, edges[:, ::-1]]) if self.mutual else edges
        return np.unique(both[both[:, 0] != both[:, 1]], axis=0)
