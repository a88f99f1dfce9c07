"""Counts of the bits in which packed signatures differ, several pairs at a time."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from p2prec.kernels.processor import target
from p2prec.kernels.simd import call

_WORD = ir.IntType(64)

# Without a vector popcount, adders first reduce 2**_LEVELS vectors to one (Harley and Seal).
_LEVELS = 3


@intrinsic
def differing(_: Any, some: Any, others: Any, words: Any) -> Any:
    """For two tuples of pointers to `words` uint64: each pair's count, `others` varying fastest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        processor = target(context)
        left, right = (cgutils.unpack_tuple(builder, pointers) for pointers in args[:2])
        pairs, lanes = [(a, b) for a in left for b in right], processor.lanes // 2
        if "avx512vpopcntdq" in processor.features:
            levels, groups = 0, [pairs]
        else:
            # The adders of one pair leave no registers for a second.
            levels, groups = _LEVELS, [[pair] for pair in pairs]
        whole = builder.and_(args[2], _WORD(-(lanes << levels)))
        bulk = [n for g in groups for n in _count(builder, g, _WORD(0), whole, lanes, levels)]
        rest = _count(builder, pairs, whole, args[2], 1, 0)
        counts = [builder.add(*parts) for parts in zip(bulk, rest, strict=True)]
        return context.make_tuple(builder, signature.return_type, counts)

    return types.UniTuple(types.int64, len(some) * len(others))(some, others, types.int64), emit


def _count(
    builder: Any, pairs: list[Any], start: Any, stop: Any, lanes: int, levels: int
) -> list[Any]:
    """Emit one loop that counts for all `pairs`, 2**levels vectors of `lanes` words a step."""
    vector = ir.VectorType(_WORD, lanes)

    def variable() -> Any:
        return cgutils.alloca_once_value(builder, vector(None))

    def ones(bits: Any, level: int) -> Any:
        count = call(builder, f"llvm.ctpop.v{lanes}i64", vector, bits)
        return builder.shl(count, vector([level] * lanes))

    def carries(pair: Any, first: Any, digits: list[Any]) -> Any:
        """Add 2**len(digits) vectors to a binary counter for each bit; return what overflows."""
        if not digits:
            at = (builder.bitcast(builder.gep(side, [first]), vector.as_pointer()) for side in pair)
            return builder.xor(*(builder.load(address, align=8) for address in at))
        *lower, top = digits
        a = carries(pair, first, lower)
        b = carries(pair, builder.add(first, _WORD(lanes << len(lower))), lower)
        odd, digit = builder.xor(a, b), builder.load(top)
        builder.store(builder.xor(odd, digit), top)
        return builder.or_(builder.and_(a, b), builder.and_(odd, digit))

    counters = [(variable(), [variable() for _ in range(levels)]) for _ in pairs]
    with cgutils.for_range_slice(builder, start, stop, _WORD(lanes << levels)) as (first, _):
        for pair, (total, digits) in zip(pairs, counters, strict=True):
            more = ones(carries(pair, first, digits), levels)
            builder.store(builder.add(builder.load(total), more), total)
    counts = []
    for total, digits in counters:
        count = builder.load(total)
        for level, digit in enumerate(digits):
            count = builder.add(count, ones(builder.load(digit), level))
        counts.append(call(builder, f"llvm.vector.reduce.add.v{lanes}i64", _WORD, count))
    return counts
