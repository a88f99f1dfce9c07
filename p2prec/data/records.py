"""JSON records, Parquet files and DataFrames, each to a table."""

import json
import sys
from io import BytesIO
from pathlib import Path
from typing import Any

import polars as pl

from p2prec.data.events import skipped_above
from p2prec.data.files import numbered_lines
from p2prec.data.limits import check_rows
from p2prec.data.names import real_names
from p2prec.data.sheet import Sheet
from p2prec.errors import InputError

FRAME = "DataFrame"
SAVED_FRAME = {"p2prec.name": FRAME}
"""Parquet metadata by which a saved frame keeps its name."""

KEY_SAMPLE = 1000


def read_json(text: str, origin: str) -> Sheet:
    """One record a line, or one array of records."""
    notes = []
    if text.lstrip().startswith("["):
        records = _parse(text, origin, 1)
        texts = pl.Series([json.dumps(record) for record in records], dtype=pl.String)
        lines = None
    else:
        rows = numbered_lines(text).filter(pl.col("text").str.strip_chars() != "")
        start = rows["text"].str.contains(r'^\s*\{|":').arg_max() or 0
        notes = skipped_above(rows["text"][:start].to_list())
        texts, lines = rows["text"][start:], rows["line"][start:]
    table = Sheet(origin, "json", [], [], lines, notes)
    table.refuse(
        ~texts.str.contains(r"^\s*\{.*\}\s*$"), texts, "{} is not one whole JSON record. Mend it."
    )

    def parsed(row: int) -> Any:
        return _parse(texts[row], origin, row + 1 if lines is None else lines[row])

    step = max(1, len(texts) // KEY_SAMPLE)
    table.names = list(
        {
            key: None
            for row in range(0, len(texts), step)
            for key, value in parsed(row).items()
            if not isinstance(value, dict | list)
        }
    )
    if not table.names:
        raise InputError(f"{origin} has no flat records. Give one JSON object per interaction.")
    try:
        # All as text: a column may mix 7 and "007", and a float would round a long id.
        schema = dict.fromkeys(table.names, pl.String)
        frame = pl.read_ndjson(texts.str.join("\n").item().encode(), schema=schema)
    except pl.exceptions.PolarsError:
        # Python's parser finds the line at fault, and allows the NaN that it writes itself.
        records = [parsed(row) for row in range(len(texts))]
        frame = pl.DataFrame({key: _texts([r.get(key) for r in records]) for key in table.names})
    table.columns = frame.get_columns()
    return table


def read_parquet(source: Path | bytes, origin: str) -> Sheet:
    def opened() -> Path | BytesIO:
        return BytesIO(source) if isinstance(source, bytes) else source

    try:
        scan = pl.scan_parquet(opened(), glob=False)
        check_rows(scan.select(pl.len()).collect().item(), origin)
        metadata = pl.read_parquet_metadata(opened())
        saved = SAVED_FRAME.items() <= metadata.items()
        return _typed_table(scan.collect(), origin, FRAME if saved else "parquet")
    except (pl.exceptions.PolarsError, OSError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"Cannot read {origin} as Parquet: {reason}. Write it again.") from None


def read_frame(frame: Any) -> Sheet:
    origin = f"the {FRAME}"
    # Whoever holds a pandas frame has imported pandas, which is no dependency of ours.
    pandas = sys.modules.get("pandas")
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, pl.DataFrame):
        check_rows(frame.height, origin)
        return _typed_table(frame, origin, FRAME)
    if pandas is None or not isinstance(frame, pandas.DataFrame):
        raise InputError(
            f"The data is a {type(frame).__name__}. Give a pandas or polars DataFrame, or a path."
        )
    check_rows(len(frame), origin)
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    columns = [_from_pandas(frame.iloc[:, at]) for at in range(frame.shape[1])]
    return Sheet(origin, FRAME, columns, real_names([str(name) for name in frame.columns]))


def _parse(text: str, origin: str, first_line: int) -> Any:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{origin}, line {line}: broken JSON ({error.msg}). Mend it.") from None


def _typed_table(frame: pl.DataFrame, origin: str, format: str) -> Sheet:
    return Sheet(origin, format, frame.get_columns(), real_names(frame.columns))


def _from_pandas(column: Any) -> pl.Series:
    """Through numpy, because polars' own conversion needs pyarrow."""
    if column.dtype.kind in "Mm":
        return pl.Series(column.to_numpy(dtype=f"{column.dtype.kind}8[us]"))
    values = column.to_numpy()
    if values.dtype.kind in "iub" or column.dtype.kind == "f":
        return pl.Series(values)
    return _texts(column.to_numpy(dtype=object, na_value=None).tolist())


def _texts(values: list[Any]) -> pl.Series:
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)
