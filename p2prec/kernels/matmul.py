"""A small matrix product for kernels.

At these sizes it beats a BLAS call, and each output row depends on its own input row alone,
so a result does not change with alignment or with what else is in the batch.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from p2prec.kernels.simd import LANES, at, broadcast, call, kernel

TILE = 8


def _tile(lanes: int) -> Any:
    """An intrinsic that adds to TILE rows by `lanes` columns of the output, held in registers."""
    vector = ir.VectorType(ir.FloatType(), lanes)

    def emit(_: Any, builder: Any, __: Any, args: Any) -> None:
        out, a, b, width, depth, row_stride, depth_stride = args

        def row(start: Any, index: Any) -> Any:
            address = builder.gep(start, [builder.mul(index, width)])
            return builder.bitcast(address, vector.as_pointer())

        targets = [row(out, width.type(i)) for i in range(TILE)]
        sums = [cgutils.alloca_once_value(builder, builder.load(t, align=4)) for t in targets]
        with cgutils.for_range(builder, depth) as loop:
            right = builder.load(row(b, loop.index), align=4)
            column = builder.gep(a, [builder.mul(loop.index, depth_stride)])
            for i, held in enumerate(sums):
                left = builder.load(builder.gep(column, [builder.mul(width.type(i), row_stride)]))
                terms = broadcast(builder, left, lanes), right, builder.load(held)
                builder.store(call(builder, f"llvm.fmuladd.v{lanes}f32", vector, *terms), held)
        for target, held in zip(targets, sums, strict=True):
            builder.store(builder.load(held), target, align=4)

    @intrinsic
    def tile(_: Any, out: Any, a: Any, b: Any, width: Any, depth: Any, r: Any, d: Any) -> Any:
        return types.void(out, a, b, *[types.intp] * 4), emit

    return tile


_narrow, _wide = _tile(LANES), _tile(2 * LANES)


@kernel
def add_product(
    out: Any, a: Any, b: Any, rows: int, width: int, depth: int, row_stride: int, depth_stride: int
) -> None:
    """out (rows, width) += a (rows, depth) @ b (depth, width), on pointers.

    `a` has the given strides, so it may be a transpose. `rows` must be a multiple of TILE,
    and `width` of LANES.
    """
    paired = width - width % (2 * LANES)
    for i in range(0, rows, TILE):
        left = at(a, i * row_stride)
        for j in range(0, paired, 2 * LANES):
            _wide(at(out, i * width + j), left, at(b, j), width, depth, row_stride, depth_stride)
        if paired < width:
            corner = at(out, i * width + paired)
            _narrow(corner, left, at(b, paired), width, depth, row_stride, depth_stride)
