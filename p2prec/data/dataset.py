"""A data set as the engine sees it: numbered users and items, already split."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from p2prec.data.settings import DataSettings


@dataclass(frozen=True, eq=False)
class ItemLists:
    """One list of item indices per user, laid end to end."""

    offsets: np.ndarray
    """int64 (users + 1,): user `u` owns `items[offsets[u]:offsets[u + 1]]`."""

    items: np.ndarray
    """int32 (entries,)."""

    @classmethod
    def of(cls, lists: Iterable[Sequence[int] | np.ndarray]) -> ItemLists:
        arrays = [np.asarray(items, dtype=np.int32) for items in lists]
        lengths = np.array([len(items) for items in arrays], dtype=np.int64)
        return cls.from_lengths(lengths, np.concatenate([np.empty(0, np.int32), *arrays]))

    @classmethod
    def from_lengths(cls, lengths: np.ndarray, items: np.ndarray) -> ItemLists:
        offsets = np.zeros(len(lengths) + 1, dtype=np.int64)
        np.cumsum(lengths, out=offsets[1:])
        return cls(offsets, items.astype(np.int32, copy=False))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, user: int) -> np.ndarray:
        user = range(len(self))[user]
        return self.items[self.offsets[user] : self.offsets[user + 1]]

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, ItemLists)
            and np.array_equal(self.offsets, other.offsets)
            and np.array_equal(self.items, other.items)
        )

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def owners(self) -> np.ndarray:
        """The user index of every entry of `items`."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def select(self, users: np.ndarray) -> ItemLists:
        """The lists of `users`, in that order."""
        users = np.asarray(users, dtype=np.int64)
        lengths = self.lengths[users]
        shifts = self.offsets[users] - (np.cumsum(lengths) - lengths)
        entries = np.repeat(shifts, lengths) + np.arange(lengths.sum())
        return ItemLists.from_lengths(lengths, self.items[entries])

    def where(self, keep: np.ndarray) -> ItemLists:
        """Every user's list with only the entries that the mask `keep` marks."""
        kept_before = np.concatenate([[0], np.cumsum(keep, dtype=np.int64)])
        return ItemLists(kept_before[self.offsets], self.items[keep])


@dataclass(frozen=True)
class Dataset:
    """Users and items are numbered by sorted id. The three parts share no pair."""

    name: str
    synthetic: bool
    user_ids: list[str]
    item_ids: list[str]

    titles: dict[str, str]
    """Item id to title, for the items that have one."""

    train: ItemLists
    validation: ItemLists
    test: ItemLists

    ordered: bool
    """Whether each list is oldest first. Otherwise it is sorted by item."""

    fingerprint: str
    """A hash of the filtered interactions, whatever the file's spelling, its path or the seed."""

    settings: DataSettings
    """Resolved, so that loading with them gives this data set again."""

    notes: list[str]
    """For the user: which columns were taken, and what was merged, filtered or left out."""

    @property
    def users(self) -> int:
        return len(self.user_ids)

    @property
    def items(self) -> int:
        return len(self.item_ids)

    @property
    def interactions(self) -> int:
        return len(self.train.items) + len(self.validation.items) + len(self.test.items)
