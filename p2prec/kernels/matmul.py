"""Small matrix products for kernels, on pointers.

At these sizes they beat a BLAS call. Each output is one chain of multiply-adds in rising depth,
so it does not change with the tile's shape, with alignment or with what else is in the batch.

Unless stated, `out` is (rows, width), `a` is (rows, depth) and `b` is (depth, width). `rows` must
be a multiple of TILE, and `width` of LANES. `live` lists the columns of `a`: first `count` of
them, rising, then those that the caller knows to be zero, which are passed over.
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
from p2prec.kernels.simd import LANES, at, broadcast, call, kernel

TILE = 8

Shape = tuple[int, int, int]
"""(rows, width, depth)."""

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
    """Emits code for some rows by `lanes` columns of the output."""

    builder: Any
    width: Any
    rows: list[Any]
    column: Any
    lanes: int

    @property
    def zero(self) -> Any:
        return ir.Constant(ir.VectorType(ir.FloatType(), self.lanes), None)

    def columns(self, matrix: Any, row: Any) -> Any:
        """The address of the tile's columns in one row of a matrix as wide as the output."""
        index = self.builder.add(self.builder.mul(row, self.width), self.column)
        return self.builder.bitcast(self.builder.gep(matrix, [index]), self.zero.type.as_pointer())

    def load(self, matrix: Any) -> list[Any]:
        return [self.builder.load(self.columns(matrix, row), align=4) for row in self.rows]

    def store(self, matrix: Any, values: list[Any]) -> None:
        for row, value in zip(self.rows, values, strict=True):
            self.builder.store(value, self.columns(matrix, row), align=4)

    def where_positive(self, tests: list[Any], values: list[Any]) -> list[Any]:
        masks = (self.builder.fcmp_ordered(">", test, self.zero) for test in tests)
        return [self.builder.select(m, v, self.zero) for m, v in zip(masks, values, strict=True)]

    def add_up(self, totals: Any, values: list[Any]) -> None:
        """Add rows, in order, to the tile's columns of a single row."""
        address = self.columns(totals, _SIZE(0))
        result = reduce(self.builder.fadd, values, self.builder.load(address, align=4))
        self.builder.store(result, address, align=4)

    def multiply(
        self, start: list[Any], a: Any, b: Any, strides: Any, count: Any, live: Any = None
    ) -> list[Any]:
        """start + a @ b over `count` steps of depth. `a` has the given row and depth strides."""
        builder, name = self.builder, f"llvm.fmuladd.v{self.lanes}f32"
        row_stride, depth_stride = cgutils.unpack_tuple(builder, strides)
        sums = [cgutils.alloca_once_value(builder, value) for value in start]
        lefts = [builder.gep(a, [builder.mul(row, row_stride)]) for row in self.rows]
        with cgutils.for_range(builder, count) as loop:
            k = _entry(builder, live, loop.index)
            right, step = _load_in_order(builder, self.columns(b, k)), builder.mul(k, depth_stride)
            for left, held in zip(lefts, sums, strict=True):
                factor = _load_in_order(builder, builder.gep(left, [step]))
                terms = broadcast(builder, factor, self.lanes), right, builder.load(held)
                builder.store(call(builder, name, right.type, *terms), held)
            body = builder.block
        _keep_rolled(body.terminator)
        return [builder.load(held) for held in sums]


class _VolatileLoad(ir.LoadInstr):
    def descr(self, buf: list[str]) -> None:
        super().descr(buf)
        buf[-1] = buf[-1].replace("load", "load volatile", 1)


def _load_in_order(builder: Any, address: Any) -> Any:
    """A load that stays in its place. LLVM would fetch all of `a` first, and spill the sums."""
    load = _VolatileLoad(builder.block, address)
    load.align = 4
    builder._insert(load)
    return load


def _keep_rolled(latch: Any) -> None:
    """Forbid unrolling the loop that this branch closes: its sums would spill to memory."""
    module = latch.module
    # LLVM knows a loop's metadata by its first entry, which must be itself.
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = loop, module.add_metadata(["llvm.loop.unroll.disable"])
    latch.set_metadata("llvm.loop", loop)


def _entry(builder: Any, listed: Any, index: Any) -> Any:
    """listed[index]; without a list, the index itself."""
    return index if listed is None else builder.load(builder.gep(listed, [index]))


def _cover(builder: Any, total: Any, sizes: list[int], emit: Callable[[Any, int], None]) -> None:
    """Emit loops that cut `total` into pieces, of the first size while the last can do the rest."""
    start = _SIZE(0)
    for size in sizes:
        stop = builder.sub(total, builder.urem(total, _SIZE(math.lcm(size, sizes[-1]))))
        with cgutils.for_range_slice(builder, start, stop, _SIZE(size)) as (first, _):
            emit(first, size)
        start = stop


