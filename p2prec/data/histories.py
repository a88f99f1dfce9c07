"""Events to each user's distinct, numbered items, and the filters on them."""

from dataclasses import dataclass, replace
from hashlib import blake2b
from json import dumps

import numpy as np
import polars as pl

from p2prec.data.dataset import ItemLists
from p2prec.data.events import PARTS, Events, counted
from p2prec.errors import InputError
from p2prec.streams import stream

TRAINING, TEST, VALIDATION = range(3)


@dataclass(frozen=True)
class Histories:
    user_ids: list[str]
    item_ids: list[str]

    lists: ItemLists
    """Oldest first where there is an order, otherwise by item."""

    parts: np.ndarray
    """uint8 (entries,): the part of a given split that holds each pair."""

    times: np.ndarray | None
    """(entries,), where the data has times."""

    def tied(self) -> np.ndarray:
        """bool (entries,): the pairs that have the time of the one before them in their list."""
        tied = np.zeros(len(self.lists.items), dtype=bool)
        if self.times is not None:
            tied[1:] = (self.times[1:] == self.times[:-1]) & (np.diff(self.lists.owners) == 0)
        return tied

    def with_ties_drawn(self, seed: int) -> Histories:
        """The pairs of each user and time in a seeded order."""
        moments = np.cumsum(~self.tied()) << 32
        draws = stream(seed, "time ties").integers(1 << 32, size=len(moments))
        order = np.argsort(moments | draws, kind="stable")
        lists = ItemLists(self.lists.offsets, self.lists.items[order])
        return replace(self, lists=lists, parts=self.parts[order])

    def counts(self) -> dict[str, int]:
        return {
            "users": len(self.user_ids),
            "items": len(self.item_ids),
            "interactions": len(self.lists.items),
        }

    def fingerprint(self, ordered: bool, ties: str | None) -> str:
        digest = blake2b(dumps([self.user_ids, self.item_ids, ordered]).encode(), digest_size=16)
        for array in (self.lists.offsets, self.lists.items, self.parts):
            digest.update(array.tobytes())
        if ties == "drawn" and (tied := self.tied()).any():
            digest.update(tied.tobytes())
        return digest.hexdigest()


def distinct_pairs(
    events: Events, min_rating: float | None, ties: str | None, notes: list[str]
) -> tuple[Histories, dict[str, int]]:
    """The pairs that are rated well enough, and the counts as read before that filter.

    A repeated pair stands where it first occurred, and in the first part of a split that has it.
    """
    user_ids, users = _number(events.rows["user"], None)
    item_ids, items = _number(events.rows["item"], events.catalogue)
    notes += _lookalikes(user_ids, "user") + _lookalikes(item_ids, "item")
    rows = events.rows.drop("title", strict=False).with_columns(user=users, item=items)
    rows = rows.with_columns(pair=pl.col("user").cast(pl.Int64) * len(item_ids) + pl.col("item"))
    as_read = rows["pair"].n_unique()
    if as_read < rows.height:
        notes.append(f"Merged {counted(rows.height - as_read, 'repeat')} of a user and item.")
    if min_rating is not None:
        rows = _rated_at_least(rows, min_rating, notes)

    part: pl.Expr = pl.lit(TRAINING, pl.UInt8)
    if events.given_split:
        again = rows.select(pl.col("part") > pl.col("part").min().over("pair")).to_series()
        if again.any():
            both = counted(rows["pair"].filter(again).n_unique(), "pair")
            notes.append(f"Kept {both} found in several files of the split in the first only.")
        rows = rows.filter(~again)
        part = pl.col("part").replace_strict(
            PARTS, (TRAINING, VALIDATION, TEST), return_dtype=pl.UInt8
        )
    rows = rows.with_columns(part=part)

    order: list[str] = [name for name in ("user", "time") if name in rows.columns]
    if "time" in order and ties == "drawn":
        order.append("item")  # The draw starts from an order that the rows have no part in.
    rows = rows.sort(order if events.ordered else "pair", maintain_order=True)
    if as_read < events.rows.height:
        rows = rows.filter(pl.col("pair").is_first_distinct())
    lengths = np.bincount(rows["user"].to_numpy(), minlength=len(user_ids))
    lists = ItemLists.from_lengths(lengths, rows["item"].to_numpy())
    times = rows["time"].to_numpy() if "time" in order else None
    pairs = Histories(user_ids, item_ids, lists, rows["part"].to_numpy(), times)
    return pairs, pairs.counts() | {"interactions": as_read}


