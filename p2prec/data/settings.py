"""The `data` settings: where the interactions come from, and how to filter and split them."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from p2prec.settings import File, Incidental, OnlyIf, Settings

SYNTHETIC = "synthetic"
PATH_FIELDS = ("source", "train", "test", "validation", "titles")
POPULATION_FIELDS = ("users", "items", "groups", "mean_interactions", "population_seed")
SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " "}

Format = Literal[
    "delimited",
    "lists",
    "counted-lists",
    "matrix",
    "matrix-market",
    "npz",
    "netflix",
    "ncf",
    "json",
    "parquet",
]

# How a file is spelt affects results only through what is read, whose hash is in a run's identity.
Column = Annotated[int | str | None, Incidental()]


class DataSettings(Settings):
    """None means unset: the value then follows from the data."""

    source: Annotated[str, File()] = Field(default=SYNTHETIC, min_length=1)
    """A file, a folder, `synthetic`, or a download: ml-100k, ml-1m, amazon-music, gowalla."""

    train: Annotated[str | None, File()] = None
    """The training file of a given split: a path, or a name inside `source`."""

    test: Annotated[str | None, File()] = None
    """The test file of a given split."""

    validation: Annotated[str | None, File()] = None
    """The validation file of a given split, or `none`. Unset: the one in the folder, if any."""

    sample_users: int | None = Field(default=None, ge=2)
    """Keep a random sample of this many users, before filtering."""

    sample_seed: Annotated[int, OnlyIf(lambda own: own.get("sample_users"))] = 0
    """The sample's own seed, so that run seeds vary the split and not the users."""

    min_interactions: int | None = Field(default=None, ge=0)
    """Drop users and items with fewer, until all have enough. Unset: 5, but 1 for a given
    split and `amazon-music`, 10 for `gowalla` and 0 for the synthetic population."""

    min_rating: float | None = None
    """Keep only the rows rated at least this."""

    keep_negatives: bool = False
    """Whether a row labelled 0 or -1, among labels of 1, counts as an interaction."""

    split: Literal["random", "given", "last"] | None = None
    """Hold out a random share of each user's items, the given test file, or the latest items."""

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

    user_column: Column = None
    """The column of user ids: its name, or its position counted from 1."""

    item_column: Column = None
    """The column of item ids: its name or position."""

    rating_column: Column = None
    """The column of ratings: its name or position, or `none` to ignore it."""

    time_column: Column = None
    """The column of times: its name or position, or `none` to ignore it."""

    title_column: Column = None
    """The column of item titles: its name or position, or `none` to ignore it."""

    titles: Annotated[str | None, File()] = None
    """A file of item ids and titles. Unset: MovieLens's, if it lies beside the ratings."""

    format: Annotated[Format | None, Incidental()] = None
    """The file's layout (docs/data.md). Unset: the only one that fits."""

    separator: Annotated[str | None, Incidental()] = Field(default=None, min_length=1)
    """What stands between cells: the characters themselves, `tab` or `space`."""

    header: Annotated[bool | None, Incidental()] = None
    """Whether the first row of a delimited file names the columns."""

    quoted: Annotated[bool, Incidental()] = True
    """Whether a double quote opens a quoted cell, as in CSV, or is a character like any other."""

    encoding: Annotated[str | None, Incidental()] = None
    """The text encoding, such as `cp1252`. Unset: UTF-8, or what a byte-order mark says."""

    date_order: Annotated[Literal["dmy", "mdy", "ymd"] | None, Incidental()] = None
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

    @property
    def cell_separator(self) -> str | None:
        return self.separator and SEPARATOR_WORDS.get(self.separator, self.separator)

    def paths(self) -> dict[str, str]:
        """The settings that name a file or a folder. `source` may name a download instead."""
        words = {"source": SYNTHETIC, "validation": "none"}
        names = {key: getattr(self, key) for key in PATH_FIELDS}
        return {key: name for key, name in names.items() if name and name != words.get(key)}

    @field_validator("encoding")
    @classmethod
    def _refuse_unknown_encodings(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")
        except LookupError:
            raise ValueError(
                f"Unknown data.encoding {name!r}. Use a name such as utf-8 or cp1252."
            ) from None
        return name

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        if self.validation_share and self.validation_items:
            raise ValueError("Set data.validation_share or data.validation_items, not both.")
        if bool(self.train) != bool(self.test):
            raise ValueError("A given split has two files. Set both data.train and data.test.")
        if "validation" in self.paths() and (self.validation_share or self.validation_items):
            raise ValueError("Set data.validation, or a share or number of items, not both.")
        if self.source != SYNTHETIC or self.train:
            for name in POPULATION_FIELDS:
                if getattr(self, name) != DataSettings.model_fields[name].default:
                    raise ValueError(
                        f"data.{name} shapes the synthetic population, but the data is "
                        f"{self.train or self.source!r}. Remove one of the two."
                    )
        return self
