"""What every reader produces: one row per event, with the user's own ids."""

from dataclasses import dataclass, field

import polars as pl

PARTS = ("train", "validation", "test")
"""Of a given split. A pair that is in several belongs to the first."""


@dataclass
class Events:
    rows: pl.DataFrame
    """Text `user` and `item`; if known, `rating`, `time`, `label`, `title`, `part`."""

    format: str

    ordered: bool
    """Whether `time`, or failing that the order of the rows, tells what came first."""

    name: str = ""

    columns: dict[str, str] = field(default_factory=dict)
    """The column that was taken for each role."""

    id_columns: dict[str, int] = field(default_factory=dict)
    """The `user_column` and `item_column` that would take the same ids."""

    titles: dict[str, str] = field(default_factory=dict)

    catalogue: pl.Series | None = None
    """Every item id, where some items may be in no event."""

    notes: list[str] = field(default_factory=list)

    @property
    def given_split(self) -> bool:
        return "part" in self.rows.columns

    @property
    def synthetic(self) -> bool:
        return self.format == "synthetic"


def counted(count: int, noun: str) -> str:
    """`1 row` or `1,200 rows`, for notes and messages."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
