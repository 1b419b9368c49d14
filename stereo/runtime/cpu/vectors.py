"""Vectors of 32 numbers for Numba kernels, which LLVM maps onto AVX2 or NEON.

Numba widens integers to 64 bits, so loops over bytes are rarely vectorised well by themselves.
Lanes of integers have `+`, `-`, `|`, `&`, shifts and `min`, which keep their width, wrap round and
know no sign. Lanes of float32 can only be compared; `floats` has their arithmetic.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 32
_INDEX = ir.IntType(32)


class _Lanes(types.Type):
    def __init__(self, element: types.Number) -> None:
        self.element = element
        scalar = ir.FloatType() if element == types.float32 else ir.IntType(element.bitwidth)
        self.vector = ir.VectorType(scalar, LANES)
        super().__init__(f"Lanes({element})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, lanes.vector)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    first = builder.gep(array.data, [values[1]])
    return builder.bitcast(first, _Lanes(signature.args[0].dtype).vector.as_pointer())


def _call(builder: Any, name: str, result: ir.Type, *vectors: Any) -> Any:
    kind = ir.FunctionType(result, [vector.type for vector in vectors])
    name = f"llvm.{name}.v{LANES}{vectors[0].type.element}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), vectors)


def _splat(builder: Any, vector: ir.VectorType, value: Any) -> Any:
    first = builder.insert_element(vector(None), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))


@intrinsic
def load(_context: Any, array: Any, _start: Any) -> Any:
    """The 32 elements from a flat index of a contiguous array on. Bounds are not checked."""

    def build(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load(_address(context, builder, *call), align=1)

    return _Lanes(array.dtype)(array, types.intp), build


@intrinsic
def store(_context: Any, array: Any, _start: Any, _lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=1)

    return types.void(array, types.intp, _Lanes(array.dtype)), build


@intrinsic
def prefetch(_context: Any, array: Any, _start: Any) -> Any:
    """Call the memory at a flat index into the cache. It need not exist."""

    def build(context: Any, builder: Any, *call: Any) -> None:
        address = builder.bitcast(_address(context, builder, *call), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(
            function, [address, _INDEX(0), _INDEX(3), _INDEX(1)]
        )  # To read, soon, as data.

    return types.void(array, types.intp), build


@intrinsic
def splat(_context: Any, value: Any) -> Any:
    """The value in every lane, with the width of its type."""
    lanes = _Lanes(value)
    return lanes(value), lambda _c, builder, _s, values: _splat(builder, lanes.vector, *values)


@intrinsic
def widen(_context: Any, lanes: Any) -> Any:
    """Lanes of twice the width."""
    wide = _Lanes(types.Integer.from_bitwidth(2 * lanes.element.bitwidth, signed=False))
    return wide(lanes), lambda _c, builder, _s, values: builder.zext(values[0], wide.vector)


@intrinsic
def low_bytes(_context: Any, lanes: Any) -> Any:
    narrow = _Lanes(types.uint8)
    return narrow(lanes), lambda _c, builder, _s, values: builder.trunc(values[0], narrow.vector)


@intrinsic
def where_greater(_context: Any, a: Any, _b: Any, then: Any) -> Any:
    """`then` where floats `a` are greater than `b`, else 0."""

    def build(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *values[:2]), values[2], then.vector(None))

    return then(a, a, then), build


@intrinsic
def add_saturating(_context: Any, a: Any, _b: Any) -> Any:
    return a(a, a), lambda _c, builder, _s, values: _call(builder, "uadd.sat", a.vector, *values)


@intrinsic
def differing_bits(_context: Any, _nibble: Any, lanes: Any) -> Any:
    """The Hamming distances between one number under 16 and bytes that are under 16 too."""

    def build(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        nibble, others = values
        if "+avx2" not in context.codegen().magic_tuple()[2].split(","):
            own = _splat(builder, lanes.vector, builder.trunc(nibble, lanes.vector.element))
            return _call(builder, "ctpop", lanes.vector, builder.xor(own, others))
        # AVX2 cannot count bits, but it looks up 32 nibbles in a table at once.
        rows = [[(a ^ b % 16).bit_count() for b in range(LANES)] for a in range(16)]
        tables = ir.ArrayType(lanes.vector, 16)([lanes.vector(row) for row in rows])
        stored = context.insert_unique_const(builder.module, "differing_bits", tables)
        table = builder.load(builder.gep(stored, [_INDEX(0), nibble]))
        kind = ir.FunctionType(lanes.vector, [lanes.vector] * 2)
        shuffle = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.pshuf.b")
        return builder.call(shuffle, [table, others])

    return lanes(types.intp, lanes), build


@intrinsic
def lowest(_context: Any, lanes: Any) -> Any:
    def build(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return _call(builder, "vector.reduce.umin", lanes.vector.element, *values)

    return lanes.element(lanes), build


@intrinsic
def first_equal(_context: Any, a: Any, _b: Any) -> Any:
    """The first lane in which two are equal, or 32 if there is none."""

    def build(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.icmp_unsigned("==", *values), _INDEX)
        return builder.cttz(bits, cgutils.false_bit)

    return types.int32(a, a), build


def _define(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Unlike `overload`, this compiles no function for each use."""

    @type_callable(function)
    def result_type(_context: Any) -> Any:
        return lambda a, b: a if isinstance(a, _Lanes) and a == b else None

    @lower_builtin(function, _Lanes, _Lanes)
    def build(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return emit(builder, *values)


_define(operator.add, ir.IRBuilder.add)
_define(operator.iadd, ir.IRBuilder.add)
_define(operator.or_, ir.IRBuilder.or_)
_define(operator.lshift, ir.IRBuilder.shl)
_define(operator.ior, ir.IRBuilder.or_)
_define(operator.and_, ir.IRBuilder.and_)
_define(operator.rshift, ir.IRBuilder.lshr)
_define(operator.sub, ir.IRBuilder.sub)
_define(min, lambda builder, a, b: _call(builder, "umin", a.type, a, b))


@intrinsic
def popcount(_context: Any, word: Any) -> Any:
    """The number of set bits of an integer, as one instruction."""
    return word(word), lambda _context, builder, _signature, values: builder.ctpop(values[0])
