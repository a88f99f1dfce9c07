"""Explicit vectors of 16 floats for numba, which LLVM maps to whatever the processor has.

`load`, `store` and `at` take a contiguous array or a pointer, and a flat index. Nothing is
bounds-checked. A pointer does not keep its array alive, so take pointers only into a kernel's
arguments. Arrays of uint16 hold half-precision floats, and arrays of int16 hold bfloat16.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from p2prec.kernels.cache import KernelCache

LANES = 16


def kernel(function: Callable[..., Any]) -> Any:
    """Compiled at its first call with each signature, and kept on disk."""
    compiled = numba.njit(error_model="numpy", nogil=True)(function)
    compiled._cache = KernelCache(function)
    return compiled


inline: Any = numba.njit(forceinline=True, error_model="numpy")

_INT = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)

# The difference between the exponents' biases in single and half precision, in a float's bits.
_REBIAS = (127 - 15) << 23


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("Vector")


_vector = _VectorType()
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _element(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The address of args[0][args[1]]."""
    kind, start = signature.args[0], args[0]
    if isinstance(kind, types.Array):
        start = context.make_array(kind)(context, builder, start).data
    return builder.gep(start, [context.cast(builder, args[1], signature.args[1], types.intp)])


def _stored(kind: Any, lanes: int) -> Any:
    narrow = kind.dtype in (types.uint16, types.int16)
    return _lanes_of(ir.IntType(16) if narrow else ir.FloatType(), lanes)


def _lanes_of(number: Any, lanes: int) -> Any:
    return ir.VectorType(number, lanes) if lanes > 1 else number


def _to_bfloat(builder: Any, value: Any, lanes: int) -> Any:
    """Emit the upper halves of floats, rounded to the nearest even. NaN stays NaN."""
    words = _lanes_of(_INT, lanes)
    bits = builder.bitcast(value, words)
    odd = builder.and_(builder.lshr(bits, words(16)), words(1))
    rounded = builder.lshr(builder.add(bits, builder.add(odd, words(0x7FFF))), words(16))
    rounded = builder.select(builder.fcmp_ordered("ord", value, value), rounded, words(0x7FC0))
    return builder.trunc(rounded, _lanes_of(ir.IntType(16), lanes))


def _converts_halves(context: Any) -> bool:
    """Where the processor cannot, LLVM would call a library that numba does not load."""
    triple, _, features = context.codegen().magic_tuple()
    return triple.startswith(("aarch64", "arm64")) or {"+avx", "+f16c"} <= set(features.split(","))


def _from_half(context: Any, builder: Any, value: Any, lanes: int) -> Any:
    """Emit floats from the bits of half-precision ones."""
    words, floats = _lanes_of(_INT, lanes), _lanes_of(ir.FloatType(), lanes)
    if _converts_halves(context):
        return builder.fpext(builder.bitcast(value, _lanes_of(ir.HalfType(), lanes)), floats)
    bits = builder.zext(value, words)
    size = builder.and_(bits, words(0x7FFF))
    moved = builder.shl(size, words(13))
    result = builder.bitcast(builder.fmul(builder.sitofp(size, floats), floats(2.0**-24)), words)
    for least, converted in (
        (0x0400, builder.add(moved, words(_REBIAS))),  # normal
        (0x7C00, builder.or_(moved, words(0x7F800000))),  # infinite
        (0x7C01, builder.or_(moved, words(0x7FC00000))),  # NaN
    ):
        result = builder.select(builder.icmp_signed(">=", size, words(least)), converted, result)
    sign = builder.shl(builder.xor(bits, size), words(16))
    return builder.bitcast(builder.or_(result, sign), floats)


def _to_half(context: Any, builder: Any, value: Any, lanes: int) -> Any:
    """Emit the bits of half-precision floats, rounded to the nearest even."""
    words, shorts = _lanes_of(_INT, lanes), _lanes_of(ir.IntType(16), lanes)
    if _converts_halves(context):
        return builder.bitcast(builder.fptrunc(value, _lanes_of(ir.HalfType(), lanes)), shorts)
    bits = builder.bitcast(value, words)
    size = builder.and_(bits, words(0x7FFFFFFF))
    moved = builder.lshr(size, words(13))
    # Beside 0.5, a float's last bit is worth the smallest half, so the sum rounds a subnormal.
    beside = builder.fadd(builder.bitcast(size, value.type), value.type(0.5))
    result = builder.sub(builder.bitcast(beside, words), words(0x3F000000))
    rounding = builder.add(builder.and_(moved, words(1)), words(0xFFF - _REBIAS))
    for least, converted in (
        (0x38800000, builder.lshr(builder.add(size, rounding), words(13))),  # normal
        (0x47800000, words(0x7C00)),  # infinite
        (0x7F800001, builder.or_(builder.and_(moved, words(0x3FF)), words(0x7E00))),  # NaN
    ):
        result = builder.select(builder.icmp_signed(">=", size, words(least)), converted, result)
    sign = builder.lshr(builder.xor(bits, size), words(16))
    return builder.trunc(builder.or_(result, sign), shorts)


