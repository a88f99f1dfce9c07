"""DuckDB, which parses text for us. It sees no path of the user's, and loads no extension."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import polars as pl


def connect() -> duckdb.DuckDBPyConnection:
    return _database().cursor()


@cache
def _database() -> duckdb.DuckDBPyConnection:
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    return duckdb.connect(config={**offline, "temp_directory": ""})


@contextmanager
def as_file(lines: pl.Series) -> Iterator[str]:
    with TemporaryDirectory(prefix="p2prec-") as folder:
        path = Path(folder, "lines")
        lines.to_frame().write_csv(path, include_header=False, quote_style="never")
        yield glob.escape(str(path))
