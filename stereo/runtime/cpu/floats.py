"""Vectors of 16 float32 for Numba kernels: a cache line, and two registers of AVX2 or four of NEON.

They have `+`, `-`, `*`, `/`, `min` and `max`, and a number stands for itself in every lane.
A product and a sum may be fused. `min` and `max` give their second argument if either is NaN.
`<` and `==` give a mask for `where`.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, register_model, type_callable
from numpy.polynomial import Chebyshev, Polynomial

from stereo.runtime.cpu.vectors import (
    INDEX,
    Memory,
    Vector,
    VectorModel,
    broadcast,
    call,
    instruction,
)

WIDTH, HALF = 16, 8
_FRACTION_BITS, _ONE = 23, 0x3F800000


class _Floats(Vector):
    """A class of its own, so that its operators are not those of integers."""


register_model(_Floats)(VectorModel)
_FLOATS, _MASK = _Floats(types.float32, WIDTH), Vector(types.boolean, WIDTH)
_VECTOR, _INDICES = _FLOATS.vector, ir.VectorType(INDEX, WIDTH)
_FOUR = types.UniTuple(_FLOATS, 4)


def _operand(kind: Any) -> Any:
    return kind if kind == _FLOATS else types.float32


def _as_vector(builder: Any, operand: Any) -> Any:
    return operand if operand.type == _VECTOR else broadcast(builder, operand, WIDTH)


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    return call(builder, f"llvm.{name}.v{WIDTH}f32", _VECTOR, *vectors)


def _lanes(builder: Any, vector: Any, places: range) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(INDEX, len(places))([*places]))


@instruction(lambda array, _: _FLOATS(array, types.intp))
def load(builder: Any, array: Memory, start: Any) -> Any:
    """16 float32 or int16 from a flat index of a contiguous array on. Bounds are not checked."""
    loaded = builder.load(array.at(builder, start, WIDTH), align=1)
    return loaded if array.dtype == types.float32 else builder.sitofp(loaded, _VECTOR)


@instruction(lambda array, *_: types.void(array, types.intp, _FLOATS))
def store(builder: Any, array: Memory, start: Any, floats: Any) -> None:
    if array.dtype != types.float32:
        floats = builder.fptosi(floats, Vector(array.dtype, WIDTH).vector)
    builder.store(floats, array.at(builder, start, WIDTH), align=1)


@instruction(lambda array, *_: _FLOATS(array, types.intp, types.intp))
def load_halves(builder: Any, array: Memory, first: Any, second: Any) -> Any:
    """Eight float32 from each of two flat indices. For a last eight, give the same one twice."""
    halves = (builder.load(array.at(builder, start, HALF), align=4) for start in (first, second))
    return builder.shuffle_vector(*halves, _INDICES([*range(WIDTH)]))


@instruction(lambda array, *_: types.void(array, types.intp, types.intp, _FLOATS))
def store_halves(builder: Any, array: Memory, first: Any, second: Any, floats: Any) -> None:
    """If both indices are the same, the first half is kept."""
    for start, places in ((second, range(HALF, WIDTH)), (first, range(HALF))):
        builder.store(_lanes(builder, floats, places), array.at(builder, start, HALF), align=4)


@instruction(lambda array, _: types.float32(array, types.intp))
def load_one(builder: Any, array: Memory, index: Any) -> Any:
    """The element at a flat index."""
    return builder.load(builder.gep(array.data, [index]))


@instruction(lambda array, *_: types.UniTuple(_FLOATS, 2)(array, types.intp, _FLOATS))
def load_pairs(builder: Any, array: Memory, start: Any, places: Any) -> Any:
    """The elements at a flat index plus each of the whole `places`, and those that follow them."""
    first, pair = builder.gep(array.data, [start]), ir.DoubleType()
    places, pairs = builder.fptosi(places, _INDICES), ir.VectorType(pair, WIDTH)(None)
    for lane in map(INDEX, range(WIDTH)):  # Gather instructions are no faster.
        address = builder.gep(first, [builder.extract_element(places, lane)])
        loaded = builder.load(builder.bitcast(address, pair.as_pointer()), align=4)
        pairs = builder.insert_element(pairs, loaded, lane)
    both = builder.bitcast(pairs, ir.VectorType(ir.FloatType(), 2 * WIDTH))
    halves = [_lanes(builder, both, range(i, 2 * WIDTH, 2)) for i in (0, 1)]
    return cgutils.pack_array(builder, halves)


def _four_rows(builder: Any, array: Memory, start: Any, stride: Any, first: int) -> list[Any]:
    """Pointers to four elements in every fourth of 16 rows."""
    steps = (builder.mul(stride, stride.type(row)) for row in range(first, WIDTH, 4))
    return [array.at(builder, builder.add(start, step), 4) for step in steps]


def _transposed(builder: Any, four: list[Any]) -> list[Any]:
    """Each 4 x 4 block of four vectors. Every CPU shuffles fast within four lanes."""
    interleaved = [i // 4 * 4 + i % 4 // 2 + i % 2 * WIDTH for i in range(WIDTH)]
    low, high = _INDICES(interleaved), _INDICES([place + 2 for place in interleaved])
    for _ in range(2):
        four = [builder.shuffle_vector(*four[i::2], each) for i in (0, 1) for each in (low, high)]
    return four


def _joined(builder: Any, a: Any, b: Any) -> Any:
    count = 2 * a.type.count
    return builder.shuffle_vector(a, b, ir.VectorType(INDEX, count)([*range(count)]))


@instruction(lambda array, *_: _FOUR(array, types.intp, types.intp))
def load_fours(builder: Any, array: Memory, start: Any, stride: Any) -> Any:
    """Four columns of 16 rows, each as a vector. The rows are `stride` apart."""
    vectors = []
    for first in range(4):
        pointers = _four_rows(builder, array, start, stride, first)
        a, b, c, d = (builder.load(pointer, align=4) for pointer in pointers)
        vectors.append(_joined(builder, _joined(builder, a, b), _joined(builder, c, d)))
    return cgutils.pack_array(builder, _transposed(builder, vectors))


@instruction(lambda array, *_: types.void(array, types.intp, types.intp, _FOUR))
def store_fours(builder: Any, array: Memory, start: Any, stride: Any, four: Any) -> None:
    for first, vector in enumerate(_transposed(builder, cgutils.unpack_tuple(builder, four))):
        for i, pointer in enumerate(_four_rows(builder, array, start, stride, first)):
            builder.store(_lanes(builder, vector, range(4 * i, 4 * i + 4)), pointer, align=4)


@instruction(lambda _: _FLOATS(types.float32))
def splat(builder: Any, number: Any) -> Any:
    return broadcast(builder, number, WIDTH)


@instruction(_FLOATS)
def lane_numbers(_builder: Any) -> Any:
    return _VECTOR([*map(float, range(WIDTH))])


@instruction(lambda _, then, otherwise: _FLOATS(_MASK, _operand(then), _operand(otherwise)))
def where(builder: Any, mask: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(mask, _as_vector(builder, then), _as_vector(builder, otherwise))


@instruction(_FLOATS)
def magnitude(builder: Any, floats: Any) -> Any:
    return _call(builder, "fabs", floats)


@instruction(_FLOATS)
def square_root(builder: Any, floats: Any) -> Any:
    return _call(builder, "sqrt", floats)


@instruction(_FLOATS)
def copysign(builder: Any, size: Any, sign: Any) -> Any:
    return _call(builder, "copysign", size, sign)


@instruction(_FLOATS)
def truncate(builder: Any, floats: Any) -> Any:
    return builder.sitofp(builder.fptosi(floats, _INDICES), _VECTOR)


def _polynomial(builder: Any, function: Callable[..., Any], domain: list[int], x: Any) -> Any:
    """The function, from its Chebyshev interpolant. Those of the C library are not vectorised."""
    series = Chebyshev.interpolate(function, 5, domain).convert(kind=Polynomial)
    total, *terms = (_VECTOR(float(term)) for term in series.coef[::-1])
    for term in terms:
        total = _call(builder, "fmuladd", total, x, term)
    return total


@instruction(_FLOATS)
def log2(builder: Any, floats: Any) -> Any:
    """Of positive numbers, to 2e-5, and exact for powers of 2."""
    bits = builder.sub(builder.bitcast(floats, _INDICES), _INDICES(_ONE))
    exponent = builder.sitofp(builder.ashr(bits, _INDICES(_FRACTION_BITS)), _VECTOR)
    mantissa = builder.or_(builder.and_(bits, _INDICES(2**_FRACTION_BITS - 1)), _INDICES(_ONE))
    fraction = builder.fsub(builder.bitcast(mantissa, _VECTOR), _VECTOR(1.0))
    slope = _polynomial(builder, lambda t: np.log2(1 + t) / t, [0, 1], fraction)
    return _call(builder, "fmuladd", slope, fraction, exponent)


@instruction(_FLOATS)
def exp2(builder: Any, floats: Any) -> Any:
    """Of numbers from -125 to 0, to a relative 3e-7."""
    whole = builder.fptosi(floats, _INDICES)
    fraction = builder.fsub(floats, builder.sitofp(whole, _VECTOR))
    bits = builder.bitcast(_polynomial(builder, np.exp2, [-1, 0], fraction), _INDICES)
    return builder.bitcast(builder.add(bits, builder.shl(whole, _INDICES(_FRACTION_BITS))), _VECTOR)


def _reduced(builder: Any, combine: Callable[..., Any], vector: Any) -> Any:
    while half := vector.type.count // 2:
        halves = (_lanes(builder, vector, range(i, i + half)) for i in (0, half))
        vector = combine(builder, *halves)
    return builder.extract_element(vector, INDEX(0))


@instruction(types.float32)
def sum_lanes(builder: Any, floats: Any) -> Any:
    return _reduced(builder, ir.IRBuilder.fadd, floats)


@instruction(types.float32)
def min_lane(builder: Any, floats: Any) -> Any:
    return _reduced(builder, _choice("<"), floats)


def _define(function: Callable[..., Any], emit: Callable[..., Any], result: Any = _FLOATS) -> None:
    """An operator on two vectors, or on a vector and a number."""

    @type_callable(function)
    def signature(_context: Any) -> Any:
        return lambda a, b: result(_operand(a), _operand(b)) if _FLOATS in (a, b) else None

    @lower_builtin(function, _Floats, _Floats)
    @lower_builtin(function, _Floats, types.Number)
    @lower_builtin(function, types.Number, _Floats)
    def build(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return emit(builder, *(_as_vector(builder, value) for value in values))


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


def _choice(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


_define(operator.add, _arithmetic("fadd"))
_define(operator.iadd, _arithmetic("fadd"))
_define(operator.sub, _arithmetic("fsub"))
_define(operator.mul, _arithmetic("fmul"))
_define(operator.truediv, _arithmetic("fdiv"))
_define(min, _choice("<"))
_define(max, _choice(">"))
_define(operator.lt, lambda builder, a, b: builder.fcmp_ordered("<", a, b), _MASK)
_define(operator.eq, lambda builder, a, b: builder.fcmp_ordered("==", a, b), _MASK)
