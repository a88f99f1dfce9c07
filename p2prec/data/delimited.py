"""Delimited text to a sheet. DuckDB finds the separator and the escape, and parses the rows."""

import csv
import re
from contextlib import suppress
from dataclasses import dataclass
from statistics import mode

import duckdb
import polars as pl

from p2prec.data.database import as_file, connect
from p2prec.data.events import counted
from p2prec.data.names import real_names, roles_named
from p2prec.data.settings import DataSettings
from p2prec.data.sheet import Sheet, Text
from p2prec.errors import InputError

SAMPLE_LINES = 300
TITLE_LINES = 50
LONGEST = 100_000
MAX_COLUMNS = 1000
UNIT_SEPARATOR = "\x1f"
VALUE = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?|\d+[-/.]\w+[-/.]\d+.*")
"""A number or a date, which the name of a column is not."""

QUOTED_CELL = re.compile(r'(?<![^\s,;|])"(?:[^"]|"")*+"(?![^\s,;|])')
BEFORE_COMMAS = {
    **{mark: rf"^[^,;|\t\"]*{re.escape(mark)}" for mark in ("::", ";", "|")},
    "\t": r'^[^,;|"]*\t',
    " ": r"^[^\s,;|]+( +\d+([.,]\d+)?){2,}$",
}
"""DuckDB tries neither `::` nor spaces, and may cut at the commas of titles and decimals."""

TOO_WIDE = "Quote a cell that holds the separator, or set data.separator or data.format."
OPEN_QUOTE = "a quoted cell does not end where it should. Mend it, or --set data.quoted=false."
SNIFF = """SELECT Delimiter, Escape FROM sniff_csv($path, quote = $quote, comment = '',
    all_varchar = true, null_padding = true, ignore_errors = true)"""
PARSE = """FROM read_csv($path, delim = $separator, quote = $quote, escape = $escape,
    columns = $columns, auto_detect = false, header = false, hive_partitioning = false,
    null_padding = true, nullstr = chr(1), parallel = false, store_rejects = true)"""


@dataclass
class Dialect:
    separator: str
    quote: str
    escape: str

    def cells(self, line: str) -> list[str]:
        if self.quote and self.quote in line:
            cells = next(
                csv.reader([line[:LONGEST]], delimiter=self.separator, skipinitialspace=True)
            )
        else:
            cells = line.split(None if self.separator == " " else self.separator)
        return [cell.strip() for cell in cells]


def first_rows(text: Text) -> list[str]:
    """The first lines, with those joined that a quoted cell runs over."""
    opening = "\n".join(text.text.head(SAMPLE_LINES))
    return QUOTED_CELL.sub(lambda cell: cell[0].replace("\n", " "), opening).split("\n")


def find_dialect(text: Text, settings: DataSettings) -> Dialect:
    sample, quote = pl.Series(first_rows(text)), '"' * settings.quoted
    escaped = text.text.filter(text.text.str.contains('\\"', literal=True)).head(20)
    shown = pl.concat([sample, escaped]).str.head(LONGEST)
    closed = shown.str.replace_all(r'\\"', "").str.count_matches('"') % 2 == 0
    found, escape = ",", quote
    with as_file(shown.filter(closed)) as path, suppress(duckdb.InvalidInputException):
        found, escape = connect().execute(SNIFF, {"path": path, "quote": quote}).fetchall()[0]
    signs = [*BEFORE_COMMAS.items(), (found, pl.escape_regex(found))]
    common = (each for each, sign in signs if sample.str.contains(sign).sum() > len(sample) / 3)
    separator = settings.cell_separator or next(common, " ")
    quote *= len(separator.encode()) == 1
    return Dialect(separator, quote, "\\" if escape == "\\" else quote)


def find_start(
    text: Text, dialect: Dialect, settings: DataSettings
) -> tuple[int, list[str] | None]:
    """How many lines stand above the first row, and the names in the header if there is one."""
    rows = [dialect.cells(line) for line in first_rows(text)]
    filled = [sum(map(bool, row)) for row in rows]
    width, wanted = mode(reversed(filled)), {settings.user_column, settings.item_column}
    worded = [not any(map(VALUE.fullmatch, row)) for row in rows]
    for at, row in enumerate(rows[:TITLE_LINES] if settings.header is not False else []):
        named = roles_named(row) >= 2 or wanted & set(row)
        if named and worded[at] and filled[at] >= min(width - 1, 3):
            return at + 1, row
    full = [len(row) >= width and sum(map(bool, row)) >= min(width, 2) for row in rows]
    start = next(at for at, row in enumerate(rows) if full[at] or any(map(str.isdigit, row)))
    first = rows[start]
    if settings.header is False:
        return start, None
    for remark in (dialect.cells(line.lstrip("#% ")) for line in text.opening_comments):
        if len(remark) == len(first) and roles_named(remark) >= 2 and not worded[start]:
            return start, remark
    numbered = first in (_numerals(max(len(first), 4)), ["", *_numerals(len(first) - 1)])  # pandas
    above_digits = any(
        name and not re.search(r"\d", name) and all(re.search(r"\d", cell) for cell in cells)
        for name, *cells in zip(*rows[start:], strict=False)
        if cells
    )
    if settings.header or numbered or (worded[start] and (roles_named(first) or above_digits)):
        return start + 1, first
    return start, None


