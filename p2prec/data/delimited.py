"""Delimited text to a table of text cells."""

import csv

import polars as pl

from p2prec.data.events import counted, skipped_above
from p2prec.data.files import numbered_lines
from p2prec.data.layout import sample_lines, table_layout
from p2prec.data.names import real_names
from p2prec.data.settings import DataSettings
from p2prec.data.sheet import Sheet
from p2prec.errors import InputError

UNIT_SEPARATOR = "\x1f"
MAX_COLUMNS = 1000


def read_delimited(text: str, origin: str, settings: DataSettings) -> Sheet:
    sample = sample_lines(text)
    layout = table_layout(sample, origin, settings)
    table = Sheet(origin, "delimited", [], None)
    table.notes += skipped_above(sample[: layout.start])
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
    _check_widths(rows, width, table)
    cells = [
        pl.col("cells").list.get(at, null_on_oob=True).str.strip_chars().alias(str(at))
        for at in range(width)
    ]
    table.columns = rows.select(cells).get_columns()
    table.names = table.names and real_names(table.names)
    return table


def _split(body: str, separator: str, offset: int, quoted: bool, origin: str) -> pl.DataFrame:
    """The `line` and the `cells` of each row that has anything in it."""
    rows = numbered_lines(body).with_columns(pl.col("line") + offset)
    if separator == " ":
        rows = rows.with_columns(pl.col("text").str.strip_chars().str.replace_all(r"\s\s+|\t", " "))
    if quoted and len(separator) == 1 and '"' in body:
        rows, separator = _unquote(rows, separator, origin), UNIT_SEPARATOR
    blank = pl.col("text").str.strip_chars(separator + " \t\xa0") == ""
    return rows.filter(~blank).select("line", cells=pl.col("text").str.split(separator))


def _unquote(rows: pl.DataFrame, separator: str, origin: str) -> pl.DataFrame:
    """Lines joined into rows, with their quotes resolved and UNIT_SEPARATOR between the cells."""
    mark = pl.escape_regex(separator)
    cell = f'(?:"[^"{mark}]*"|[^"{mark}]*)'
    text = pl.col("text")
    may_span_lines = (text.str.count_matches('"', literal=True) % 2 == 1).any()
    easy = rows.select(text.str.contains(f"^{cell}(?:{mark}{cell})*$") & ~may_span_lines)["text"]
    unquoted = text.str.replace_many(['"', separator], ["", UNIT_SEPARATOR])

    # Python's reader takes the other lines. It is slower than polars', but it allows a quote
    # inside a bare cell (`12" single`) and knows the line of a row that spans several.
    hard = rows.filter(~easy)
    csv.field_size_limit(1 << 30)
    reader = csv.reader(
        hard["text"] + "\n", delimiter=separator, skipinitialspace=True, strict=True
    )
    texts, starts = [], [0]
    try:
        for row in reader:
            texts.append(UNIT_SEPARATOR.join(row))
            starts.append(reader.line_num)
    except csv.Error:
        raise InputError(
            f"{origin}, line {hard['line'][starts[-1]]}: a quoted cell does not end where it "
            "should. Mend its quotes or, if they are part of the text, --set data.quoted=false."
        ) from None
    parsed = hard[starts[:-1]].with_columns(text=pl.Series(texts, dtype=pl.String))
    return rows.filter(easy).with_columns(unquoted).merge_sorted(parsed, "line")


def _has_row_names(rows: pl.DataFrame) -> bool:
    """R's write.table starts each row with its number, which the header does not name."""
    first = rows["cells"].list.first().cast(pl.Int64, strict=False)
    counts_up = first.null_count() == 0 and first.is_sorted() and first.is_unique().all()
    return bool(counts_up and (rows["cells"].list.last() != "").any())


def _without_remarks(rows: pl.DataFrame, width: int, table: Sheet) -> pl.DataFrame:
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


def _check_widths(rows: pl.DataFrame, width: int, table: Sheet) -> None:
    lengths = rows["cells"].list.len()
    # Some writers leave off empty cells at the end. An empty id or time is refused later.
    short = rows["line"].filter(lengths < width)
    if len(short):
        table.notes.append(
            f"Took the last cells as empty in {counted(len(short), 'row')} with fewer than "
            f"{width}, from line {short[0]}."
        )
    if (lengths > width).any():
        extra = rows["cells"].list.slice(width).list.join("").str.strip_chars()
        table.refuse(
            extra != "",
            lengths,
            f"the row has {{}} cells, but the others have {width}. Put quotes around a "
            "cell that holds the separator, or set data.separator or data.format.",
        )
