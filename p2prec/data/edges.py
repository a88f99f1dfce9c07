"""A fixed neighbour graph from a file of (listener, sender) rows."""

from pathlib import Path

import numpy as np
import polars as pl

from p2prec.data import files
from p2prec.data.delimited import read_delimited
from p2prec.data.events import counted
from p2prec.data.settings import DataSettings
from p2prec.data.sheet import Sheet, Text
from p2prec.data.values import read_ids
from p2prec.errors import InputError


def read_edges(path: Path, user_ids: list[str]) -> tuple[np.ndarray, list[str]]:
    """Distinct, sorted user indices, int32 (edges, 2), and notes on what was left out."""

    def read(header: bool | None) -> Sheet:
        with files.reading(path):
            text = Text(files.read_bytes(files.locate(path)), str(path), None)
            return read_delimited(text, DataSettings(header=header))

    sheet = read(header=None)
    if sheet.names and set(sheet.names[:2]) & set(user_ids):
        sheet = read(header=False)
    if len(sheet.columns) < 2:
        raise InputError(f"{path} needs two columns: a listener and a sender on each row.")
    notes = sheet.notes
    if len(sheet.columns) > 2:
        notes.append(f"Took listeners and senders from the first two columns of {path}.")

    known = pl.Enum(user_ids)
    edges = pl.DataFrame(
        {
            role: read_ids(sheet, at, role).cast(known, strict=False).to_physical()
            for at, role in enumerate(("listener", "sender"))
        }
    )
    for reason, keep in (
        ("whose users are unknown or were filtered out", pl.all_horizontal(pl.all().is_not_null())),
        ("from a user to the same user", pl.col("listener") != pl.col("sender")),
        ("listed before", pl.struct(pl.all()).is_first_distinct()),
    ):
        kept = edges.filter(keep)
        if kept.height < edges.height:
            notes.append(f"Left out {counted(edges.height - kept.height, 'edge')} {reason}.")
        edges = kept
    if edges.is_empty():
        raise InputError(
            f"No edge in {path} joins two users of the data. Give ids as the data has them, "
            f"such as {user_ids[0]!r}."
        )
    return edges.sort(pl.all()).to_numpy(order="c").astype(np.int32), notes