def sample_users(events: Events, count: int, seed: int) -> None:
    """Keep the rows of `count` users. Under one seed, a larger sample holds every smaller one."""
    users = events.rows["user"].unique().sort()
    if count >= len(users):
        events.notes.append(f"data.sample_users={count} keeps all {counted(len(users), 'user')}.")
        return
    chosen = users.gather(stream(seed, "user sample").permutation(len(users))[:count])
    events.rows = events.rows.filter(pl.col("user").is_in(chosen.implode()))
    events.notes.append(
        f"Took a sample of {count:,} of the {len(users):,} users (data.sample_seed={seed})."
    )


def drop_negatives(events: Events, min_rating: float | None) -> None:
    """Labels of 1 and 0, or 1 and -1, say which rows are interactions and which are not."""
    for name in ("label", "rating") if min_rating is None else ("label",):
        values = set(events.rows[name].drop_nulls().unique()) if name in events.rows else set()
        if values in ({0, 1}, {-1, 1}):
            kept = events.rows.filter(pl.col(name).fill_null(1) == 1)
            events.notes.append(
                f"Left out {counted(events.rows.height - kept.height, 'row')} labelled "
                f"{min(values):g}, as only 1 marks an interaction (data.keep_negatives)."
            )
            events.rows = kept
            return


def drop_rare(pairs: Histories, minimum: int, notes: list[str]) -> Histories:
    """Drop users and items with fewer than `minimum` pairs, until none is left to drop."""
    lists, entries = pairs.lists, np.arange(len(pairs.parts))
    while True:
        kept_users = lists.lengths >= max(minimum, 1)
        kept_items = np.bincount(lists.items, minlength=len(pairs.item_ids)) >= minimum
        keep = np.repeat(kept_users, lists.lengths) & kept_items[lists.items]
        if keep.all():
            break
        lists, entries = lists.where(keep), entries[keep]

    new_index = np.cumsum(kept_items) - 1
    kept = Histories(
        [pairs.user_ids[user] for user in np.flatnonzero(kept_users)],
        [pairs.item_ids[item] for item in np.flatnonzero(kept_items)],
        ItemLists.from_lengths(lists.lengths[kept_users], new_index[lists.items]),
        pairs.parts[entries],
        None if pairs.times is None else pairs.times[entries],
    )
    before, after = pairs.counts(), kept.counts()
    if before != after:
        lost = ", ".join(counted(before[key] - after[key], key[:-1]) for key in before)
        notes.append(f"data.min_interactions={minimum} left out {lost}.")
    return kept


def _number(ids: pl.Series, catalogue: pl.Series | None) -> tuple[list[str], pl.Series]:
    """The sorted distinct ids, and each row's index among them. Whole numbers sort by value."""
    distinct = (ids if catalogue is None else catalogue).unique().to_frame("id")
    by_value = pl.col("id").cast(pl.Int64, strict=False)
    names = distinct.sort(by_value, pl.col("id"), nulls_last=True)["id"]
    indices = pl.int_range(len(names), dtype=pl.Int32, eager=True)
    return names.to_list(), ids.replace_strict(names, indices)


def _lookalikes(ids: list[str], role: str) -> list[str]:
    """A note on ids that are probably one id typed in two ways. They are not merged."""
    spelt = pl.Series(ids, dtype=pl.String)
    plain = spelt.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
    twins = spelt.filter(plain.is_duplicated())
    if twins.is_empty():
        return []
    example = spelt.filter(plain == plain.filter(plain.is_duplicated())[0])
    return [
        f"Kept apart {len(twins):,} {role} ids that look alike, such as {example[0]!r} and "
        f"{example[1]!r}."
    ]


def _rated_at_least(rows: pl.DataFrame, min_rating: float, notes: list[str]) -> pl.DataFrame:
    if "rating" not in rows.columns:
        raise InputError(
            "data.min_rating is set, but no ratings were found. Remove it, or name their column "
            "with --set data.rating_column=..."
        )
    kept = rows.filter(pl.col("rating") >= min_rating)
    unrated = rows["rating"].null_count()
    notes.append(
        f"data.min_rating={min_rating:g} left out {counted(rows.height - kept.height, 'row')}"
        + (f", {unrated:,} of them without a rating." if unrated else ".")
    )
    return kept
