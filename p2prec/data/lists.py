"""Per-user lists: one `user item item ...` line for each user."""

import polars as pl

from p2prec.data.events import Events, counted, skipped_above
from p2prec.data.files import numbered_lines
from p2prec.data.layout import chosen_separator
from p2prec.data.limits import check_rows
from p2prec.data.settings import DataSettings


def read_lists(text: str, origin: str, settings: DataSettings) -> Events:
    lines = numbered_lines(text).select(pl.col("text").str.strip_chars())
    lines = lines.filter(pl.col("text") != "")
    start = _title_lines(lines["text"])
    notes, lines = skipped_above(lines["text"][:start].to_list()), lines[start:]
    comments = lines["text"].str.contains(r"^#(\s|$)")
    if comments.any():
        notes.append(f"Skipped {counted(int(comments.sum()), 'comment')} in {origin}.")
    separator = chosen_separator(settings)
    line = pl.col("text")
    if separator in (None, " "):
        line, separator = line.str.replace_all(r":\s|[\t,;|]", " "), " "
    cells = line.str.split(separator).list.eval(pl.element().str.strip_chars())
    lists = lines.filter(~comments).select(cells=cells.list.filter(pl.element() != ""))
    lengths = lists["cells"].list.len()
    if bare := int((lengths == 1).sum()):
        notes.append(f"{origin} has {counted(bare, 'line')} with a user and no items.")
    lists = lists.filter(lengths > 1)
    check_rows(int(lists["cells"].list.len().sum()) - lists.height, origin)
    rows = lists.select(
        user=pl.col("cells").list.first(), item=pl.col("cells").list.slice(1)
    ).explode("item")

    ordered = settings.ordered
    if ordered is None:
        ordered = not _sorted_by_id(rows)
        notes.append(
            "Took each list as oldest first; data.ordered=false says that it is not."
            if ordered
            else "Every list is sorted by id, so it was not taken as a time order (data.ordered)."
        )
    return Events(rows, "lists", ordered, notes=notes)


def _title_lines(lines: pl.Series) -> int:
    """Words above lines whose items are all numbers are a title or a header, not a user."""
    numeric = lines.str.contains(r"^[^\s,;|]*\d:?([\s,;|]+\d+)*$|^[^#]\S*(\s+\d+)+$")
    others = int((~numeric).sum())
    return others if others < len(lines) / 2 and numeric[others:].all() else 0


def _sorted_by_id(rows: pl.DataFrame) -> bool:
    number = pl.col("item").cast(pl.Int64, strict=False)
    same_user = pl.col("user") == pl.col("user").shift()
    rising = rows.select((number.diff() >= 0).fill_null(False).filter(same_user)).to_series()
    # A few short lists can rise by chance.
    return len(rising) >= 100 and bool(rising.all())
