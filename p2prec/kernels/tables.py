"""Kernels over the rows of one table or one message."""

from typing import Any

import numpy as np

from p2prec.kernels import RUNAWAY
from p2prec.kernels.rows import add_scaled, copy, dot
from p2prec.kernels.simd import (
    LANES,
    at,
    inline,
    kernel,
    load,
    load_one,
    prefetch,
    splat,
    total,
    where_greater,
)

# Rows between the one in hand and the one being fetched.
_AHEAD = 32


@kernel
def _check(table: np.ndarray, rows: np.ndarray) -> None:
    outside = False
    for row in rows:
        outside |= (row < 0) | (row >= len(table))
    if outside:
        raise IndexError("An item index is outside the table.")


@inline
def _fetch_ahead(table: np.ndarray, rows: np.ndarray, i: int) -> None:
    dim = table.shape[1]
    upcoming = rows[min(i + _AHEAD, len(rows) - 1)] * dim
    prefetch(table, upcoming)
    prefetch(table, upcoming + dim - 1)


@kernel
def gather(out: np.ndarray, table: np.ndarray, rows: np.ndarray) -> None:
    """out = table[rows]."""
    _check(table, rows)
    dim = table.shape[1]
    for i in range(len(rows)):
        _fetch_ahead(table, rows, i)
        copy(at(out, i * dim), at(table, rows[i] * dim), dim)


@inline
def step_row(row: Any, values: Any, scale: float, dim: int, unsound: Any) -> Any:
    """row += scale * values. Returns the vector `unsound`, with ones if the row now is so."""
    add_scaled(row, values, scale, dim)
    whole, limit = dim - dim % LANES, splat(RUNAWAY**2)
    for j in range(0, whole, LANES):
        unsound = where_greater(limit, load(row, j) * load(row, j), unsound, splat(1))
    for j in range(whole, dim):
        unsound = where_greater(limit, splat(load_one(row, j) ** 2), unsound, splat(1))
    return unsound


@kernel
def scatter_add(table: np.ndarray, rows: np.ndarray, values: np.ndarray, scale: float) -> bool:
    """table[rows] += scale * values. Returns whether all those rows are then sound."""
    _check(table, rows)
    dim, unsound = table.shape[1], splat(0)
    for i in range(len(rows)):
        _fetch_ahead(table, rows, i)
        unsound = step_row(at(table, rows[i] * dim), at(values, i * dim), scale, dim, unsound)
    return total(unsound) == 0


@kernel
def row_norms(table: np.ndarray) -> np.ndarray:
    dim = table.shape[1]
    norms = np.empty(len(table), np.float32)
    for i in range(len(table)):
        norms[i] = dot(at(table, i * dim), at(table, i * dim), dim)
    return np.sqrt(norms)


@kernel
def in_order(rows: np.ndarray, items: int) -> int:
    """1 if the rows rise strictly, 0 if they do not, and -1 if one is not an item."""
    outside = unordered = False
    for i in range(len(rows)):
        outside |= (rows[i] < 0) | (rows[i] >= items)
    for i in range(1, len(rows)):
        unordered |= rows[i] <= rows[i - 1]
    return -1 if outside else int(not unordered)


@kernel
def pack(
    rows: np.ndarray,
    values: np.ndarray,
    network: np.ndarray,
    out_rows: np.ndarray,
    out_values: np.ndarray,
    out_norms: np.ndarray,
    out_network: np.ndarray,
) -> tuple[float, float]:
    """Copy one message, and return its two squared norms as stored. They are finite if it is."""
    dim = values.shape[1]
    squares = np.float32(0)
    for i in range(len(rows)):
        row = at(out_values, i * dim)
        copy(row, at(values, i * dim), dim)
        square = dot(row, row, dim)
        out_rows[i], out_norms[i] = rows[i], np.sqrt(square)
        squares += square
    if len(network):
        copy(at(out_network, 0), at(network, 0), len(network))
    else:
        out_network[:] = 0
    return float(squares), float(dot(at(out_network, 0), at(out_network, 0), len(out_network)))


@kernel
def kth_largest(values: np.ndarray, lengths: np.ndarray, k: int) -> np.ndarray:
    """For each run of `values`, its k-th largest; the smallest of a shorter run; 0 if empty."""
    result = np.zeros(len(lengths), np.float32)
    kept = np.empty(k, np.float32)
    first = 0
    for run, length in enumerate(lengths):
        last = min(k, length) - 1
        kept[:] = -1
        for value in values[first : first + length]:
            if value > kept[last]:
                place = last
                while place > 0 and value > kept[place - 1]:
                    kept[place] = kept[place - 1]
                    place -= 1
                kept[place] = value
        if length:
            result[run] = kept[last]
        first += length
    return result