def _reader(result: Any, lanes: int) -> Any:
    @intrinsic
    def read(_: Any, source: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            stored = _stored(source, lanes).as_pointer()
            address = builder.bitcast(_element(context, builder, signature, args), stored)
            value, wide = builder.load(address, align=2), context.get_value_type(result)
            if source.dtype == types.int16:
                words = _lanes_of(_INT, lanes)
                return builder.bitcast(builder.shl(builder.zext(value, words), words(16)), wide)
            if source.dtype == types.uint16:
                return _from_half(context, builder, value, lanes)
            return value

        return result(source, index), emit

    return read


def _writer(kind: Any, lanes: int) -> Any:
    @intrinsic
    def write(_: Any, target: Any, index: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            stored = _stored(target, lanes)
            address = _element(context, builder, signature, args)
            address = builder.bitcast(address, stored.as_pointer())
            value = args[2]
            if target.dtype == types.int16:
                value = _to_bfloat(builder, value, lanes)
            elif target.dtype == types.uint16:
                value = _to_half(context, builder, value, lanes)
            builder.store(value, address, align=2)

        return types.void(target, index, kind), emit

    return write


load, load_one = _reader(_vector, LANES), _reader(types.float32, 1)
store, store_one = _writer(_vector, LANES), _writer(types.float32, 1)


@intrinsic
def at(_: Any, source: Any, index: Any) -> Any:
    """A pointer to source[index]."""
    return types.CPointer(source.dtype)(source, index), _element


@intrinsic
def pointer(_: Any, address: Any, dtype: Any) -> Any:
    """A pointer from an integer address."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

    return types.CPointer(dtype.dtype)(address, dtype), emit


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Emit a call to an LLVM intrinsic."""
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def broadcast(builder: Any, value: Any, lanes: int) -> Any:
    """Emit a vector with `value` in every lane."""
    empty = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    first = builder.insert_element(empty, value, _INT(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT, lanes), None))


@intrinsic
def prefetch(_: Any, source: Any, index: Any) -> Any:
    """Start fetching source[index]. Harmless past the end of the array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_element(context, builder, signature, args), cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))

    return types.void(source, index), emit


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """A vector with `value` in every lane."""
    return _vector(types.float32), lambda _, builder, __, args: broadcast(builder, args[0], LANES)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return call(builder, f"llvm.fmuladd.v{LANES}f32", _VECTOR, *args)

    return _vector(a, b, c), emit


@intrinsic
def root(_: Any, value: Any) -> Any:
    """The square root of each lane."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return call(builder, f"llvm.sqrt.v{LANES}f32", _VECTOR, *args)

    return _vector(value), emit


@intrinsic
def where_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a > b, and `otherwise` in the rest."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", args[0], args[1]), args[2], args[3])

    return _vector(a, b, then, otherwise), emit


@intrinsic
def where_bits(_: Any, bits: Any, value: Any) -> Any:
    """`value` in the lanes whose bit is set in a uint16, and zero in the rest."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        mask = builder.bitcast(args[0], ir.VectorType(ir.IntType(1), LANES))
        return builder.select(mask, args[1], ir.Constant(_VECTOR, None))

    return _vector(types.uint16, value), emit


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes, folded in halves so that the order of additions is fixed."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        folded, lanes = args[0], LANES
        while lanes := lanes // 2:
            low, high = (
                ir.Constant(ir.VectorType(_INT, lanes), list(range(first, first + lanes)))
                for first in (0, lanes)
            )
            folded = builder.fadd(
                builder.shuffle_vector(folded, folded, low),
                builder.shuffle_vector(folded, folded, high),
            )
        return builder.extract_element(folded, _INT(0))

    return types.float32(value), emit


@intrinsic
def popcount(_: Any, word: Any) -> Any:
    """The number of set bits."""
    return word(word), lambda _, builder, __, args: builder.ctpop(args[0])


def _define(function: Callable[..., Any], instruction: str) -> None:
    type_callable(function)(lambda _: lambda a, b: _vector if a == b == _vector else None)
    lower_builtin(function, _vector, _vector)(
        lambda _, builder, __, args: getattr(builder, instruction)(*args)
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


@inline
def maximum(a: Any, b: Any) -> Any:
    return where_greater(a, b, a, b)


@inline
def minimum(a: Any, b: Any) -> Any:
    return where_greater(b, a, a, b)
