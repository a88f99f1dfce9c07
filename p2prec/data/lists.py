"""The text layouts in which a line, or a block of lines, holds many interactions."""

import polars as pl

from p2prec.data.events import counted
from p2prec.data.limits import check_rows
from p2prec.data.settings import DataSettings
from p2prec.data.sheet import Sheet, Text


def title_lines(text: Text) -> int:
    """Words above lines whose items are numbers are a title or a header, not a user."""
    numeric = text.text.head(1000).str.contains(r"^([^\s,;|]*\d:?|\S+\s+\d+)([\s,;|]+[\d.]*)*$")
    first = numeric.arg_max() or 0
    return first if first < len(numeric) / 2 and numeric[first:].all() else 0


def are_bare(lines: pl.Series, separator: str | None) -> bool:
    """Whether each line is a user and plain ids, with one kind of separator between the ids."""
    return separator is not None or any(
        lines.str.contains(
            rf"^[^\s,;|]+((:\s+|{gap})[\w-]+({gap}[\w-]+)*|[\s,;]+\d+({gap}\d+)*)?[\s,;|]*$"
        ).all()
        for gap in (" +", " *\t *", " *, *", " *; *", r" *\| *")
    )


def words(lines: pl.Series, separator: str | None) -> pl.Series:
    if separator in (None, " "):
        return lines.str.replace(r":(\s|$)", " ").str.extract_all(r"[^\s,;|]+")
    cells = lines.str.split(separator).list.eval(pl.element().str.strip_chars())
    return cells.list.filter(pl.element() != "")


def read_lists(text: Text, settings: DataSettings) -> Sheet:
    cells = _cells(text, settings)
    if bare := int((cells.list.len() == 1).sum()):
        text.notes.append(f"{text.origin} has {counted(bare, 'line')} with a user and no items.")
    return _spread(text, user=cells.list.first(), item=cells.list.slice(1))


def are_oldest_first(users: pl.Series, items: pl.Series, notes: list[str]) -> bool:
    steps = items.cast(pl.Int64, strict=False).diff().filter(users == users.shift())
    # A few short lists can rise by chance.
    if len(steps) >= 100 and (steps >= 0).fill_null(False).all():
        notes.append("Every list is sorted by id, so it was taken as no time order (data.ordered).")
        return False
    notes.append("Took each list as oldest first; data.ordered=false says that it is not.")
    return True


def read_counted_lists(text: Text, settings: DataSettings) -> Sheet:
    cells = _cells(text, settings)
    counts, items = cells.list.first(), cells.list.slice(1)
    wrong = counts != items.list.len().cast(pl.String)
    text.refuse(wrong, counts, "{} is not the number of items that follow. Mend the line.")
    return _spread(text, user=pl.int_range(len(cells), eager=True), item=items)


def read_matrix(text: Text, settings: DataSettings) -> Sheet:
    ratings = _cells(text, settings).cast(pl.List(pl.Float64), strict=False)
    broken = ratings.list.drop_nulls().list.len() != len(ratings[0])
    text.refuse(broken, text.text, f"{{}} is not {len(ratings[0])} numbers. Mend the line.")
    return _spread(
        text,
        user=pl.int_range(len(ratings), eager=True),
        item=ratings.list.eval((pl.element() != 0).arg_true()),
        rating=ratings.list.filter(pl.element() != 0),
    )


def read_netflix(text: Text, settings: DataSettings) -> Sheet:
    """`item:` on a line of its own, and below it `user,rating,date` lines."""
    items = text.text.str.extract(r"^(\d+):$")
    cells = text.text.str.extract_groups(r"^(\d+)(?:,(\d))?(?:,(\d+-\d+-\d+))?$").struct.unnest()
    users, ratings, dates = cells.get_columns()
    broken = items.is_null() & users.is_null()
    text.refuse(broken, text.text, "{} is neither `item:` nor `user,rating,date`. Mend the line.")
    names = ["user", "item", "rating", "date"]
    sheet = Sheet(
        text.origin, [users, items.forward_fill(), ratings, dates], names, text.lines, text.notes
    )
    sheet.skip(items.is_not_null())
    return sheet


def _cells(text: Text, settings: DataSettings) -> pl.Series:
    text.skip_title(title_lines(text))
    return words(text.text, settings.cell_separator)


def _spread(text: Text, **columns: pl.Series) -> Sheet:
    """One row for each entry of the columns that hold lists."""
    check_rows(int(columns["item"].list.len().sum()), text.origin)
    rows = pl.DataFrame(columns | {"line": text.lines}).filter(pl.col("item").list.len() > 0)
    *cells, lines = rows.explode(list(columns)[1:]).get_columns()
    return Sheet(text.origin, cells, list(columns), lines, text.notes)
