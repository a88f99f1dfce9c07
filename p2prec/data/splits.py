"""Each user's items divided into training, validation and test."""

import numpy as np

from p2prec.data.dataset import ItemLists
from p2prec.data.histories import TEST, VALIDATION, Histories
from p2prec.data.settings import DataSettings
from p2prec.streams import stream


def split(
    pairs: Histories, settings: DataSettings, seed: int
) -> tuple[ItemLists, ItemLists, ItemLists]:
    """Training, validation and test lists under resolved `settings`."""
    latest = settings.split == "last"

    def hold_out(lists: ItemLists, share: float | None, count: int, purpose: str) -> np.ndarray:
        lengths = lists.lengths
        wanted = np.maximum(np.floor(lengths * share + 0.5), 1) if share else count
        # A user with one item keeps it: a peer with nothing to train on tells us nothing.
        kept = np.maximum(lengths - wanted, 1)
        places = _places(lists) if latest else _shuffled_places(lists, stream(seed, purpose))
        return places >= np.repeat(kept, lengths)

    given = settings.split == "given"
    if given:
        in_test = pairs.parts == TEST
    else:
        in_test = hold_out(pairs.lists, settings.test_share, 1, "test split")
    rest = pairs.lists.where(~in_test)
    in_validation = given & (pairs.parts[~in_test] == VALIDATION)
    if settings.validation_share or settings.validation_items:
        in_validation = hold_out(
            rest, settings.validation_share, settings.validation_items, "validation split"
        )
    return rest.where(~in_validation), rest.where(in_validation), pairs.lists.where(in_test)


def _places(lists: ItemLists) -> np.ndarray:
    """Each entry's place in its own list."""
    return np.arange(len(lists.items)) - np.repeat(lists.offsets[:-1], lists.lengths)


def _shuffled_places(lists: ItemLists, random: np.random.Generator) -> np.ndarray:
    """Each entry's place in a shuffle of its own list."""
    owners = lists.owners << 32
    # Shuffle from item order, so that times, and how their ties fell, do not change the split.
    by_item = np.argsort(owners | lists.items)
    draws = random.integers(1 << 32, size=len(owners))
    places = np.empty(len(owners), dtype=np.int64)
    places[by_item[np.argsort(owners | draws, kind="stable")]] = _places(lists)
    return places
