"""Delimited text to a table of text cells."""

import csv
from io import StringIO

import polars as pl

from p2prec.data.events import counted
from p2prec.data.layout import sample_lines, table_layout
from p2prec.data.settings import DataSettings
from p2prec.data.table import Table
from p2prec.errors import InputError

UNIT_SEPARATOR = "\x1f"
MAX_COLUMNS = 1000


def numbered_lines(text: str) -> pl.DataFrame:
    """The `line` number and `text` of every line."""
    return pl.read_lines(text.encode(), name="text", row_index_name="line", row_index_offset=1)


def read_delimited(text: str, origin: str, settings: DataSettings) -> Table:
    sample = sample_lines(text)
    layout = table_layout(sample, origin, settings)
    table = Table(origin, "delimited", [], None)
    if skipped := [line.strip() for line in sample[: layout.start] if line.strip()]:
        table.notes.append(
            f"Skipped {counted(len(skipped), 'line')} above the table, from {skipped[0][:60]!r}."
        )
    body = text[sum(len(line) + 1 for line in sample[: layout.start]) :]
    rows = _split(body, layout.separator, layout.start, settings.quoted, origin)

    if layout.header:
        table.names = [name.strip() for name in rows["cells"][0]]
        rows = rows[1:]
    usual = rows["cells"].head(1000).list.len().mode().max() or 0
    assert isinstance(usual, int)
    width = len(table.names) if table.names else usual
    if table.names and usual == width + 1 and _has_row_names(rows):
        table.names.insert(0, "")
        width += 1
    if width > MAX_COLUMNS:
        raise InputError(
            f"{origin} has {width:,} columns; the limit is {MAX_COLUMNS:,}. Give one row per "
            "interaction, or, for `user item item ...` lines, --set data.format=lists."
        )
    rows = _without_remarks(rows, width, table)
    table.lines = rows["line"]
    _refuse_extra_cells(rows, width, table)
    cells = [
        pl.col("cells").list.get(at, null_on_oob=True).str.strip_chars().alias(str(at))
        for at in range(width)
    ]
    table.columns = rows.select(cells).get_columns()
    return table


def _split(body: str, separator: str, offset: int, quoted: bool, origin: str) -> pl.DataFrame:
    """The `line` and the `cells` of each row that has anything in it."""
    rows = numbered_lines(body)
    if separator == " ":
        rows = rows.with_columns(pl.col("text").str.strip_chars().str.replace_all(r"\s\s+|\t", " "))
    if quoted and len(separator) == 1 and '"' in body:
        if separator == " ":
            body = rows["text"].str.join("\n").item()
        rows, separator = _unquote(body, separator, offset, origin), UNIT_SEPARATOR
    blank = pl.col("text").str.strip_chars(separator + " \t\xa0") == ""
    return rows.filter(~blank).select(
        pl.col("line") + offset, cells=pl.col("text").str.split(separator)
    )


def _unquote(body: str, separator: str, offset: int, origin: str) -> pl.DataFrame:
    """Rows with their quotes resolved and UNIT_SEPARATOR between the cells.

    Python's reader does this because it allows a quote inside a bare cell (`12" single`), and
    knows the line of a row that spans several.
    """
    csv.field_size_limit(1 << 30)
    reader = csv.reader(StringIO(body), delimiter=separator, skipinitialspace=True, strict=True)
    texts, starts = [], [1]
    try:
        for row in reader:
            texts.append(UNIT_SEPARATOR.join(row))
            starts.append(reader.line_num + 1)
    except csv.Error:
        raise InputError(
            f"{origin}, line {starts[-1] + offset}: a quoted cell does not end where it should. "
            "Mend its quotes or, if they are part of the text, --set data.quoted=false."
        ) from None
    return pl.DataFrame({"line": starts[:-1], "text": texts})


def _has_row_names(rows: pl.DataFrame) -> bool:
    """R's write.table starts each row with its number, which the header does not name."""
    first = rows["cells"].list.first().cast(pl.Int64, strict=False)
    counts_up = first.null_count() == 0 and first.is_sorted() and first.is_unique().all()
    return bool(counts_up and (rows["cells"].list.last() != "").any())


def _without_remarks(rows: pl.DataFrame, width: int, table: Table) -> pl.DataFrame:
    """Leave out comments, and the header where joined files repeat it."""
    cells = pl.col("cells")
    first = cells.list.first()
    # An id may start with `#`, so a full row is a comment only with a space after the mark.
    comment = first.str.starts_with("# ") | first.str.starts_with("#") & (cells.list.len() != width)
    remarks = {"comment": comment}
    if table.names:
        remarks["repeated header"] = pl.all_horizontal(
            cells.list.get(at, null_on_oob=True).str.strip_chars().eq_missing(name)
            for at, name in enumerate(table.names[:3])
        )
    for kind, remark in remarks.items():
        found = rows.select(remark).to_series()
        if found.any():
            lines = rows["line"].filter(found)
            table.notes.append(f"Skipped {counted(len(lines), kind)}, from line {lines[0]}.")
            rows = rows.filter(~found)
    return rows


def _refuse_extra_cells(rows: pl.DataFrame, width: int, table: Table) -> None:
    lengths = rows["cells"].list.len()
    if (lengths > width).any():
        extra = rows["cells"].list.slice(width).list.join("").str.strip_chars()
        table.refuse(
            extra != "",
            lengths,
            f"the row has {{}} cells, but the table has {width} columns. Put quotes around a "
            "cell that holds the separator, or name the separator with --set data.separator=...",
        )
