"""A seeded, made-up population with taste groups and long-tailed popularity."""

from math import ceil
from typing import NamedTuple

import numpy as np
import polars as pl

from p2prec.data.events import Events
from p2prec.data.limits import check_rows
from p2prec.data.settings import SYNTHETIC, DataSettings
from p2prec.errors import InputError
from p2prec.streams import stream

MAX_ITEMS = 5_000_000
RACED_CELLS = 5_000_000_000
"""Up to this many users times items, each user draws one number per item. The two ways to pick
have one distribution but different draws, so moving this line would change populations."""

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


class Tastes(NamedTuple):
    popularity: np.ndarray
    item_groups: np.ndarray
    main: np.ndarray
    second: np.ndarray
    """(users,), like `main`: the groups that each user prefers."""


def population(settings: DataSettings) -> Events:
    """Each user picks items one after another, by popularity times taste, without repeats."""
    users, items, groups = settings.users, settings.items, settings.groups
    for name, count in (("items", items), ("groups", groups)):
        if count > MAX_ITEMS:
            raise InputError(f"data.{name} is {count:,}; the limit is {MAX_ITEMS:,}. Lower it.")
    mean = min(settings.mean_interactions, items / 4)
    check_rows(users * ceil(mean), "The synthetic population")
    random = stream(settings.population_seed, "population")
    ranks = random.permutation(items)
    popularity = (ranks / items + POPULARITY_PLATEAU) ** -POPULARITY_EXPONENT
    popularity[ranks >= (1 - COLD_SHARE) * items] *= COLD_WEIGHT
    # Dealt out by rank, so that every group has hits and a tail of its own.
    item_groups = ranks % groups
    main = random.permutation(users) % groups
    tastes = Tastes(popularity, item_groups, main, random.integers(groups, size=users))
    drawn = mean * random.lognormal(-(LENGTH_SPREAD**2) / 2, LENGTH_SPREAD, users)
    lengths = np.clip(np.rint(drawn), min(int(mean), 5), items // 2).astype(np.int64)
    picked = (race if users * items <= RACED_CELLS else redraw)(tastes, lengths, random)
    rows = pl.DataFrame({"user": np.repeat(np.arange(users), lengths), "item": picked})
    notes = [
        f"The data is synthetic: {users:,} made-up users in {groups:,} taste groups, with "
        f"{lengths.mean():.0f} of {items:,} items each on average."
    ]
    catalogue = pl.int_range(items, eager=True).cast(pl.String)
    return Events(
        rows.cast(pl.String), SYNTHETIC, True, name=SYNTHETIC, catalogue=catalogue, notes=notes
    )


def race(tastes: Tastes, lengths: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """All users' items, end to end, by exponential waiting times, soonest first."""
    popularity, items = tastes.popularity.astype(np.float32), len(tastes.popularity)
    # Above the weight that any user gives an item, by more than rounding.
    ceiling = popularity * np.float32(2 + MAIN_TASTE + SECOND_TASTE)
    total = float(popularity.sum())
    picked, step = [], max(1, CELLS_PER_BLOCK // items)
    for start in range(0, len(lengths), step):
        wanted = lengths[start : start + step]
        draws = random.standard_exponential((len(wanted), items), dtype=np.float32)
        # Only what may come before a deadline is worth weighing and sorting.
        deadline, found = int(wanted.max()) / total / 4, np.zeros_like(wanted)
        while (found < wanted).any():
            deadline *= 2
            row, item = np.divmod(np.flatnonzero(draws < ceiling * deadline), items)
            group = tastes.item_groups[item]
            taste = (
                1
                + (group == tastes.main[start + row]) * np.float32(MAIN_TASTE)
                + (group == tastes.second[start + row]) * np.float32(SECOND_TASTE)
            )
            waits = draws[row, item] / (taste * popularity[item])
            row, item, waits = (part[waits < deadline] for part in (row, item, waits))
            found = np.bincount(row, minlength=len(wanted))
        places = np.arange(len(row)) - np.searchsorted(row, row)
        # Positive floats sort as their bits do.
        order = np.argsort(row << 32 | waits.view(np.int32), kind="stable")
        picked.append(item[order][places < wanted[row]])
    return np.concatenate(picked)


def redraw(tastes: Tastes, lengths: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """As `race`, at a cost for each pick only: users draw by weight, and again after a repeat."""
    items = len(tastes.popularity)
    by_group = np.argsort(tastes.item_groups, kind="stable")
    # Items lie on a line, group by group, each as long as it is popular.
    ends = np.cumsum(tastes.popularity[by_group])
    groups = max(tastes.main.max(), tastes.second.max()) + 1
    sizes = np.bincount(tastes.item_groups, tastes.popularity, groups)
    starts = np.cumsum(sizes) - sizes

    def draw(users: np.ndarray) -> np.ndarray:
        main, second = tastes.main[users], tastes.second[users]
        first = MAIN_TASTE * sizes[main]
        either = first + SECOND_TASTE * sizes[second]
        lot, along = random.random(len(users)) * (either + ends[-1]), random.random(len(users))
        group = np.where(lot < first, main, second)
        points = np.where(lot < either, starts[group] + along * sizes[group], along * ends[-1])
        return by_group[np.searchsorted(ends[:-1], points, side="right")]

    picked, step = [], max(1, int(CELLS_PER_BLOCK / lengths.mean()))
    for start in range(0, len(lengths), step):
        wanted = missing = lengths[start : start + step]
        pairs = np.zeros(0, np.int64)
        while missing.any():
            row = np.repeat(np.arange(len(wanted)), missing)
            pairs = np.append(pairs, row * items + draw(start + row))
            pairs = pl.Series(pairs).unique(maintain_order=True).to_numpy()
            missing = wanted - np.bincount(pairs // items, minlength=len(wanted))
        picked.append(pairs[np.argsort(pairs // items, kind="stable")] % items)
    return np.concatenate(picked)
