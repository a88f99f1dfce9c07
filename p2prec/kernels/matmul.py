"""Small matrix products for kernels, on pointers.

At these sizes they beat a BLAS call. Each output is one chain of multiply-adds in rising depth,
so it does not change with the tile's shape, with alignment or with what else is in the batch.

All take `out` (rows, width), `a` (rows, depth) and `b` (depth, width). `rows` must be a multiple
of TILE, `width` a multiple of LANES, and `depth` at least 1.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from p2prec.kernels.processor import Processor, target
from p2prec.kernels.simd import LANES, broadcast, call, kernel

TILE = 8

_SIZE = ir.IntType(64)


def tile_shapes(processor: Processor) -> tuple[list[int], list[int]]:
    """The heights and the widths of tiles, largest first.

    A tile's sums stay in registers, and leave room for a row of `b` and a value of `a`.
    """
    if processor.lanes == LANES:
        return [TILE], [2 * LANES, LANES]
    return [6, 4], [min(LANES, processor.lanes * processor.registers // 8)]


@dataclass
class _Tile:
    """Emits code for `height` rows by `lanes` columns of the output."""

    builder: Any
    width: Any
    row: Any
    column: Any
    height: int
    lanes: int

    @property
    def zero(self) -> Any:
        return ir.Constant(ir.VectorType(ir.FloatType(), self.lanes), None)

    def columns(self, matrix: Any, row: Any) -> Any:
        """The address of the tile's columns in one row of a matrix as wide as the output."""
        index = self.builder.add(self.builder.mul(row, self.width), self.column)
        return self.builder.bitcast(self.builder.gep(matrix, [index]), self.zero.type.as_pointer())

    def rows(self) -> list[Any]:
        return [self.builder.add(self.row, _SIZE(i)) for i in range(self.height)]

    def load(self, matrix: Any) -> list[Any]:
        return [self.builder.load(self.columns(matrix, row), align=4) for row in self.rows()]

    def store(self, matrix: Any, values: list[Any]) -> None:
        for row, value in zip(self.rows(), values, strict=True):
            self.builder.store(value, self.columns(matrix, row), align=4)

    def where_positive(self, tests: list[Any], values: list[Any]) -> list[Any]:
        masks = (self.builder.fcmp_ordered(">", test, self.zero) for test in tests)
        return [self.builder.select(m, v, self.zero) for m, v in zip(masks, values, strict=True)]

    def multiply(self, start: list[Any], a: Any, b: Any, depth: Any, *strides: Any) -> list[Any]:
        """start + a @ b, where `a` has the given row and depth strides."""
        builder, name = self.builder, f"llvm.fmuladd.v{self.lanes}f32"
        sums = [cgutils.alloca_once_value(builder, value) for value in start]
        lefts = [builder.gep(a, [builder.mul(row, strides[0])]) for row in self.rows()]
        builder.assume(builder.icmp_signed(">", depth, _SIZE(0)))
        with cgutils.for_range(builder, depth) as loop:
            right = builder.load(self.columns(b, loop.index), align=4)
            step = builder.mul(loop.index, strides[1])
            for left, held in zip(lefts, sums, strict=True):
                factor = broadcast(builder, builder.load(builder.gep(left, [step])), self.lanes)
                terms = factor, right, builder.load(held)
                builder.store(call(builder, name, right.type, *terms), held)
        return [builder.load(held) for held in sums]


def _cover(builder: Any, total: Any, sizes: list[int], emit: Callable[[Any, int], None]) -> None:
    """Emit loops that cut `total` into pieces, of the first size while the last can do the rest."""
    start = _SIZE(0)
    for size in sizes:
        stop = builder.sub(total, builder.urem(total, _SIZE(math.lcm(size, sizes[-1]))))
        with cgutils.for_range_slice(builder, start, stop, _SIZE(size)) as (first, _):
            emit(first, size)
        start = stop


def _tiled(emit_tile: Callable[..., None]) -> Any:
    """An intrinsic of (rows, width, arguments) that goes over the output's tiles, top down."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        rows, width, arguments = args[0], args[1], cgutils.unpack_tuple(builder, args[2])
        heights, widths = tile_shapes(target(context))

        def strip(row: Any, height: int) -> None:
            def tile(column: Any, lanes: int) -> None:
                emit_tile(_Tile(builder, width, row, column, height, lanes), *arguments)

            _cover(builder, width, widths, tile)

        _cover(builder, rows, heights, strip)

    @intrinsic
    def product(_: Any, rows: Any, width: Any, arguments: Any) -> Any:
        return types.void(types.int64, types.int64, arguments), emit

    return product


@_tiled
def _add(tile: _Tile, out: Any, *factors: Any) -> None:
    tile.store(out, tile.multiply(tile.load(out), *factors))


@_tiled
def _plain(tile: _Tile, out: Any, *factors: Any) -> None:
    tile.store(out, tile.multiply([tile.zero] * tile.height, *factors))


@_tiled
def _rectified(tile: _Tile, out: Any, bias: Any, *factors: Any) -> None:
    start = tile.builder.load(tile.columns(bias, _SIZE(0)), align=4)
    sums = tile.multiply([start] * tile.height, *factors)
    tile.store(out, tile.where_positive(sums, sums))


@_tiled
def _gated(tile: _Tile, out: Any, gates: Any, totals: Any, *factors: Any) -> None:
    sums = tile.multiply([tile.zero] * tile.height, *factors)
    sums = tile.where_positive(tile.load(gates), sums)
    tile.store(out, sums)
    builder, running = tile.builder, tile.columns(totals, _SIZE(0))
    builder.store(reduce(builder.fadd, sums, builder.load(running, align=4)), running, align=4)


@kernel
def product(out: Any, a: Any, b: Any, rows: int, width: int, depth: int) -> None:
    """out = a @ b."""
    _plain(rows, width, (out, a, b, depth, depth, 1))


@kernel
def add_product(out: Any, a: Any, b: Any, rows: int, width: int, depth: int) -> None:
    """out += a @ b."""
    _add(rows, width, (out, a, b, depth, depth, 1))


@kernel
def add_transposed_product(out: Any, a: Any, b: Any, rows: int, width: int, depth: int) -> None:
    """out += a.T @ b, where `a` is (depth, rows)."""
    _add(rows, width, (out, a, b, depth, 1, rows))


@kernel
def rectified_product(
    out: Any, a: Any, b: Any, rows: int, width: int, depth: int, bias: Any
) -> None:
    """out = max(bias + a @ b, 0)."""
    _rectified(rows, width, (out, bias, a, b, depth, depth, 1))


@kernel
def gated_product(
    out: Any, a: Any, b: Any, rows: int, width: int, depth: int, gates: Any, totals: Any
) -> None:
    """out = a @ b where `gates` (rows, width) is positive, or else 0; totals += its rows."""
    _gated(rows, width, (out, gates, totals, a, b, depth, depth, 1))
