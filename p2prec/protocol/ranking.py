"""What the evaluator learns from peers' scores of every item, each computed once."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from p2prec import kernels

_NO_ITEMS = np.zeros(0, np.int32)


class Question(NamedTuple):
    """The experimenter's, to some peers. No method sees it."""

    length: int
    """Of each list."""

    revealed: list[np.ndarray] | None = None
    """By peer: items that count as seen, and as its latest."""

    ranked: np.ndarray = _NO_ITEMS
    """Items whose rank is wanted."""

    scored: np.ndarray | None = None
    """(peers, any): items whose score is wanted."""

    def of(self, places: np.ndarray) -> Question:
        """The part that concerns these of its peers."""
        return self._replace(
            revealed=self.revealed and [self.revealed[place] for place in places],
            scored=None if self.scored is None else self.scored[places],
        )


class Answers(NamedTuple):
    """A row for each peer. One that has broken down has an empty list, and NaN."""

    lists: np.ndarray
    """The best unseen items, or -1."""

    ranks: np.ndarray
    """Among its unseen items, from 1. Equal scores share the mean of their places."""

    scores: np.ndarray

    @classmethod
    def blank(cls, question: Question, peers: int) -> Answers:
        widths = len(question.ranked), 0 if question.scored is None else question.scored.shape[1]
        lists = np.full((peers, question.length), -1, np.int32)
        return cls(lists, *(np.full((peers, width), np.nan, np.float32) for width in widths))

    def fill(
        self,
        place: int,
        question: Question,
        scores: np.ndarray,
        lots: Callable[[], np.random.Generator],
    ) -> None:
        """`scores` is minus infinity for the items that the peer has seen."""
        best = kernels.selection.best(scores, question.length + 1)
        if not np.diff(scores[best[best >= 0]]).all():
            # Low ids are often the old and popular items, so equal scores go by lot.
            order = lots().permutation(len(scores))
            best = kernels.selection.best(scores[order], question.length)
            best = np.where(best >= 0, order[best], -1)
        self.lists[place] = best[: question.length]
        for column, own in enumerate(scores[question.ranked]):
            above, level = np.count_nonzero(scores > own), np.count_nonzero(scores >= own)
            self.ranks[place, column] = (above + 1 + level) / 2
        if question.scored is not None:
            self.scores[place] = scores[question.scored[place]]
