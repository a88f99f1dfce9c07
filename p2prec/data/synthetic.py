"""A seeded, made-up population with taste groups and long-tailed popularity."""

from math import ceil

import numpy as np
import polars as pl

from p2prec.data.events import Events
from p2prec.data.limits import check_rows
from p2prec.data.settings import SYNTHETIC, DataSettings
from p2prec.errors import InputError
from p2prec.streams import stream

MAX_ITEMS = 5_000_000
MAX_CELLS = 5_000_000_000
"""Users times items: each user draws one number per item."""

POPULARITY_EXPONENT = 1.3
POPULARITY_PLATEAU = 0.03
"""Popularity is (rank / items + plateau) ** -exponent: a broad head, not a few universal hits."""

COLD_SHARE = 0.1
COLD_WEIGHT = 0.15
MAIN_TASTE = 30.0
SECOND_TASTE = 6.0
"""How much likelier a user is to pick an item of their own group, and of one other."""

LENGTH_SPREAD = 0.5
CELLS_PER_BLOCK = 1_000_000


def population(settings: DataSettings) -> Events:
    """Each user picks items one after another, by popularity times taste, without repeats."""
    users, items, groups = settings.users, settings.items, settings.groups
    for name, count in (("items", items), ("groups", groups)):
        if count > MAX_ITEMS:
            raise InputError(f"data.{name} is {count:,}; the limit is {MAX_ITEMS:,}. Lower it.")
    mean = min(settings.mean_interactions, items / 4)
    check_rows(users * ceil(mean), "The synthetic population")
    if users * items > MAX_CELLS:
        raise InputError(
            f"data.users times data.items is {users * items:,}; the limit is {MAX_CELLS:,}. "
            "Lower one of them."
        )
    random = stream(settings.population_seed, "population")
    ranks = random.permutation(items)
    popularity = (ranks / items + POPULARITY_PLATEAU) ** -POPULARITY_EXPONENT
    popularity[ranks >= (1 - COLD_SHARE) * items] *= COLD_WEIGHT
    # Dealt out by rank, so that every group has hits and a tail of its own.
    item_groups = ranks % groups
    main = random.permutation(users)[:, None] % groups
    second = random.integers(groups, size=(users, 1))
    drawn = mean * random.lognormal(-(LENGTH_SPREAD**2) / 2, LENGTH_SPREAD, users)
    lengths = np.clip(np.rint(drawn), min(int(mean), 5), items // 2).astype(np.int64)

    picked = []
    step = max(1, CELLS_PER_BLOCK // items)
    for start in range(0, users, step):
        block = slice(start, start + step)
        taste = (
            1
            + (item_groups == main[block]) * np.float32(MAIN_TASTE)
            + (item_groups == second[block]) * np.float32(SECOND_TASTE)
        )
        # Exponential waiting times, soonest first, are a weighted draw without replacement.
        waits = random.standard_exponential(taste.shape, dtype=np.float32)
        waits /= taste * popularity.astype(np.float32)
        picked.append(_soonest(waits, lengths[block]))

    rows = pl.DataFrame(
        {"user": np.repeat(np.arange(users), lengths), "item": np.concatenate(picked)}
    )
    notes = [
        f"The data is synthetic: {users:,} made-up users in {groups:,} taste groups, with "
        f"{lengths.mean():.0f} of {items:,} items each on average."
    ]
    catalogue = pl.int_range(items, eager=True).cast(pl.String)
    return Events(
        rows.cast(pl.String), SYNTHETIC, True, name=SYNTHETIC, catalogue=catalogue, notes=notes
    )


def _soonest(waits: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The first `lengths` items of each row of `waits`, float32 (users, items), end to end."""
    # Positive floats sort as their bits do. With the item in the low bits no two keys tie,
    # so the result does not depend on which sort the processor gets.
    keys = waits.view(np.int32).astype(np.int64) << 32 | np.arange(waits.shape[1])
    keys.sort(axis=1)
    return keys[np.arange(waits.shape[1]) < lengths[:, None]] & 0xFFFFFFFF
