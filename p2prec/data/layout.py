"""How a text file is laid out, judged from its first lines: its format, separator and header."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

import polars as pl

from p2prec.data.files import numbered_lines
from p2prec.data.names import roles_named
from p2prec.data.settings import DataSettings
from p2prec.errors import InputError

SEPARATORS = ("\t", "::", ";", "|", ",", " ")
"""On a tie the earlier wins: commas and spaces also occur inside cells."""

SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " "}
SAMPLE_LINES = 300
SAMPLE_CHARACTERS = 4_000_000
TITLE_LINES = 50
JSON_START = re.compile(r"""\s*(\[\s*)?\{\s*["']|\s*\[\s*([\["]|\d+\s*,)""")
VALUE = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?|\d+[-/.]\w+[-/.]\d+.*")
"""A number or a date, which the name of a column is not."""


@dataclass(frozen=True)
class Layout:
    separator: str

    start: int
    """The index of the table's first line. What stands above it is a title."""

    header: bool


def sample_lines(text: str) -> list[str]:
    return text[:SAMPLE_CHARACTERS].split("\n", SAMPLE_LINES)[:SAMPLE_LINES]


def _is_comment(line: str) -> bool:
    return line.startswith(("#", "%"))


def chosen_separator(settings: DataSettings) -> str | None:
    return settings.separator and SEPARATOR_WORDS.get(settings.separator, settings.separator)


def text_format(text: str, origin: str, settings: DataSettings, in_split: bool) -> str:
    """`json`, `lists` or `delimited`. `in_split` says that the text is a train file's."""
    lines = [line for line in sample_lines(text) if line.strip() and not _is_comment(line)]
    if JSON_START.match(text) or sum(bool(JSON_START.match(ln)) for ln in lines) > len(lines) / 2:
        return "json"
    if settings.header or settings.user_column is not None or settings.item_column is not None:
        return "delimited"
    separator = chosen_separator(settings) or _separator(lines)
    rows = [row for line in lines if (row := _filled(_cells(line, separator)))]
    if not rows or any(roles_named(row) >= 2 for row in rows[:TITLE_LINES]):
        return "delimited"
    # `user<TAB>item item ...` would pass for a table of two columns.
    tabbed = all(re.fullmatch(r"\d+:?\t[\d ,]*", line) for line in lines)
    if tabbed and any(re.search(r"\d[ ,]+\d", line) for line in lines):
        return "lists"

    width, usual = _usual_width(rows)
    ragged = len(set(map(len, rows))) >= 3 and usual <= len(rows) / 2
    one_line_each = len({row[0] for row in rows}) == len(rows)
    if any(VALUE.fullmatch(cell) and not cell.isdigit() for row in rows for cell in row):
        lists = False
    elif separator != " ":
        lists = one_line_each and (ragged or in_split)
    elif not one_line_each:
        lists = ragged
    elif in_split or usual < 0.9 * len(rows) or width > 5:
        lists = True
    elif width > 2 and not _first_cells_repeat(text):
        raise InputError(
            f"{origin} could hold one interaction a line or one user's items a line. Say which "
            "with --set data.format=delimited or --set data.format=lists."
        )
    else:
        lists = width <= 2 and usual < len(rows)
    return "lists" if lists else "delimited"


def _first_cells_repeat(text: str) -> bool:
    first = numbered_lines(text).select(pl.col("text").str.extract(r"^\s*(\S+)")).drop_nulls()
    return bool(first.is_duplicated().any())


def table_layout(lines: list[str], origin: str, settings: DataSettings) -> Layout:
    separator = chosen_separator(settings) or _separator(lines)
    rows = {at: _cells(line, separator) for at, line in enumerate(lines)}
    rows = {at: row for at, row in rows.items() if any(row)}
    if not rows:
        raise InputError(f"{origin} is empty. Give a file with a user and an item on each row.")
    width = _usual_width(list(rows.values()))[0]
    if settings.header is not False:
        wanted = {settings.user_column, settings.item_column}
        for at, row in list(rows.items())[:TITLE_LINES]:
            if _is_comment(lines[at]) and len(row) < width:
                continue
            named = roles_named(row) >= 2 or any(
                cell in wanted and not cell.isdigit() for cell in row
            )
            if named and len(row) >= width - 1 and not any(map(VALUE.fullmatch, row)):
                return Layout(separator, at, True)

    filled = Counter(len(_filled(row)) for row in rows.values()).most_common(1)[0][0]
    start = next(
        (at for at, row in rows.items() if not _is_title(lines[at], row, filled)), min(rows)
    )
    body = [row for at, row in rows.items() if at > start]
    header = _is_header(rows[start], body) if settings.header is None else settings.header
    return Layout(separator, start, header)


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = " ".join(line.split())
    if len(separator) == 1 and '"' in line:
        cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(separator)
    return [cell.strip() for cell in cells]


def _filled(row: list[str]) -> list[str]:
    return [cell for cell in row if cell]


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it."""
    widths = Counter(map(len, rows))
    return max(widths.items(), key=lambda entry: (entry[1], entry[0]), default=(0, 0))


def _separator(lines: list[str]) -> str:
    """The one under which a header shows, or else the one that cuts the lines most evenly."""
    lines = [line for line in lines if line.strip()]
    if all(re.fullmatch(r"[^\s,;|]+( +\d+([.,]\d+)?){2,} *", line) for line in lines):
        return " "  # Any commas are decimal.

    def merit(separator: str) -> tuple[bool, bool, float]:
        rows = [_cells(line, separator) for line in lines if separator in line]
        width, usual = _usual_width(rows)
        headers = [row for row in rows[:TITLE_LINES] if roles_named(row) >= 2]
        common = len(rows) > len(lines) / 2
        if separator == " ":
            # Titles and dates have spaces too, so a space wins only where nothing else is common.
            return common and any(len(row) == width for row in headers), False, 0.55
        return bool(headers), common, round(usual / len(lines), 1)

    return max(SEPARATORS, key=merit)


def _is_title(line: str, row: list[str], usual_filled: int) -> bool:
    cells = _filled(row)
    if _is_comment(line) and (line[1:2] == " " or len(cells) != usual_filled):
        return True
    short = len(cells) < usual_filled
    return short and not VALUE.fullmatch(cells[0]) and not any(map(str.isdigit, cells))


def _is_header(first: list[str], body: list[list[str]]) -> bool:
    """Whether `first`, with no more than one usual name in it, names the columns of `body`."""
    numbered = _filled(first) == [str(at) for at in range(len(_filled(first)))]
    if numbered and (len(first) > 3 or not first[0]):
        return True  # What pandas writes for a frame without names.
    if any(map(VALUE.fullmatch, first)):
        return False
    columns = [_filled([row[at] for row in body if at < len(row)]) for at in range(len(first))]
    if any(name in column for name, column in zip(first, columns, strict=True)):
        return False
    return roles_named(first) > 0 or any(map(_stands_out, first, columns))


def _stands_out(name: str, column: list[str]) -> bool:
    """Words above numbers, or a cell without a digit above cells that all have one."""
    if not name or not column:
        return False
    with_digit = [bool(re.search(r"\d", cell)) for cell in (name, *column)]
    return all(map(VALUE.fullmatch, column)) or (not with_digit[0] and all(with_digit[1:]))
