"""Rows and columns as they were read, before any column has a meaning."""

import codecs
import unicodedata
from dataclasses import dataclass, field

import polars as pl
import webencodings

from p2prec.data.events import counted
from p2prec.data.limits import check_rows
from p2prec.errors import InputError

BLANK = r'^([\s,;|]|"")*$'
COMMENT = r'^([#%]([\s#%][^"]*("[^"]*"[^"]*)*)?|#[^\d,;|\t"][^,;|\t"]*|[-\s|`+=:]+)$'
"""A ruled line counts as one. An id may start with `#`, and a lone quote may close a cell."""


@dataclass
class Sheet:
    origin: str
    columns: list[pl.Series]

    names: list[str] | None = None
    """None without a header."""

    lines: pl.Series | None = None
    """The line of the file on which each row starts."""

    notes: list[str] = field(default_factory=list)
    format: str = ""

    def label(self, column: int) -> str:
        return (self.names and self.names[column]) or f"column {column + 1}"

    def place(self, row: int) -> str:
        return f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"

    def refuse(self, broken: pl.Series, values: pl.Series, problem: str) -> None:
        """Name the first row that is `broken`, if any. `{}` in `problem` stands for its value."""
        if len(rows := broken.arg_true()):
            others = f" (and {len(rows) - 1:,} more)" if len(rows) > 1 else ""
            problem = problem.replace("{}", repr(values[rows[0]])[:80])
            raise InputError(f"{self.origin}, {self.place(rows[0])}{others}: {problem}")

    def skip(self, unwanted: pl.Series, noun: str | None = None) -> None:
        """Leave rows out, with a note if there is a `noun` for them."""
        if len(rows := unwanted.arg_true()):
            if noun:
                where = f"{self.place(rows[0])} of {self.origin}"
                self.notes.append(f"Skipped {counted(len(rows), noun)}, from {where}.")
            self.columns = [column.filter(~unwanted) for column in self.columns]
            self.lines = None if self.lines is None else self.lines.filter(~unwanted)


class Text(Sheet):
    """A text file as one column: its lines, less blank ones and comments."""

    def __init__(self, content: bytes, origin: str, encoding: str | None) -> None:
        check_rows(content.count(b"\n") or content.count(b"\r"), origin)
        codec = codecs.lookup(encoding or "utf-8")
        try:
            text, _ = webencodings.decode(content, webencodings.Encoding("", codec), "strict")
        except UnicodeError:
            raise InputError(
                f"{origin} is not {codec.name} text. Save it as UTF-8, or name the data's "
                "encoding, as with --set data.encoding=cp1252."
            ) from None
        if text[:1000].count("\0") > 1:
            raise InputError(f"{origin} is not text. Give text, Parquet, npz, gz or zip.")
        # Joined files keep their byte-order marks; DOS ends a file with Ctrl-Z.
        text = unicodedata.normalize("NFC", text.replace("\ufeff", "").rstrip("\x1a"))
        ends = pl.Series([text]).str.replace_all(r"\r\r\n|\r\n?", "\n")
        lines = ends.str.split("\n").explode(empty_as_null=False).str.strip_chars(" ")
        super().__init__(origin, [lines], lines=pl.int_range(1, len(lines) + 1, eager=True))
        self.skip(self.text.str.contains(BLANK))
        comments = self.text.str.contains(COMMENT)
        self.opening_comments = self.text.head(comments.arg_min() or 0).to_list()
        self.skip(comments, "comment")
        if self.text.is_empty():
            raise InputError(f"{origin} is empty. Give a file with data in it.")

    @property
    def text(self) -> pl.Series:
        return self.columns[0]

    def skip_title(self, lines: int) -> None:
        self.skip(pl.int_range(len(self.text), eager=True) < lines, "title line")
