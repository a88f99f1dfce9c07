"""Rows and columns as they were read, before any column has a meaning."""

from dataclasses import dataclass, field

import polars as pl

from p2prec.errors import InputError


@dataclass
class Sheet:
    origin: str
    format: str
    columns: list[pl.Series]

    names: list[str] | None
    """None without a header."""

    lines: pl.Series | None = None
    """The line of the file on which each row starts."""

    notes: list[str] = field(default_factory=list)

    def label(self, column: int) -> str:
        if self.names and self.names[column]:
            return self.names[column]
        return f"column {column + 1}"

    def refuse(self, broken: pl.Series, values: pl.Series, problem: str) -> None:
        """Name the first row that is `broken`, if any. `{}` in `problem` stands for its value."""
        if not broken.any():
            return
        rows = broken.arg_true()
        place = f"row {rows[0] + 1}" if self.lines is None else f"line {self.lines[rows[0]]}"
        others = f" (and {len(rows) - 1:,} more)" if len(rows) > 1 else ""
        value = repr(values[rows[0]])[:80]
        raise InputError(f"{self.origin}, {place}{others}: {problem.replace('{}', value)}")
