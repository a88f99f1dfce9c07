"""The layouts that `data.format` names, and the tests of whether a file is one."""

import re
from codecs import BOM_UTF8
from functools import cached_property
from statistics import mode

import polars as pl

from p2prec.data import lists, records
from p2prec.data.delimited import VALUE, find_dialect, find_start, first_rows, read_delimited
from p2prec.data.files import PARQUET_MAGIC, File, read_bytes
from p2prec.data.names import roles_named
from p2prec.data.settings import DataSettings
from p2prec.data.sheet import Sheet, Text
from p2prec.errors import InputError

MARKED = {
    "parquet": (PARQUET_MAGIC, records.read_parquet),
    "npz": (b"PK\x03\x04", records.read_npz),
    "matrix-market": (b"%%MatrixMarket", records.read_matrix_market),
}
"""The layouts that a file's first bytes announce."""

READERS = {
    "delimited": read_delimited,
    "ncf": read_delimited,
    "lists": lists.read_lists,
    "counted-lists": lists.read_counted_lists,
    "matrix": lists.read_matrix,
    "netflix": lists.read_netflix,
    "json": records.read_json,
}
OPENINGS = {
    "json": r"""\A\s*\[\s*([\["]|\d+\s*,)|(?m:^\s*(\[\s*)?\{\s*["'])""",
    "netflix": r"\A\d+:\n\d+(,\d)?(,\d+-\d+-\d+)?(\n|\Z)",
}
FOREIGN = {
    "NCF's sampled negatives": r"\A\(\d+, ?\d+\)\s",
    "ARFF": r"(?im)^@attribute\s",
    "`id:value` cells, as in libSVM and libFM": r"\A(\S+([\s,;]+(\w+:)+[\d.]+){2,}\s*\n){2}",
    "blocks under `user|count` lines": r"\A\d+\|\d+\n\d+\t",
    "`field: value` lines": r"(?m)^([\w/]+): .*\n([\w/]+: .*\n)+\1: ",
    "HTML or XML": r"\A<[?!a-zA-Z][^>,\t]*>\s*[<\n]",
}
MEASURE = re.compile(r"[0-5]|\d{9,}|-?\d+[.,]\d+([eE][-+]\d+)?|\d+[-/.]\w+[-/.]\d+.*")
"""A rating, a weight or a time."""


def read_sheet(file: File, settings: DataSettings, expected: str | None = None) -> Sheet:
    """`expected` is the layout of the train file, which the other files of a split must share."""
    content, origin = read_bytes(file), str(file)
    for name, (mark, read) in MARKED.items():
        if content.startswith((mark, BOM_UTF8 + mark)) or settings.format == name:
            try:
                sheet = read(content, origin)
            except InputError:
                raise
            except (ValueError, KeyError, OverflowError, pl.exceptions.PolarsError) as error:
                reason = str(error).splitlines()[0]
                raise InputError(
                    f"Cannot read {origin} as {name}: {reason} Save it again."
                ) from None
            break
    else:
        text = Text(content, origin, settings.encoding)
        del content
        name = settings.format or _recognise(text, settings, expected)
        sheet = READERS[name](text, settings)
    sheet.format = sheet.format or name
    return sheet


def _recognise(text: Text, settings: DataSettings, expected: str | None) -> str:
    opening = "\n".join(text.text.head(50).str.head(100_000))
    for name, pattern in OPENINGS.items():
        if re.search(pattern, opening):
            return name
    for layout, pattern in FOREIGN.items():
        if re.search(pattern, opening):
            raise InputError(
                f"{text.origin} holds {layout}, which no data.format reads. Give a file with "
                "a user and an item on each row."
            )
    if re.search(r"\.rating(\.gz)?$", text.origin) and re.match(r"\d+(\t[\d.]+){3}$", text.text[0]):
        return "ncf"
    shape = Shape(text, settings)
    asked = settings.header or settings.user_column is not None or settings.item_column is not None
    if asked or roles_named(shape.names or []) >= 2:
        return "delimited"
    tests = {
        "delimited": shape.is_delimited,
        "lists": shape.is_lists,
        "counted-lists": shape.is_counted_lists,
        "matrix": shape.is_matrix,
    }
    fits = [name for name, test in tests.items() if test()]
    # With one item a line, lists and rows are the same pairs.
    if expected in fits or (expected in ("delimited", "lists") and shape.widths == {2}):
        return expected
    if not expected and (len(fits) == 1 or ("delimited" in fits and shape.widths == {2})):
        return fits[0]
    doubt = f"is not laid out as its train file is ({expected})" if expected else ""
    doubt = doubt or (f"could be {' or '.join(fits)}" if fits else "clearly fits no layout")
    options = ", ".join(f"data.format={name}" for name in (len(fits) > 1 and fits) or tests)
    raise InputError(
        f"{text.origin} {doubt}. Give a user and an item on each row, under a header, or say "
        f"what it is with one of: {options}."
    )


