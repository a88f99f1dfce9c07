"""The way in: read, merge, filter and split."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from p2prec.data.dataset import Dataset
from p2prec.data.downloads import DOWNLOADS
from p2prec.data.edges import read_edges
from p2prec.data.events import Events, counted
from p2prec.data.histories import Histories, distinct_pairs, drop_negatives, drop_rare, sample_users
from p2prec.data.records import SAVED_FRAME
from p2prec.data.settings import DataSettings
from p2prec.data.sources import read_source
from p2prec.data.splits import split
from p2prec.errors import InputError

__all__ = ["inspect", "load", "read_edges", "save_frame"]

Reader = Callable[[DataSettings, object | None], tuple[Events, DataSettings]]

MIN_INTERACTIONS = 5
TEST_SHARE = 0.2
KEPT_WHEN_SAVED = {
    *("min_interactions", "min_rating", "split", "test_share", "validation_share"),
    *("validation_items", "seed", "titles", "ordered", "ties", "keep_negatives"),
    *("sample_users", "sample_seed"),
}
"""The other settings say how to read the frame, which the saved file no longer needs."""


def load(
    settings: DataSettings,
    seed: int,
    frame: object | None = None,
    default_split: str = "random",
    sequential: bool = False,
    read: Reader = read_source,
) -> Dataset:
    """The data set that `settings` describe, from `frame` in place of their source if given.

    `seed` and `default_split` apply where the settings and the data leave them open.
    `sequential` says that the model reads the order of each history.
    """
    events, settings = read(settings, frame)
    # `read` may hand the same events out again.
    events = replace(events, notes=list(events.notes))
    settings = _resolve_split(settings, events, default_split)
    order_matters = sequential or settings.split == "last"
    if settings.ties is None:
        settings = settings.model_copy(update={"ties": "drawn" if order_matters else "rows"})
    pairs, as_read, minimum = _filter(events, settings)
    settings = settings.model_copy(update={"min_interactions": minimum})
    if not pairs.user_ids:
        size = ", ".join(counted(count, name[:-1]) for name, count in as_read.items())
        raise InputError(
            f"Nothing is left of {events.name} ({size}) after filtering. {' '.join(events.notes)} "
            "Check the columns, or lower the filter, as with --set data.min_interactions=1."
        )
    seed = seed if settings.seed is None else settings.seed
    fingerprint = pairs.fingerprint(events.ordered, settings.ties)
    if order_matters or settings.ties == "drawn":
        pairs = _settle_ties(pairs, settings.ties, seed, events.notes)
    train, validation, test = split(pairs, settings, seed)
    for part, lists in (("training", train), ("test", test)):
        if not len(lists.items):
            raise InputError(
                f"The {settings.split} split of {events.name} leaves no {part} items. Give data "
                "in which some user has two different items, one for each part."
            )
        if without := int((lists.lengths == 0).sum()):
            events.notes.append(f"The split leaves {counted(without, 'user')} no {part} items.")
    return Dataset(
        name=events.name,
        synthetic=events.synthetic,
        user_ids=pairs.user_ids,
        item_ids=pairs.item_ids,
        titles={item: events.titles[item] for item in pairs.item_ids if item in events.titles},
        train=train,
        validation=validation,
        test=test,
        ordered=events.ordered,
        fingerprint=fingerprint,
        settings=settings,
        notes=events.notes,
    )


def inspect(settings: DataSettings, frame: object | None = None) -> dict[str, Any]:
    """Counts as read and after filtering, and how the data was understood. Ready for JSON."""
    events, settings = read_source(settings, frame)
    pairs, as_read, _ = _filter(events, settings)
    return {
        "name": events.name,
        **as_read,
        "rows": events.rows.height,
        "ordered": events.ordered,
        "synthetic": events.synthetic,
        "format": events.format,
        "columns": events.columns,
        "notes": events.notes,
        "filtered": pairs.counts(),
    }


def save_frame(settings: DataSettings, frame: object, path: Path) -> DataSettings:
    """Write the interactions of `frame` as Parquet. The settings returned load them again."""
    events, settings = read_source(settings, frame)
    events.rows.write_parquet(path, metadata=SAVED_FRAME)
    kept = settings.model_dump(include=KEPT_WHEN_SAVED)
    return DataSettings(source=str(Path(path).resolve()), user_column=1, item_column=2, **kept)


def _filter(events: Events, settings: DataSettings) -> tuple[Histories, dict[str, int], int]:
    """The pairs that pass, the counts as read, and the minimum that was applied."""
    minimum = settings.min_interactions
    if minimum is None:
        download = DOWNLOADS.get(settings.source)
        usual = (download and download.min_interactions) or MIN_INTERACTIONS
        minimum = 0 if events.synthetic else 1 if events.given_split else usual
    if settings.sample_users:
        sample_users(events, settings.sample_users, settings.sample_seed)
    if not settings.keep_negatives:
        drop_negatives(events, settings.min_rating)
    pairs, as_read = distinct_pairs(events, settings.min_rating, settings.ties, events.notes)
    return drop_rare(pairs, minimum, events.notes), as_read, minimum


def _settle_ties(pairs: Histories, ties: str | None, seed: int, notes: list[str]) -> Histories:
    users = len(np.unique(pairs.lists.owners[pairs.tied()]))
    if not users:
        return pairs
    order = "drawn from the seed" if ties == "drawn" else "that of the rows"
    notes.append(
        f"Found items with equal times for {counted(users, 'user')}. Their order is {order} "
        f"(data.ties={ties})."
    )
    return pairs.with_ties_drawn(seed) if ties == "drawn" else pairs


def _resolve_split(settings: DataSettings, events: Events, default: str) -> DataSettings:
    kind = settings.split or ("given" if events.given_split else default)
    if kind == "given" and not events.given_split:
        raise InputError(
            f"data.split is 'given', but {events.name} is not a folder with a train and a "
            "test file. Give one, or set data.train and data.test, or --set data.split=random."
        )
    if kind == "given" and settings.test_share is not None:
        raise InputError(
            f"data.test_share is set, but {events.name} comes already split. Remove it, or "
            "--set data.split=random."
        )
    if kind == "last" and not events.ordered:
        raise InputError(
            f"The split 'last' needs a time order, and {events.name} has none. Name the times "
            "with --set data.time_column=..., or --set data.ordered=true if the rows are oldest "
            "first, or --set data.split=random."
        )
    if kind != "given" and events.given_split:
        events.notes.append("Joined the files of the given split, and split them anew.")
    share = settings.test_share or (TEST_SHARE if kind == "random" else None)
    return settings.model_copy(update={"split": kind, "test_share": share})
