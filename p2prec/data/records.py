"""JSON, Parquet, sparse matrices and DataFrames, each to a sheet."""

import json
import sys
from codecs import BOM_UTF8
from io import BytesIO
from typing import Any
from zipfile import ZipFile

import polars as pl
from scipy import io, sparse

from p2prec.data.database import as_file, connect
from p2prec.data.limits import check_bytes, check_rows
from p2prec.data.names import real_names
from p2prec.data.settings import DataSettings
from p2prec.data.sheet import Sheet, Text
from p2prec.errors import InputError

FRAME = "DataFrame"
SAVED_FRAME = {"p2prec.name": FRAME}
"""Parquet metadata by which a saved frame keeps its name."""

# All as text: a column may mix 7 and "007", and a float would round a long id.
JSON_LINES = """SELECT COLUMNS(*) ->> '$' FROM read_json($path, format = 'newline_delimited',
    maximum_depth = 1, map_inference_threshold = -1, field_appearance_threshold = 0,
    hive_partitioning = false, ignore_errors = true)"""


def read_json(text: Text, settings: DataSettings) -> Sheet:
    """One record a line, or one array of records."""
    text.skip_title(text.text.head(50).str.contains(r'^\s*[\[{]|":').arg_max() or 0)
    if text.text[0].lstrip().startswith("["):
        try:
            records = json.loads("\n".join(text.text), strict=False)
        except json.JSONDecodeError as error:
            where = f"{text.origin}, {text.place(error.lineno - 1)}"
            raise InputError(f"{where}: broken JSON ({error.msg}). Mend it.") from None
        text.columns, text.lines = [pl.Series(map(json.dumps, records or [None]))], None
    problem = "{} is not one whole JSON record. Mend it."
    text.refuse(~text.text.str.contains(r'^\s*\{\s*".*\}\s*$'), text.text, problem)
    with as_file(text.text) as path:
        frame = pl.DataFrame(connect().sql(JSON_LINES, params={"path": path}))
    text.refuse(frame.select(pl.all_horizontal(pl.all().is_null())).to_series(), text.text, problem)
    return Sheet(text.origin, frame.get_columns(), frame.columns, text.lines, text.notes)


def read_parquet(content: bytes, origin: str) -> Sheet:
    scan = pl.scan_parquet(BytesIO(content))
    check_rows(scan.select(pl.len()).collect().item(), origin)
    saved = SAVED_FRAME.items() <= pl.read_parquet_metadata(BytesIO(content)).items()
    return _typed(scan.collect(), origin, FRAME if saved else "")


def read_npz(content: bytes, origin: str) -> Sheet:
    check_bytes(sum(member.file_size for member in ZipFile(BytesIO(content)).infolist()), origin)
    matrix = sparse.load_npz(BytesIO(content))
    if matrix.format in ("csr", "csc", "bsr"):
        matrix.check_format()  # scipy's conversions trust the indices.
    return _entries(matrix, origin, first_id=0)


def read_matrix_market(content: bytes, origin: str) -> Sheet:
    # scipy's parser crashes on a NUL, and on a last line that does not end.
    content = content.removeprefix(BOM_UTF8).replace(b"\0", b" ") + b"\n"
    check_rows(io.mminfo(BytesIO(content))[2], origin)
    return _entries(io.mmread(BytesIO(content), spmatrix=False), origin, first_id=1)


def read_frame(frame: Any) -> Sheet:
    origin = f"the {FRAME}"
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return _typed(frame.lazy().collect(), origin, FRAME)
    # Whoever holds a pandas frame has imported pandas, which is no dependency of ours.
    if "pandas" not in sys.modules or not isinstance(frame, sys.modules["pandas"].DataFrame):
        raise InputError(
            f"The data is a {type(frame).__name__}. Give a pandas or polars DataFrame, or a path."
        )
    check_rows(len(frame), origin)
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    columns = [_from_pandas(column) for _, column in frame.items()]
    return Sheet(origin, columns, real_names(list(map(str, frame.columns))), format=FRAME)


def _entries(matrix: Any, origin: str, first_id: int) -> Sheet:
    """Rows are users and columns are items; 0 is unrated."""
    entries = sparse.coo_array(matrix)
    rows = {"user": entries.row + first_id, "item": entries.col + first_id}
    return _typed(
        pl.DataFrame(rows | {"rating": entries.data.real}).filter(entries.data != 0), origin
    )


def _typed(frame: pl.DataFrame, origin: str, format: str = "") -> Sheet:
    check_rows(frame.height, origin)
    return Sheet(origin, frame.get_columns(), real_names(frame.columns), format=format)


def _from_pandas(column: Any) -> pl.Series:
    """Through numpy, because polars' own conversion needs pyarrow."""
    if column.dtype.kind in "Mm":
        return pl.Series(column.to_numpy(dtype=f"{column.dtype.kind}8[us]"))
    if column.to_numpy().dtype.kind in "iub" or column.dtype.kind == "f":
        return pl.Series(column.to_numpy())
    values = column.to_numpy(dtype=object, na_value=None)
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)