def _tiled(emit_tile: Callable[..., None]) -> Any:
    """An intrinsic that goes over the output's tiles, top down, or over those of listed rows."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        rows, width, listed = args[:3]
        arguments = cgutils.unpack_tuple(builder, args[3])
        listed = None if signature.args[2] == types.none else listed
        heights, widths = tile_shapes(target(context))

        def strip(first: Any, height: int) -> None:
            own = [_entry(builder, listed, builder.add(first, _SIZE(i))) for i in range(height)]

            def tile(column: Any, lanes: int) -> None:
                emit_tile(_Tile(builder, width, own, column, lanes), *arguments)

            _cover(builder, width, widths, tile)

        _cover(builder, rows, heights, strip)

    @intrinsic
    def tiles(_: Any, rows: Any, width: Any, listed: Any, arguments: Any) -> Any:
        return types.void(types.int64, types.int64, listed, arguments), emit

    return tiles


@_tiled
def _add(tile: _Tile, out: Any, *factors: Any) -> None:
    tile.store(out, tile.multiply(tile.load(out), *factors))


@_tiled
def _plain(tile: _Tile, out: Any, *factors: Any) -> None:
    tile.store(out, tile.multiply([tile.zero] * len(tile.rows), *factors))


@_tiled
def _rectified(tile: _Tile, out: Any, bias: Any, totals: Any, *factors: Any) -> None:
    start = tile.builder.load(tile.columns(bias, _SIZE(0)), align=4)
    sums = tile.multiply([start] * len(tile.rows), *factors)
    sums = tile.where_positive(sums, sums)
    tile.store(out, sums)
    tile.add_up(totals, [reduce(tile.builder.fadd, sums)])


@_tiled
def _gated(tile: _Tile, out: Any, gates: Any, totals: Any, *factors: Any) -> None:
    sums = tile.multiply([tile.zero] * len(tile.rows), *factors)
    sums = tile.where_positive(tile.load(gates), sums)
    tile.store(out, sums)
    tile.add_up(totals, sums)


@kernel
def add_product(out: Any, a: Any, b: Any, rows: int, width: int, depth: int) -> None:
    """out += a @ b."""
    _add(rows, width, None, (out, a, b, (depth, 1), depth))


@kernel
def product(out: Any, a: Any, b: Any, shape: Shape, live: Any, count: int) -> None:
    """out = a @ b."""
    rows, width, depth = shape
    _plain(rows, width, None, (out, a, b, (depth, 1), count, live))


@kernel
def rectified_product(
    out: Any, a: Any, b: Any, shape: Shape, live: Any, count: int, bias: Any, totals: Any
) -> None:
    """out = max(bias + a @ b, 0). Each of `totals` grows unless its column is all zero."""
    rows, width, depth = shape
    _rectified(rows, width, None, (out, bias, totals, a, b, (depth, 1), count, live))


@kernel
def gated_product(
    out: Any, a: Any, b: Any, shape: Shape, live: Any, count: int, gates: Any, totals: Any
) -> None:
    """out = a @ b where `gates` (rows, width) is positive, or else 0; totals += each row."""
    rows, width, depth = shape
    _gated(rows, width, None, (out, gates, totals, a, b, (depth, 1), count, live))


@kernel
def add_transposed_product(out: Any, a: Any, b: Any, shape: Shape, live: Any, count: int) -> None:
    """out (depth, width) += a.T @ b, for `b` (rows, width) and a depth of whole tiles."""
    rows, width, depth = shape
    _add(-(-count // TILE) * TILE, width, live, (out, a, b, (1, depth), rows))


@intrinsic
def _transpose_square(_: Any, out: Any, out_stride: Any, given: Any, stride: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), 4)

        def addresses(start: Any, step: Any) -> list[Any]:
            rows = (builder.gep(start, [builder.mul(step, _SIZE(i))]) for i in range(4))
            return [builder.bitcast(row, vector.as_pointer()) for row in rows]

        rows = [builder.load(address, align=4) for address in addresses(*args[2:])]
        halves = [ir.VectorType(ir.IntType(32), 4)(half) for half in ([0, 4, 1, 5], [2, 6, 3, 7])]
        # Interleaving the top half with the bottom half, twice, transposes four rows.
        for _ in range(2):
            rows = [builder.shuffle_vector(rows[i], rows[i + 2], h) for i in (0, 1) for h in halves]
        for row, address in zip(rows, addresses(*args[:2]), strict=True):
            builder.store(row, address, align=4)

    return types.void(out, types.int64, given, types.int64), emit


@kernel
def transpose(out: Any, given: Any, rows: int, width: int) -> None:
    """out = given.T, where `given` is (rows, width) and both are multiples of 4."""
    for i in range(0, rows, 4):
        for j in range(0, width, 4):
            _transpose_square(at(out, j * rows + i), rows, at(given, i * width + j), width)
