"""What every reader produces: one row per event, with the user's own ids."""

from dataclasses import dataclass, field

import polars as pl


@dataclass
class Events:
    rows: pl.DataFrame
    """In file order. Text `user` and `item`; where known, `rating`, `time`, `title` and `test`."""

    format: str

    ordered: bool
    """Whether `time`, or failing that the order of the rows, tells what came first."""

    name: str = ""

    columns: dict[str, str] = field(default_factory=dict)
    """The column that was taken for each role."""

    titles: dict[str, str] = field(default_factory=dict)

    catalogue: pl.Series | None = None
    """Every item id, where some items may be in no event."""

    notes: list[str] = field(default_factory=list)

    @property
    def given_split(self) -> bool:
        return "test" in self.rows.columns

    @property
    def synthetic(self) -> bool:
        return self.format == "synthetic"


def counted(count: int, noun: str) -> str:
    """`1 row` or `1,200 rows`, for notes and messages."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def skipped_above(lines: list[str]) -> list[str]:
    """The note, if one is due, on the `lines` that stand above the data."""
    title = [line.strip() for line in lines if line.strip()]
    if not title:
        return []
    return [f"Skipped {counted(len(title), 'line')} above the data, from {title[0][:60]!r}."]
