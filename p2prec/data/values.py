"""The cells of a table as ids, ratings and times."""

import polars as pl

from p2prec.data.columns import choose_columns, clock_column
from p2prec.data.events import Events
from p2prec.data.settings import DataSettings
from p2prec.data.sheet import Sheet
from p2prec.data.times import read_dates
from p2prec.errors import InputError

MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "\\n"]
"""For ratings only: `NA` and `null` are ids like any other."""


def table_events(table: Sheet, settings: DataSettings) -> Events:
    if not table.columns or table.columns[0].is_empty():
        raise InputError(f"{table.origin} has no rows. Give data with a user and an item on each.")
    chosen = choose_columns(table, settings)
    rows = {role: read_ids(table, chosen[role], role) for role in ("user", "item")}
    for role, read in (("rating", _ratings), ("time", _times)):
        if role not in chosen:
            continue
        values = read(table, chosen[role], settings)
        if values is None:
            table.notes.append(f"Found no {role}s in {table.label(chosen[role])}, and ignored it.")
        else:
            rows[role] = values
    if "title" in chosen:
        rows["title"] = as_text(table, chosen["title"])

    columns = {role: table.label(chosen[role]) for role in rows}
    used = set(chosen.values())
    if "time" in rows and (clock := clock_column(table, chosen["time"])) is not None:
        columns["time"] += f" and {table.label(clock)}"
        used.add(clock)
    taken = ", ".join(f"{role}s from {label}" for role, label in columns.items())
    unused = [table.label(at) for at in range(len(table.columns)) if at not in used]
    note = f"Took {taken}" + ("" if table.names else " (no header)")
    note += f"; not used: {', '.join(unused)}." if unused else "."
    ordered = "time" in rows or bool(settings.ordered)
    notes = [note, *table.notes]
    return Events(pl.DataFrame(rows), table.format, ordered, columns=columns, notes=notes)


def as_text(table: Sheet, column: int) -> pl.Series:
    values = table.columns[column]
    if values.dtype.is_nested() or values.dtype in (pl.Object, pl.Duration):
        raise InputError(
            f"{table.label(column)} of {table.origin} holds {values.dtype}, not single values. "
            "Give one row per interaction."
        )
    if values.dtype == pl.Binary:
        # Parquet keeps both unlabelled text and UUIDs as bytes.
        try:
            values = values.cast(pl.String)
        except pl.exceptions.ComputeError:
            values = values.bin.encode("hex")
    if values.dtype.is_float():
        # One missing value turns a pandas column of whole numbers into floats.
        values = values.fill_nan(None)
        whole = values.cast(pl.Int64, strict=False)
        values = whole if whole.eq_missing(values).all() else values
    return values.cast(pl.String).str.strip_chars()


def read_ids(table: Sheet, column: int, role: str) -> pl.Series:
    ids = as_text(table, column)
    where = f"the {role} ({table.label(column)})"
    table.refuse(ids.fill_null("") == "", ids, f"{where} is missing. Fill it in or remove the row.")
    table.refuse(
        ids.str.contains("\n", literal=True),
        ids,
        f"{where} {{}} runs over several lines. Mend its quotes, or --set data.quoted=false.",
    )
    table.refuse(
        ids.str.contains(r"^\d[.,]\d+E\+\d\d$"),
        ids,
        f"{where} {{}} was rounded by a spreadsheet. Export the ids as text.",
    )
    if ids.head(1).str.ends_with(".0").all() and ids.str.contains(r"^\d+\.0$").all():
        return ids.str.strip_suffix(".0")  # Whole numbers that were saved as floats.
    return ids.str.replace_all("\xa0", " ", literal=True)


def _numbers(text: pl.Series) -> pl.Series:
    """Null where a cell is no number. Decimal commas and grouped thousands are understood."""
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() > text.null_count():
        bare = text.str.replace_all(r"[\s'\u2019]", "").str.replace("\u2212", "-")
        commas_group = bare.str.contains(r",\d{3}[,.]").any()
        if commas_group:
            bare = bare.str.replace_all(",", "")
        elif bare.str.contains(r"\.\d{3}[,.]").any():
            bare = bare.str.replace_all(".", "", literal=True)
        numbers = bare.str.replace(",", ".").cast(pl.Float64, strict=False)
    return numbers.set(~numbers.is_finite(), None)


def _refuse_unclear_commas(table: Sheet, text: pl.Series) -> None:
    """`1,234` is a thousand or about one, unless another cell of the column shows which."""
    commas = text.str.contains(",", literal=True)
    if commas.any() and text.filter(commas).str.contains(r"^[1-9]\d{0,2},\d{3}$").all():
        table.refuse(
            commas,
            text,
            "the comma in {} may be decimal or mark thousands. Save the numbers without it.",
        )


def _ratings(table: Sheet, column: int, settings: DataSettings) -> pl.Series | None:
    """None for a column with no number in it."""
    values = table.columns[column]
    if values.dtype.is_numeric() or values.dtype == pl.Boolean:
        return values.cast(pl.Float64).fill_nan(None)
    text = as_text(table, column)
    ratings = _numbers(text)
    if ratings.is_null().all():
        return None
    if settings.min_rating is not None:
        _refuse_unclear_commas(table, text)
    if ratings.has_nulls():
        table.refuse(
            ratings.is_null() & ~text.fill_null("").str.to_lowercase().is_in(MISSING),
            text,
            "the rating {} is not a number. Mend it, or --set data.rating_column=none.",
        )
    return ratings


def _times(table: Sheet, column: int, settings: DataSettings) -> pl.Series | None:
    """Numbers that sort as the times do. None for a column with no time in it."""
    values = table.columns[column]
    clock = clock_column(table, column)
    if values.dtype.is_temporal() and clock is None:
        times = values.to_physical()
    elif values.dtype.is_numeric():
        times = values.fill_nan(None) if values.dtype.is_float() else values
    else:
        values = as_text(table, column).fill_null("")
        if clock is not None:
            values = values + " " + as_text(table, clock).fill_null("")
        times = _times_of_text(table, values, settings.date_order)
    if times.is_null().all() and settings.time_column is None:
        return None
    table.refuse(
        times.is_null(),
        values,
        "the time {} is missing or is no number or date. Mend it, or --set data.time_column=none.",
    )
    return times


def _times_of_text(table: Sheet, text: pl.Series, date_order: str | None) -> pl.Series:
    # Whole numbers first: a float cannot tell neighbouring nanoseconds apart.
    whole = text.cast(pl.Int64, strict=False)
    if not whole.has_nulls():
        return whole
    sample = _numbers(text.head(1000))
    if sample.null_count() > len(sample) / 2:
        return read_dates(text, table, date_order)
    _refuse_unclear_commas(table, text)
    return _numbers(text)
