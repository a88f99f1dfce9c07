"""From what `data.source` names to events: which files to read, and with which reader."""

import re
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

import polars as pl

from p2prec.data import downloads, files
from p2prec.data.delimited import read_delimited
from p2prec.data.events import Events
from p2prec.data.files import File
from p2prec.data.layout import text_format
from p2prec.data.limits import check_rows
from p2prec.data.lists import read_lists
from p2prec.data.records import FRAME, read_frame, read_json, read_parquet
from p2prec.data.settings import SYNTHETIC, DataSettings
from p2prec.data.synthetic import population
from p2prec.data.titles import read_titles, titles_beside
from p2prec.data.values import table_events
from p2prec.errors import InputError

USUAL_FILES = r"u\.data|(ratings|sequences|interactions)\.\w+|.*\.inter"
DATA_FILES = r"(?!readme|licen[cs]e).*\.(csv|tsv|txt|dat|data|inter|json|jsonl|ndjson|parquet)"


def read_source(settings: DataSettings, frame: object | None) -> tuple[Events, DataSettings]:
    """The events, and `settings` with absolute paths."""
    titles = File(_absolute(settings.titles)) if settings.titles else None
    resolved = {"titles": str(titles)} if titles else {}
    if frame is not None:
        events = replace(table_events(read_frame(frame), settings), name=FRAME)
    elif settings.source == SYNTHETIC:
        events = population(settings)
    else:
        path = _absolute(settings.source)
        if path.exists():
            resolved["source"] = str(path)
            events = _read_path(path, settings)
        elif settings.source in downloads.DOWNLOADS:
            path = downloads.fetch(settings.source)
            events = replace(_read_path(path, settings), name=settings.source)
            downloads.check_complete(settings.source, path, events.rows.height)
        else:
            raise _not_found(settings.source, path)

    if "title" in events.rows.columns:
        titled = events.rows.select("item", "title").filter(pl.col("title") != "")
        events.titles |= dict(titled.group_by("item").agg(pl.col("title").min()).iter_rows())
    if titles:
        events.titles |= read_titles(titles, events.notes)
    return events, settings.model_copy(update=resolved)


def _absolute(path: str) -> Path:
    return Path(path).expanduser().resolve()


def _not_found(source: str, path: Path) -> InputError:
    names = [SYNTHETIC, *downloads.DOWNLOADS]
    beside = [child.name for child in path.parent.glob("*")]
    close = get_close_matches(path.name, names + beside, n=1)
    return InputError(
        f"There is no file or folder {source!r}."
        + (f" Did you mean {close[0]!r}?" if close else "")
        + f" Give a path or one of: {', '.join(names)}."
    )


def _read_path(path: Path, settings: DataSettings) -> Events:
    inside = files.members(path)
    if inside is None:
        file = File(path)
        events = _read_file(file, settings)
        beside = [File(sibling) for sibling in path.parent.glob("*")]
    else:
        train, test = (_matching(inside, rf"(.*[._-])?{part}\.\w+") for part in ("train", "test"))
        if len(train) == len(test) == 1:
            file = train[0]
            events = _read_split(file, test[0], settings)
            for unread in _matching(inside, r"(.*[._-])?(val|valid|validation|dev)\.\w+"):
                events.notes.append(f"Did not read {unread}; see data.validation_share.")
        else:
            file = _main_file(path, inside)
            events = _read_file(file, settings)
            events.notes.insert(0, f"Read {file}.")
        beside = inside
    if events.rows.is_empty():
        raise InputError(f"{path} has no interactions. Give data with users and their items.")

    if not settings.titles and (titles := titles_beside(file, beside)) and titles != file:
        try:
            events.titles = read_titles(titles, events.notes)
            events.notes.append(f"Took titles from {titles}.")
        except InputError as error:
            # Nobody asked for this file, so it must not stop the run.
            events.notes.append(f"Left out the titles. {error}")
    # MovieLens calls its files `u.data` and `ratings.dat`: the folder says which set they are.
    generic = inside is None and re.fullmatch(r"u\.data|ratings\.dat|sequences\.txt", file.name)
    name = f"{path.parent.name}/{path.name}" if generic else path.name
    events.name = FRAME if events.format == FRAME else name
    return events


def _matching(inside: list[File], pattern: str) -> list[File]:
    return [file for file in inside if re.fullmatch(pattern, file.name)]


def _main_file(path: Path, inside: list[File]) -> File:
    found = _matching(inside, USUAL_FILES) or _matching(inside, DATA_FILES) or inside
    if len(found) != 1 or (path.is_dir() and re.match(r"(train|test)\.", found[0].name)):
        listing = ", ".join(file.member or file.path.name for file in found[:10]) or "no files"
        raise InputError(
            f"Cannot tell what to read in {path}, which holds {listing}. Give one file, or a "
            "folder with both train.txt and test.txt."
        )
    return found[0]


def _read_split(train_file: File, test_file: File, settings: DataSettings) -> Events:
    # Published splits are usually shuffled or sorted by id, so lists claim no order here.
    settings = settings.model_copy(update={"ordered": bool(settings.ordered)})
    train = _read_file(train_file, settings, in_split=True)
    # A test file with one line for each user does not show its format.
    test = _read_file(test_file, settings.model_copy(update={"format": train.format}))
    check_rows(train.rows.height + test.rows.height, str(train_file.path.parent))
    parts = [train.rows.with_columns(test=False), test.rows.with_columns(test=True)]
    rows = pl.concat(parts, how="diagonal_relaxed")
    if "time" in rows.columns and rows["time"].has_nulls():
        rows = rows.drop("time")
    notes = list(dict.fromkeys(train.notes + test.notes))
    return replace(train, rows=rows, ordered=train.ordered and test.ordered, notes=notes)


def _read_file(file: File, settings: DataSettings, in_split: bool = False) -> Events:
    origin = str(file)
    # Read in place: Parquet can tell its number of rows without being loaded.
    if file.member is None and files.starts_with(file.path, files.PARQUET_MAGIC):
        return table_events(read_parquet(file.path, origin), settings)
    content = file.read()
    if content.startswith(files.PARQUET_MAGIC) or settings.format == "parquet":
        return table_events(read_parquet(content, origin), settings)

    notes: list[str] = []
    text = files.decode(content, origin, settings.encoding, notes)
    del content
    format = settings.format or text_format(text, origin, settings, in_split)
    if format == "lists":
        events = read_lists(text, origin, settings)
    else:
        table = (
            read_json(text, origin) if format == "json" else read_delimited(text, origin, settings)
        )
        del text
        events = table_events(table, settings)
    events.notes += notes
    return events
