"""Vectors of 32 numbers for Numba kernels, which LLVM maps onto AVX2 or NEON.

Numba widens integers to 64 bits, so loops over bytes are rarely vectorised well by themselves.
Lanes of integers have `+`, `-`, `|`, `&`, shifts and `min`, which keep their width, wrap round and
know no sign. Lanes of float32 can only be compared; `floats` has their arithmetic.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 32
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# NEON and newer AVX-512 count a byte's bits. AVX2 cannot, but looks up 32 nibbles at once.
COUNTED_BITS = 4 if "+avx2" in _FEATURES and "+avx512bitalg" not in _FEATURES else 8
HAS_AVX512 = "+avx512f" in _FEATURES
INDEX = ir.IntType(32)


class Vector(types.Type):
    """Numba's type for an LLVM vector."""

    def __init__(self, element: types.Type, count: int = LANES) -> None:
        bits = getattr(element, "bitwidth", 1)
        lane = ir.FloatType() if element == types.float32 else ir.IntType(bits)
        self.element, self.vector = element, ir.VectorType(lane, count)
        super().__init__(f"Vector({element}, {count})")


@register_model(Vector)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, kind.vector)


class Memory(NamedTuple):
    """A contiguous array, as an `instruction` gets it."""

    data: Any
    dtype: types.Type

    def at(self, builder: Any, start: Any, count: int = LANES) -> Any:
        """A pointer to `count` elements from a flat index on. Bounds are not checked."""
        kind = Vector(self.dtype, count).vector
        return builder.bitcast(builder.gep(self.data, [start]), kind.as_pointer())


def instruction(signature_for: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Let kernels call a function that emits LLVM code. They leave out its first argument.

    `signature_for` takes the types of a call's arguments to Numba's `result(*parameters)`.
    """

    def register(emit: Callable[..., Any]) -> Any:
        class Typing(AbstractTemplate):
            key = emit

            def generic(self, arguments: Any, _keywords: Any) -> Any:
                return signature_for(*arguments)

        @lower_builtin(emit, types.VarArg(types.Any))
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            arguments = list(values)
            for place, kind in enumerate(signature.args):
                if isinstance(kind, types.Array):
                    array = context.make_array(kind)(context, builder, values[place])
                    arguments[place] = Memory(array.data, kind.dtype)
            return emit(builder, *arguments) or context.get_dummy_value()

        infer_global(emit, types.Function(Typing))
        return emit

    return register


def call(builder: Any, name: str, result: ir.Type, *values: Any) -> Any:
    """One of LLVM's own functions, by its full name."""
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def broadcast(builder: Any, value: Any, count: int = LANES) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INDEX, count)(None))


def _on_lanes(builder: Any, name: str, *vectors: Any) -> Any:
    kind = vectors[0].type
    return call(builder, f"llvm.{name}.v{LANES}{kind.element}", kind, *vectors)


@instruction(lambda array, _: Vector(array.dtype)(array, types.intp))
def load(builder: Any, array: Memory, start: Any) -> Any:
    return builder.load(array.at(builder, start), align=1)


@instruction(lambda array, *_: types.void(array, types.intp, Vector(array.dtype)))
def store(builder: Any, array: Memory, start: Any, lanes: Any) -> None:
    builder.store(lanes, array.at(builder, start), align=1)


@instruction(lambda array, _: types.void(array, types.intp))
def prefetch(builder: Any, array: Memory, start: Any) -> None:
    """Call the memory at a flat index into the cache. It need not exist."""
    address = builder.bitcast(array.at(builder, start), cgutils.voidptr_t)
    to_read, soon, as_data = INDEX(0), INDEX(3), INDEX(1)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), address, to_read, soon, as_data)


@instruction(lambda value: Vector(value)(value))
def splat(builder: Any, value: Any) -> Any:
    """The value in every lane, with the width of its type."""
    return broadcast(builder, value)


@instruction(lambda a: Vector(types.Integer.from_bitwidth(2 * a.element.bitwidth, False))(a))
def widen(builder: Any, lanes: Any) -> Any:
    """Lanes of twice the width."""
    return builder.zext(lanes, ir.VectorType(ir.IntType(2 * lanes.type.element.width), LANES))


@instruction(Vector(types.uint8))
def low_bytes(builder: Any, lanes: Any) -> Any:
    return builder.trunc(lanes, Vector(types.uint8).vector)


@instruction(lambda a, _, then: then(a, a, then))
def where_greater(builder: Any, a: Any, b: Any, then: Any) -> Any:
    """`then` where floats `a` are greater than `b`, else 0."""
    return builder.select(builder.fcmp_ordered(">", a, b), then, then.type(None))


@instruction(lambda a, _: a(a, a))
def add_saturating(builder: Any, a: Any, b: Any) -> Any:
    return _on_lanes(builder, "uadd.sat", a, b)


@instruction(lambda lanes: lanes.element(lanes))
def lowest(builder: Any, lanes: Any) -> Any:
    element = lanes.type.element
    return call(builder, f"llvm.vector.reduce.umin.v{LANES}{element}", element, lanes)


@instruction(lambda a, _: types.int32(a, a))
def first_equal(builder: Any, a: Any, b: Any) -> Any:
    """The first lane in which two are equal, or 32 if there is none."""
    bits = builder.bitcast(builder.icmp_unsigned("==", a, b), INDEX)
    return builder.cttz(bits, cgutils.false_bit)


@instruction(lambda word: word(word))
def popcount(builder: Any, word: Any) -> Any:
    """The number of set bits of one integer. Numba has no `int.bit_count`."""
    return builder.ctpop(word)


@instruction(lambda _, lanes: lanes(types.intp, lanes))
def differing_bits(builder: Any, own: Any, lanes: Any) -> Any:
    """The Hamming distances between one number and bytes, all of `COUNTED_BITS` bits."""
    if COUNTED_BITS == 8:
        differences = builder.xor(broadcast(builder, builder.trunc(own, lanes.type.element)), lanes)
        return _on_lanes(builder, "ctpop", differences)
    rows = [lanes.type([(a ^ b % 16).bit_count() for b in range(LANES)]) for a in range(16)]
    tables = cgutils.global_constant(builder, "distances", ir.Constant.literal_array(rows))
    table = builder.load(builder.gep(tables, [INDEX(0), own]))
    return call(builder, "llvm.x86.avx2.pshuf.b", lanes.type, table, lanes)


def _define(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """An operator on vectors of integers. Unlike `overload`, it compiles no function for a use."""

    @type_callable(function)
    def result_type(_context: Any) -> Any:
        return lambda a, b: a if type(a) is Vector and a == b else None

    lower_builtin(function, Vector, Vector)(lambda _c, builder, _s, two: emit(builder, *two))


_define(operator.add, ir.IRBuilder.add)
_define(operator.iadd, ir.IRBuilder.add)
_define(operator.sub, ir.IRBuilder.sub)
_define(operator.or_, ir.IRBuilder.or_)
_define(operator.ior, ir.IRBuilder.or_)
_define(operator.and_, ir.IRBuilder.and_)
_define(operator.lshift, ir.IRBuilder.shl)
_define(operator.rshift, ir.IRBuilder.lshr)
_define(min, lambda builder, a, b: _on_lanes(builder, "umin", a, b))
