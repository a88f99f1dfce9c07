"""The cells of a sheet as ids, ratings and times."""

import polars as pl

from p2prec.data.columns import choose_columns, clock_column
from p2prec.data.events import Events
from p2prec.data.lists import are_oldest_first
from p2prec.data.settings import DataSettings
from p2prec.data.sheet import Sheet
from p2prec.data.times import read_dates
from p2prec.errors import InputError

MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "\\n", "#ref!", "#value!"]
"""Among ids that are words, `NA` and `null` are ids like any other."""

NOTES = {
    "lists": "Took each line as a user, followed by their items.",
    "counted-lists": "Took each line as a user, numbered from 0: a count, then their items.",
    "netflix": "Took each block as an item, with its users below.",
} | dict.fromkeys(("matrix", "matrix-market", "npz"), "Took rows as users and columns as items.")


def sheet_events(sheet: Sheet, settings: DataSettings) -> Events:
    if not sheet.columns or sheet.columns[0].is_empty():
        raise InputError(f"{sheet.origin} has no rows. Give data with a user and an item on each.")
    chosen = choose_columns(sheet, settings)
    rows = {role: read_ids(sheet, chosen[role], role) for role in ("user", "item")}
    for role, read in (("rating", _ratings), ("label", _labels), ("time", _times)):
        if role in chosen and (values := read(sheet, chosen[role], settings)) is not None:
            rows[role] = values
        elif role in chosen:
            sheet.notes.append(f"Found no {role}s in {sheet.label(chosen[role])}, and ignored it.")
    if "title" in chosen:
        rows["title"] = as_text(sheet, chosen["title"])

    columns = {role: sheet.label(chosen[role]) for role in rows}
    if "time" in rows and "clock" in chosen:
        columns["time"] += f" and {sheet.label(chosen['clock'])}"
    taken = ", ".join(f"{role}s from {label}" for role, label in columns.items())
    unused = [sheet.label(at) for at in range(len(sheet.columns)) if at not in chosen.values()]
    note = f"Took {taken}" + ("" if sheet.names else " (no header; see data.header)")
    note += f"; not used: {', '.join(unused)}." if unused else "."
    notes = [NOTES.get(sheet.format, note), *sheet.notes]
    ordered = "time" in rows or bool(settings.ordered)
    if sheet.format == "lists" and settings.ordered is None:
        ordered = are_oldest_first(rows["user"], rows["item"], notes)
    ids = {f"{role}_column": chosen[role] + 1 for role in ("user", "item")}
    return Events(
        pl.DataFrame(rows), sheet.format, ordered, columns=columns, id_columns=ids, notes=notes
    )


def as_text(sheet: Sheet, column: int) -> pl.Series:
    values = sheet.columns[column]
    if values.dtype.is_nested() or values.dtype in (pl.Object, pl.Duration):
        raise InputError(
            f"{sheet.label(column)} of {sheet.origin} holds {values.dtype}, not single values. "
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


def read_ids(sheet: Sheet, column: int, role: str) -> pl.Series:
    ids = as_text(sheet, column)
    where = f"the {role} ({sheet.label(column)})"
    missing = ids.fill_null("") == ""
    words = ids.filter(ids.cast(pl.Float64, strict=False).fill_nan(None).is_null()).unique()
    if 0 < len(words) < ids.head(1000).n_unique() and words.str.to_lowercase().is_in(MISSING).all():
        missing |= ids.is_in(words.implode())
    fix = f"Fill it in, remove the row, or take another column with --set data.{role}_column=..."
    sheet.refuse(missing, ids, f"{where} is missing. {fix}")
    sheet.refuse(
        ids.str.contains("\n", literal=True),
        ids,
        f"{where} {{}} runs over several lines. Mend its quotes, or --set data.quoted=false.",
    )
    sheet.refuse(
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


def _refuse_unclear_commas(sheet: Sheet, text: pl.Series) -> None:
    """`1,234` is a thousand or about one, unless another cell of the column shows which."""
    commas = text.str.contains(",", literal=True)
    if commas.any() and text.filter(commas).str.contains(r"^[1-9]\d{0,2},\d{3}$").all():
        sheet.refuse(
            commas,
            text,
            "the comma in {} may be decimal or mark thousands. Save the numbers without it.",
        )


def _ratings(sheet: Sheet, column: int, settings: DataSettings) -> pl.Series | None:
    """None for a column with no number in it."""
    values = sheet.columns[column]
    if values.dtype.is_numeric() or values.dtype == pl.Boolean:
        return values.cast(pl.Float64).fill_nan(None)
    text = as_text(sheet, column)
    ratings = _numbers(text)
    if ratings.is_null().all():
        return None
    if settings.min_rating is not None:
        _refuse_unclear_commas(sheet, text)
    if ratings.has_nulls():
        sheet.refuse(
            ratings.is_null() & ~text.fill_null("").str.to_lowercase().is_in(MISSING),
            text,
            "the rating {} is not a number. Mend it, or --set data.rating_column=none.",
        )
    return ratings


def _labels(sheet: Sheet, column: int, settings: DataSettings) -> pl.Series | None:
    """None unless all are numbers or truth values: a label may also be a record company."""
    text = as_text(sheet, column).str.to_lowercase().replace({"true": "1", "false": "0", "": None})
    labels = _numbers(text)
    return labels if labels.null_count() == text.null_count() else None


def _times(sheet: Sheet, column: int, settings: DataSettings) -> pl.Series | None:
    """Numbers that sort as the times do. None for a column with no time in it."""
    values = sheet.columns[column]
    clock = clock_column(sheet, column)
    if values.dtype.is_temporal() and clock is None:
        times = values.to_physical()
    elif values.dtype.is_numeric():
        times = values.fill_nan(None) if values.dtype.is_float() else values
    else:
        values = as_text(sheet, column).fill_null("")
        if clock is not None:
            values = values + " " + as_text(sheet, clock).fill_null("")
        times = _times_of_text(sheet, values, settings.date_order)
    if times.is_null().all() and settings.time_column is None:
        return None
    sheet.refuse(
        times.is_null(),
        values,
        "the time {} is missing or is no number or date. Mend it, or --set data.time_column=none.",
    )
    return times


def _times_of_text(sheet: Sheet, text: pl.Series, date_order: str | None) -> pl.Series:
    # Whole numbers first: a float cannot tell neighbouring nanoseconds apart.
    whole = text.cast(pl.Int64, strict=False)
    if not whole.has_nulls():
        return whole
    sample = _numbers(text.head(1000))
    if sample.null_count() > len(sample) / 2:
        return read_dates(text, sheet, date_order)
    _refuse_unclear_commas(sheet, text)
    return _numbers(text)