class Shape:
    """A text's first lines, cut as a table and as lists."""

    def __init__(self, text: Text, settings: DataSettings) -> None:
        dialect = find_dialect(text, settings)
        self.start, self.names = find_start(text, dialect, settings)
        self.table, self.mark = text.text[self.start :], pl.escape_regex(dialect.separator)
        self.count, self.separator = len(self.table), settings.cell_separator
        self.rows = [dialect.cells(line.rstrip(",;|\t")) for line in first_rows(text)[self.start :]]
        self.widths = {len(row) for row in self.rows}
        self.lines = text.text[lists.title_lines(text) :]

    @cached_property
    def users_repeat(self) -> bool:
        return any(
            lines.str.extract(rf"^(.*?)(?:{self.mark}|\t|$)").n_unique() < len(lines)
            for lines in (self.table.head(10_000), self.table)
        )

    @cached_property
    def measured(self) -> bool:
        """Whether the third cells are ratings or times, and the second ones are not."""
        long = [row for row in self.rows if len(row) > 2]
        second, third = (all(MEASURE.fullmatch(row[at]) for row in long) for at in (1, 2))
        return third and not second and max(self.widths) <= 5

    def is_delimited(self) -> bool:
        """Rows of one width, in which users repeat or the cells look like ids and ratings."""
        width = mode(map(len, self.rows or [[]]))
        odd = sum(len(row) > width or len(row) < width - 1 for row in self.rows)
        cells = [cell for row in self.rows for cell in row]
        numbers = all(VALUE.fullmatch(cell) and len(cell) < 9 for cell in cells if cell)
        if odd > max(1, len(self.rows) / 10) or (numbers and width > 5) or self._opens_with_size():
            return False
        bare = (
            len(self.widths) <= 1
            and self.count >= 2 * self.start
            and width <= 5
            and not any(" " in cell for cell in cells)
        )
        return self.users_repeat or self.measured or bare

    def _opens_with_size(self) -> bool:
        """A first row such as `users items entries`, as edge lists have."""
        size = self.rows[0] if self.count > 2 else []
        ids = [row[0] for row in self.rows]
        counts = size[-1:] == [str(self.count - 1)] and len(size) <= 3
        return counts and all(map(str.isdecimal, ids)) and int(size[0]) >= max(map(int, ids))

    def is_lists(self) -> bool:
        """Each user once, followed by ids that are no ratings, counts or padding."""
        if self.users_repeat or self.measured or not lists.are_bare(self.lines, self.separator):
            return False
        words = lists.words(self.lines, self.separator)
        lengths, items = words.list.len(), words.list.slice(1)
        longest = lengths.sort()[-1]

        def all_ratings(cells: pl.Series) -> bool:
            return cells.explode(empty_as_null=False).str.contains("^[0-5]$").all()

        repeats = int(items.list.n_unique().sum()) < 0.9 * int(items.list.len().sum())
        counted = (items.list.first() == (lengths - 2).cast(pl.String)).all() and longest > 3
        rated = (
            (lengths % 2 == 1).all() and longest > 3 and all_ratings(items.list.gather_every(2, 1))
        )
        dense = repeats and (lengths.n_unique() == 1 or all_ratings(items))
        return words.list.first().is_unique().all() and not (counted or rated or dense)

    def is_counted_lists(self) -> bool:
        """Every line starts with the number of ids that follow."""
        counts = all(row[0] == str(len(row) - 1) for row in self.rows)
        return counts and max(self.widths, default=0) > 2 and not self.names

    def is_matrix(self) -> bool:
        """Four columns or more of nothing but ratings from 0 to 5, among them zeros."""
        cells = pl.Series([cell for row in self.rows for cell in row], dtype=pl.String)
        values = cells.cast(pl.Float64, strict=False)
        rated = values.is_between(0, 5).all(ignore_nulls=False) and (values == 0).any()
        wide = len(self.widths) == 1 and max(self.widths) >= 4
        return bool(rated and wide and self.users_repeat and not self.names)
