"""Our defense: bounds on how many peers one sender reaches, and how far it moves each."""

import math

import numpy as np
import xxhash
from pydantic import Field

from p2prec.interfaces import Candidates, Defense, Inbox, Peer
from p2prec.late import torch
from p2prec.messages.inbox import shrinkage

_TOP_PART = 7
"""In a short message, the typical large row is the last of the largest seventh."""

_LEAST_SIMILARITY = 1e-3
"""Lower ones count as this much in the lots, so that every listener has a chance."""


class Bounded(Defense):
    """Caps the lists that a sender enters, hears listed senders only, and clips rows and messages.

    Row r becomes r * min(1, b / |r|), where b is `limit` times the median, over listed senders, of
    the `rank`-th largest row norm. The item gradients are then clipped to `total` times their
    median norm, and network gradients to their median norm.
    """

    depth = 6

    lists: float = Field(1.25, ge=1)
    """A sender enters at most this many times `neighbors.count` lists."""

    affinity: float = Field(2.0, ge=0, le=32)
    """A listener's weight in the lots for a sender is their similarity to this power; 0 for
    even lots."""

    rank: int = Field(10, ge=1)
    """The rank, by norm, of a sender's typical large row; higher in a short message."""

    limit: float = Field(0.5, gt=0)
    """Rows are clipped to this many times the median, over senders, of that row's norm."""

    total: float = Field(1.0, ge=0)
    """A sender's rows together are then clipped to this many times the median sender's norm; 0
    for no such limit."""

    def assign(self, candidates: Candidates, count: int) -> Candidates:
        # Even lots would take a listener's few real matches away on sparse data. Strict priority
        # would let adversaries with one signature all win the same listeners.
        weights = candidates.similarity.clip(_LEAST_SIMILARITY).astype(float) ** self.affinity
        granted = ration(candidates.senders, weights, count, math.floor(self.lists * count))
        # No spares are passed on: they would take a sender past its cap.
        columns = np.argsort(~granted, axis=1, kind="stable")[:, :count]
        senders = np.where(granted, candidates.senders, -1)
        return Candidates(
            *(np.take_along_axis(part, columns, 1) for part in (senders, candidates.similarity))
        )

    def filter(self, peer: Peer, inbox: Inbox) -> Inbox:
        listed = (inbox.senders.numpy()[:, None] == peer.neighbors.numpy()).any(axis=1)
        if not listed.all():
            inbox = inbox.keep(torch.from_numpy(listed))
        if not len(inbox):
            return inbox
        inbox = inbox.clip_networks(_lower_median(inbox.network_norms().numpy()))
        inbox = inbox.clip_rows(self.limit * _lower_median(self._large_rows(inbox)))
        if not self.total:
            return inbox
        # Otherwise one sender could push every rival of its target down, each by the row limit.
        norms = inbox.norms()
        return inbox.scale(shrinkage(norms, self.total * _lower_median(norms.numpy())))

    def _large_rows(self, inbox: Inbox) -> np.ndarray:
        """Most rows are sampled negatives, which are small. The rank must stay above them."""
        ranks = (-(-inbox.lengths().numpy() // _TOP_PART)).clip(1, self.rank)
        norms = np.empty(len(inbox), np.float32)
        for rank in set(ranks.tolist()):
            np.copyto(norms, inbox.kth_row_norm(rank).numpy(), where=ranks == rank)
        return norms


def ration(wishes: np.ndarray, weights: np.ndarray, count: int, cap: int) -> np.ndarray:
    """A mask over `wishes`: up to `count` for each listener, and `cap` for each sender.

    Listeners ask for their best first, and for the next when refused. A sender who is asked too
    often is shared out by lot: each free place goes to one of those still asking, with a chance
    in proportion to the wish's weight.
    """
    peers, width = wishes.shape
    rng = np.random.default_rng(xxhash.xxh64_intdigest(wishes.tobytes()))
    granted = np.zeros(wishes.shape, np.bool_)
    asked, held, load = np.zeros((3, peers), np.int64)
    while (asking := np.minimum(count - held, width - asked)).any():
        listeners = np.repeat(np.arange(peers), asking)
        columns = asked[listeners] + _places(listeners)
        senders = wishes[listeners, columns]
        # Exponential waiting times, soonest first, are a weighted draw without replacement.
        waits = -np.log1p(-rng.random(len(senders))) / weights[listeners, columns]
        drawn = np.lexsort((waits, senders))
        drawn = drawn[senders[drawn] >= 0]
        won = drawn[load[senders[drawn]] + _places(senders[drawn]) < cap]
        granted[listeners[won], columns[won]] = True
        asked += asking
        held += np.bincount(listeners[won], minlength=peers)
        load += np.bincount(senders[won], minlength=peers)
    return granted


def _places(rising: np.ndarray) -> np.ndarray:
    """Each entry's place among its equals."""
    return np.arange(len(rising)) - np.searchsorted(rising, rising)


def _lower_median(values: np.ndarray) -> float:
    return float(np.sort(values)[(len(values) - 1) // 2])
