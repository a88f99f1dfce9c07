"""From what the settings name to events: which files to read, and the titles that go with them."""

from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

import polars as pl

from p2prec.data import downloads, files
from p2prec.data.delimited import read_delimited
from p2prec.data.events import PARTS, Events
from p2prec.data.files import File
from p2prec.data.layouts import read_sheet
from p2prec.data.limits import check_rows
from p2prec.data.names import candidates, plain
from p2prec.data.records import FRAME, read_frame
from p2prec.data.settings import SYNTHETIC, DataSettings
from p2prec.data.sheet import Text
from p2prec.data.synthetic import population
from p2prec.data.values import sheet_events
from p2prec.errors import InputError

MOVIELENS_TITLES = {
    "u.item": DataSettings(separator="|", header=False, quoted=False, encoding="latin-1"),
    "movies.dat": DataSettings(separator="::", header=False, encoding="latin-1"),
    "movies.csv": DataSettings(),
}


def read_source(settings: DataSettings, frame: object | None) -> tuple[Events, DataSettings]:
    """The events, and `settings` with absolute paths."""
    with files.reading(settings.train or settings.source):
        paths = {key: files.locate(name) for key, name in settings.paths().items()}
        if frame is not None:
            events = sheet_events(read_frame(frame), settings)
        elif "source" in paths and not (paths["source"].is_dir() or paths["source"].exists()):
            download = _download(settings.source, paths.pop("source"))
            events = _read_files(files.locate(download), paths, settings)
            events.name = settings.source
            downloads.check_complete(settings.source, download, events.rows.height)
        elif "source" in paths or "train" in paths:
            source = paths.get("source") or files.beside(paths["train"], ".")
            events = _read_files(source, paths, settings)
        else:
            events = population(settings)
    if paths.keys() & PARTS and not events.given_split:
        raise InputError("Set data.train, data.test and data.validation only for a split in files.")
    if events.format == FRAME:
        events.name = FRAME
    if "title" in events.rows.columns:
        titled = events.rows.select("item", "title").filter(pl.col("title") != "")
        events.titles |= dict(titled.group_by("item").agg(pl.col("title").min()).iter_rows())
    if "titles" in paths:
        events.titles |= _read_titles(paths["titles"], settings)
    absolute = {key: str(Path(str(file))) for key, file in paths.items()}
    return events, settings.model_copy(update=absolute)


def _read_files(source: File, paths: dict[str, File], settings: DataSettings) -> Events:
    parts = {}
    if not settings.train:
        parts = files.data_files(source) if source.is_dir() else {"train": source}
    otherwise = settings.validation or settings.validation_share or settings.validation_items
    unread = parts.pop("validation", None) if otherwise else None
    for part in paths.keys() & PARTS:
        inside = [
            folder / getattr(settings, part) for folder in (source, *files.children([source]))
        ]
        parts[part] = paths[part] = next(
            (f for f in (paths[part], *inside) if f.exists()), paths[part]
        )

    events, file = _read_parts(parts, settings), parts["train"]
    # MovieLens calls its files `u.data` and `ratings.dat`: the folder says which set they are.
    generic = source.name in ("u.data", "ratings.dat", "sequences.txt")
    events.name = "/".join(Path(str(source)).parts[-2 if generic else -1 :])
    if source.is_dir():
        events.notes.insert(0, f"Read {', '.join(sorted(map(str, parts.values())))}.")
    if unread:
        events.notes.append(f"Did not read {unread}, because of the validation settings.")
    own = f"{file.name.removesuffix('.gz').rsplit('.', 1)[0]}-movies.csv"
    usual = [files.beside(file, name) for name in (own, *MOVIELENS_TITLES) if name != file.name]
    if not settings.titles and (titles := next((each for each in usual if each.exists()), None)):
        try:
            events.titles = _read_titles(titles, DataSettings())
            events.notes.append(f"Took titles from {titles}.")
        except InputError as error:
            # Nobody asked for this file, so it must not stop the run.
            events.notes.append(f"Left out the titles. {error}")
    return events


def _download(name: str, missing: File) -> Path:
    if name in downloads.DOWNLOADS:
        return downloads.fetch(name)
    names = [SYNTHETIC, *downloads.DOWNLOADS]
    beside = [child.name for child in files.children([files.beside(missing, ".")])]
    close = get_close_matches(missing.name, names + beside, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise InputError(
        f"There is no file or folder {name!r}.{hint} Give a path or one of: {', '.join(names)}."
    )


def _read_parts(parts: dict[str, File], settings: DataSettings) -> Events:
    if "test" not in parts:
        return sheet_events(read_sheet(parts["train"], settings), settings)
    # Published splits are usually shuffled or sorted by id, so lists claim no order here.
    settings = settings.model_copy(update={"ordered": bool(settings.ordered)})
    first = read_sheet(parts["train"], settings)
    read = {"train": sheet_events(first, settings)}
    for part in (part for part in PARTS[1:] if part in parts):
        # A file with one row for each user shows neither its layout nor its columns.
        sheet = read_sheet(parts[part], settings, expected=first.format)
        ids = read["train"].id_columns if sheet.names == first.names else {}
        read[part] = sheet_events(sheet, settings.model_copy(update=ids))
    rows = [
        events.rows.with_columns(part=pl.lit(part, pl.Enum(PARTS))) for part, events in read.items()
    ]
    joined = pl.concat(rows, how="diagonal_relaxed")
    check_rows(joined.height, "The given split")
    if "time" in joined.columns and joined["time"].has_nulls():
        joined = joined.drop("time")
    notes = list(dict.fromkeys(note for events in read.values() for note in events.notes))
    ordered = all(events.ordered for events in read.values())
    return replace(read["train"], rows=joined, ordered=ordered, notes=notes)


def _read_titles(file: File, settings: DataSettings) -> dict[str, str]:
    """Item id to title: the columns so named, or else the first two."""
    settings = MOVIELENS_TITLES.get(file.name, DataSettings(encoding=settings.encoding))
    with files.reading(file):
        # MovieLens 10M, the one with tags, has the layout of 1M in UTF-8.
        encoding = None if files.beside(file, "tags.dat").exists() else settings.encoding
        sheet = read_delimited(Text(files.read_bytes(file), str(file), encoding), settings)
    if len(sheet.columns) < 2:
        raise InputError(f"{file} has one column. Give data.titles a file of ids and titles.")
    names = sheet.names or []
    title = [
        *candidates("title", names),
        *(at for at, name in enumerate(names) if plain(name) == "name"),
        1,
    ][0]
    item = next(at for at in (*candidates("item", names), 0, 1) if at != title)
    return {
        key: text
        for key, text in zip(sheet.columns[item], sheet.columns[title], strict=True)
        if key and text
    }
