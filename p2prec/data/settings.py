"""The `data` settings: where the interactions come from, and how to filter and split them."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from p2prec.settings import File, Settings

SYNTHETIC = "synthetic"
POPULATION_FIELDS = ("users", "items", "groups", "mean_interactions", "population_seed")


class DataSettings(Settings):
    """None means unset: the value then follows from the data."""

    source: Annotated[str, File()] = Field(default=SYNTHETIC, min_length=1)
    """A file, a folder, `synthetic`, or a download: ml-100k, ml-1m, amazon-music, gowalla."""

    min_interactions: int | None = Field(default=None, ge=0)
    """Drop users and items with fewer, until all have enough. Unset: 5, but 1 for a train/test
    folder and 0 for the synthetic population."""

    min_rating: float | None = None
    """Keep only the rows rated at least this."""

    split: Literal["random", "given", "last"] | None = None
    """Hold out a random share of each user's items, a folder's test file, or the latest items."""

    test_share: float | None = Field(default=None, gt=0, lt=1)
    """The share of each user's items held out. Unset: 0.2 for `random`, one item for `last`."""

    validation_share: float = Field(default=0, ge=0, lt=1)
    """The share of each user's training items set aside for tuning."""

    validation_items: int = Field(default=0, ge=0)
    """The number of each user's training items set aside for tuning, in place of a share."""

    seed: int | None = None
    """The split's own seed. Unset: the run's."""

    ties: Literal["drawn", "rows"] | None = None
    """The order of a user's items with equal times: drawn from the split's seed, or that of the
    rows. Unset: `drawn` under the split `last` or with a sequential model, otherwise `rows`."""

    user_column: int | str | None = None
    """The column of user ids: its name, or its position counted from 1."""

    item_column: int | str | None = None
    """The column of item ids: its name or position."""

    rating_column: int | str | None = None
    """The column of ratings: its name or position, or `none` to ignore it."""

    time_column: int | str | None = None
    """The column of times: its name or position, or `none` to ignore it."""

    title_column: int | str | None = None
    """The column of item titles: its name or position, or `none` to ignore it."""

    titles: Annotated[str | None, File()] = None
    """A file of item ids and titles. Unset: MovieLens's, if it lies beside the ratings."""

    format: Literal["delimited", "lists", "json", "parquet"] | None = None
    """One interaction a row, `user item item ...` lines, JSON records, or Parquet."""

    separator: str | None = Field(default=None, min_length=1)
    """What stands between cells: the characters themselves, `tab` or `space`."""

    header: bool | None = None
    """Whether the first row of a delimited file names the columns."""

    quoted: bool = True
    """Whether a double quote opens a quoted cell, as in CSV, or is a character like any other."""

    encoding: str | None = None
    """The text encoding, such as `cp1252`."""

    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """How to read a date such as 01/02/03."""

    ordered: bool | None = None
    """Whether data without times is listed oldest first. Unset: only a file of lists is."""

    users: int = Field(default=1000, ge=2)
    """Synthetic population: the number of users."""

    items: int = Field(default=1200, ge=10)
    """Synthetic population: the number of items."""

    groups: int = Field(default=8, ge=1)
    """Synthetic population: the number of taste groups."""

    mean_interactions: float = Field(default=60, ge=2)
    """Synthetic population: items per user, on average; at most a quarter of all items."""

    population_seed: int = 0
    """Synthetic population: its own seed, so that run seeds vary the split as with a file."""

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        if self.validation_share and self.validation_items:
            raise ValueError("Set data.validation_share or data.validation_items, not both.")
        if self.source != SYNTHETIC:
            for name in POPULATION_FIELDS:
                if getattr(self, name) != DataSettings.model_fields[name].default:
                    raise ValueError(
                        f"data.{name} shapes the synthetic population, but data.source is "
                        f"{self.source!r}. Remove one of the two."
                    )
        return self