def read_delimited(text: Text, settings: DataSettings) -> Sheet:
    dialect = find_dialect(text, settings)
    start, names = find_start(text, dialect, settings)
    header = start > 0 and dialect.cells(text.text[start - 1]) == names
    text.skip_title(start - header)
    if header:
        again = text.text[1:] == text.text[0]
        text.skip(pl.int_range(len(text.text), eager=True) == 0)
        text.skip(again, "repeated header")
    widths = [len(dialect.cells(line)) for line in first_rows(text)] or [0]
    width = len(names) if names else mode(widths)
    if width > MAX_COLUMNS:
        raise InputError(
            f"{text.origin} has {width:,} columns; the limit is {MAX_COLUMNS:,}. Give one row "
            "per interaction, or name another layout with --set data.format=..."
        )
    sheet = _parse(text, dialect, min(max(width, *widths), MAX_COLUMNS) + 1)
    if names and _has_row_names(sheet, width):
        names, width = ["", *names], width + 1
    sheet.names = names and real_names(names)
    for extra in sheet.columns[width:]:
        sheet.refuse(extra != "", extra, f"the row has more than {width} cells. {TOO_WIDE}")
    sheet.columns = sheet.columns[:width]
    # Some writers leave off empty cells at the end. Only a header shows that this is what they did.
    short = sheet.columns[-1].is_null()
    if not names:
        sheet.refuse(
            short, short, f"the row has fewer than {width} cells. Mend it, or set data.format."
        )
    elif short.any():
        rows, where = counted(int(short.sum()), "short row"), sheet.place(short.arg_true()[0])
        sheet.notes.append(f"Took the last cells as empty in {rows}, from {where}.")
    return sheet


def _parse(text: Text, dialect: Dialect, width: int) -> Sheet:
    lines, separator = text.text, dialect.separator
    if separator == " ":
        lines = lines.str.strip_chars().str.replace_all(r"\s\s+|\t", " ")
    elif len(separator.encode()) > 1:
        lines = lines.str.replace_all(separator, UNIT_SEPARATOR, literal=True)
        separator = UNIT_SEPARATOR
    elif dialect.quote:
        lines = lines.str.replace_all(f'({pl.escape_regex(separator)})  +"', '$1"')
    columns = dict.fromkeys(_numerals(width), "TEXT")
    options = vars(dialect) | {"separator": separator, "columns": columns}
    with as_file(lines) as path, connect() as database:
        rows = pl.DataFrame(database.sql(PARSE, params=options | {"path": path}))
        rejects = database.sql("SELECT line, error_type FROM reject_errors ORDER BY 1").fetchall()
    breaks = pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))
    spans = rows.select(breaks + 1).to_series()
    starts = (spans.cum_sum() - spans).cast(pl.Int64)
    # DuckDB lets a quote that never closes swallow the rest of the file, so count the lines.
    if rejects or spans.sum() != len(lines):
        row, problem = rejects[0] if rejects else (len(rows), "")
        hint = f"the row has too many cells. {TOO_WIDE}" if "COLUMNS" in problem else OPEN_QUOTE
        raise InputError(f"{text.origin}, {text.place(int(spans[: row - 1].sum()))}: {hint}")
    assert text.lines is not None
    cells = rows.select(pl.all().str.strip_chars()).get_columns()
    return Sheet(text.origin, cells, None, text.lines.gather(starts), text.notes)


def _has_row_names(sheet: Sheet, width: int) -> bool:
    """R's write.table starts each row with its number, which the header does not name."""
    rising = (sheet.columns[0].cast(pl.Int64, strict=False).diff()[1:] > 0).fill_null(False).all()
    return bool(
        rising and not sheet.columns[width].has_nulls() and (sheet.columns[width] != "").any()
    )


def _numerals(count: int) -> list[str]:
    return [str(at) for at in range(count)]
