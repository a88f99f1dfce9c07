"""Sampled HR@10: one held-out item, ranked among 99 that the user has never had."""

from typing import NamedTuple

import numpy as np

from p2prec.data.dataset import ItemLists

NEGATIVES, LENGTH = 99, 10
NAME = f"sampled_hit@{LENGTH}"


class Sample(NamedTuple):
    """A row for each user."""

    items: np.ndarray
    """(users, 100) in a drawn order, which settles ties; -1 where there are too few."""

    places: np.ndarray
    """The column of the held-out item, or -1 for a user who has none."""

    @classmethod
    def draw(
        cls, held_out: ItemLists, others: list[ItemLists], items: int, rng: np.random.Generator
    ) -> Sample:
        """No negative is in `held_out` or `others`."""
        drawn = np.full((len(held_out), NEGATIVES + 1), -1, np.int32)
        places, lots = np.full(len(held_out), -1), rng.random((len(held_out), 2)).tolist()
        for user in np.flatnonzero(held_out.lengths).tolist():
            own, (which, where) = held_out[user], lots[user]
            had = np.sort(np.concatenate([own, *(part[user] for part in others)]))
            count = min(NEGATIVES, items - len(had))
            picks = rng.choice(items - len(had), count, replace=False)
            # The n-th item that it never had is n, plus the number of its items below that.
            drawn[user, :count] = picks + (had - np.arange(len(had))).searchsorted(picks, "right")
            place = places[user] = int(where * (count + 1))
            drawn[user, count] = drawn[user, place]
            drawn[user, place] = own[int(which * len(own))]
        return cls(drawn, places)

    def select(self, users: np.ndarray) -> Sample:
        return Sample(self.items[users], self.places[users])

    def ranks(self, scores: np.ndarray) -> np.ndarray:
        """Of each held-out item, from 1; infinite without scores, and NaN without an item."""
        own = np.take_along_axis(scores, self.places[:, None], axis=1)
        earlier = np.arange(scores.shape[1]) < self.places[:, None]
        ahead = ((scores > own) | ((scores == own) & earlier)) & (self.items >= 0)
        ranks = np.where(np.isnan(own[:, 0]), np.inf, 1 + ahead.sum(axis=1))
        return np.where(self.places >= 0, ranks, np.nan)


def hit_ratio(ranks: np.ndarray) -> dict[str, float]:
    known = ranks[~np.isnan(ranks)]
    return {NAME: float((known <= LENGTH).mean())} if len(known) else {}
