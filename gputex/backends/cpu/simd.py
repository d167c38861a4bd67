"""Explicit vectors for Numba: of integers, and of floats that are summed in a fixed order.

Numba widens small integers to 64 bits, which wrecks vector code. A ``Vector`` keeps its lanes' width:
``+``, ``-`` and ``*`` wrap around, ``>>`` keeps the sign, and ``>`` gives 1 or 0 in each lane. The narrower of two
vectors is first sign-extended, and an integer stands for a vector full of it.
Arrays are addressed by flat index from their first element, with no bounds check.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gputex.core.arrays import Array

from .jit import helper

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
REGISTER_BYTES = 64 if "+avx512bw" in _FEATURES else 32


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    """Return an array of zeros that starts on a cache line, as scratch for a kernel."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.__array_interface__["data"][0] % 64
    return raw[start : start + size].view(dtype).reshape(shape)


class Vector(types.Type):
    def __init__(self, bits: int, lanes: int) -> None:
        self.bits = bits
        self.lanes = lanes
        super().__init__(f"Vector({lanes} x i{bits})")

    @property
    def llvm(self) -> Any:
        return ir.VectorType(ir.IntType(self.bits), self.lanes)


class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


register_model(Vector)(_VectorModel)


def _intrinsic(typer: Callable[..., tuple[Any, Callable[..., Any]]]) -> Any:
    """Make a Numba ``intrinsic``. ``typer`` returns the signature and the function that writes the LLVM code."""
    return intrinsic(prefer_literal=True)(typer)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, vector: Vector) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), vector.llvm.as_pointer())


def _resize(builder: Any, value: Any, to: Vector, signed: bool = True) -> Any:
    bits = value.type.element.width
    if bits == to.bits:
        return value
    return (builder.trunc if bits > to.bits else builder.sext if signed else builder.zext)(value, to.llvm)


def shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    indices = ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), picks)
    return builder.shuffle_vector(first, second, indices)


def _call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    """Call one of LLVM's own functions, whose name ends in the type of its operands."""
    kind = operands[0].type
    signature = ir.FunctionType(result, [kind] * len(operands))
    full_name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), operands)


def _splat(builder: Any, number: Any, vector: Vector) -> Any:
    lane = builder.trunc(number, vector.llvm.element)
    first = builder.insert_element(ir.Constant(vector.llvm, None), lane, ir.IntType(32)(0))
    return shuffle(builder, first, first, [0] * vector.lanes)


@_intrinsic
def register_of(typing: Any, array: Any) -> Any:
    """Return a register full of zeros, in lanes as wide as the array's elements."""
    vector = Vector(array.dtype.bitwidth, 8 * REGISTER_BYTES // array.dtype.bitwidth)
    return vector(array), lambda *_: ir.Constant(vector.llvm, None)


@_intrinsic
def eight_of(typing: Any, array: Any) -> Any:
    """Return eight zeros as wide as the array's elements, whatever the registers hold."""
    vector = Vector(array.dtype.bitwidth, 8)
    return vector(array), lambda *_: ir.Constant(vector.llvm, None)


@_intrinsic
def zeros_of(typing: Any, array: Any, like: Vector) -> Any:
    """Return zeros as wide as the array's elements, in as many lanes as ``like`` has."""
    vector = Vector(array.dtype.bitwidth, like.lanes)
    return vector(array, like), lambda *_: ir.Constant(vector.llvm, None)


@_intrinsic
def lane_count(typing: Any, vector: Vector) -> Any:
    return types.intp(vector), lambda context, *_: context.get_constant(types.intp, vector.lanes)


@_intrinsic
def splat(typing: Any, like: Vector, number: Any) -> Any:
    return like(like, types.int64), lambda _, builder, __, args: _splat(builder, args[1], like)


@_intrinsic
def load(typing: Any, like: Vector, array: Any, index: Any) -> Any:
    """Load consecutive elements from ``index`` on, converted to the type of ``like``."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = Vector(array.dtype.bitwidth, like.lanes)
        value = builder.load(_address(context, builder, array, args[1], args[2], stored), align=1)
        return _resize(builder, value, like, array.dtype.signed)

    return like(like, array, types.intp), write


@_intrinsic
def store(typing: Any, array: Any, index: Any, vector: Vector) -> Any:
    def write(context: Any, builder: Any, signature: Any, args: Any) -> None:
        stored = Vector(array.dtype.bitwidth, vector.lanes)
        address = _address(context, builder, array, args[0], args[1], stored)
        builder.store(_resize(builder, args[2], stored), address, align=1)

    return types.void(array, types.intp, vector), write


@_intrinsic
def load_alone(typing: Any, array: Any, index: Any) -> Any:
    """Load one element in a way that keeps its loop scalar: gather instructions are slower than separate loads."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        return builder.load_atomic(address, "monotonic", array.dtype.bitwidth // 8)

    return array.dtype(array, types.intp), write


@_intrinsic
def opaque(typing: Any, number: Any) -> Any:
    """Return the number, hidden from the optimiser, so that a short loop that it ends is not unrolled at a loss."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.asm(ir.FunctionType(args[0].type, [args[0].type]), "", "=r,0", args, False)

    return types.intp(types.intp), write


@_intrinsic
def count_bits(typing: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, args: builder.ctpop(args[0])


@_intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """Return the position of the word's lowest set bit; 64 if none is set."""
    return types.uint64(types.uint64), lambda _, builder, __, args: builder.cttz(args[0], ir.IntType(1)(0))


@_intrinsic
def lane_bits(typing: Any, vector: Vector) -> Any:
    """Return a word with a bit for each lane, which is set unless the lane is 0."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.icmp_unsigned("!=", args[0], ir.Constant(vector.llvm, None))
        return builder.zext(builder.bitcast(bits, ir.IntType(vector.lanes)), ir.IntType(64))

    return types.uint64(vector), write


@_intrinsic
def running_sum(typing: Any, vector: Vector) -> Any:
    """Return a vector in which each lane has all the lanes before it added to it."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, lanes = args[0], vector.lanes
        for shift in (1 << k for k in range(lanes.bit_length() - 1)):
            picks = list(range(lanes - shift, 2 * lanes - shift))
            value = builder.add(value, shuffle(builder, ir.Constant(vector.llvm, None), value, picks))
        return value

    return vector(vector), write


@_intrinsic
def splat_last(typing: Any, vector: Vector) -> Any:
    picks = [vector.lanes - 1] * vector.lanes
    return vector(vector), lambda _, builder, __, args: shuffle(builder, args[0], args[0], picks)


def _across(name: str) -> Any:
    def typer(typing: Any, vector: Vector) -> Any:
        def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            found = _call(builder, f"vector.reduce.{name}", vector.llvm.element, args[0])
            return builder.zext(found, ir.IntType(64))

        return types.int64(vector), write

    return _intrinsic(typer)


# These two read their lanes as unsigned.
lane_sum, lane_maximum = _across("add"), _across("umax")


@_intrinsic
def paired_products(typing: Any, x: Vector, y: Vector) -> Any:
    """Return half as many lanes of twice the width, each the sum of the products of two neighbouring lanes."""
    wide, result = Vector(2 * x.bits, x.lanes), Vector(2 * x.bits, x.lanes // 2)

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        products = builder.mul(*(_resize(builder, value, wide) for value in args))
        return builder.add(
            *(shuffle(builder, products, products, list(range(k, x.lanes, 2))) for k in (0, 1))
        )

    return result(x, y), write


@_intrinsic
def square_root(typing: Any, vector: Vector) -> Any:
    """Return ⌊√x⌋ in each lane as float32 gives it, which is the same on every machine."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats = builder.sitofp(args[0], ir.VectorType(ir.FloatType(), vector.lanes))
        return builder.fptosi(_call(builder, "sqrt", floats.type, floats), vector.llvm)

    return vector(vector), write


@_intrinsic
def regrouped(typing: Any, vector: Vector, bits: Any) -> Any:
    """Return the same register, read as lanes of a constant number of bits."""
    if not isinstance(bits, types.IntegerLiteral):
        return None
    other = Vector(bits.literal_value, vector.bits * vector.lanes // bits.literal_value)
    return other(vector, bits), lambda _, builder, __, args: builder.bitcast(args[0], other.llvm)


def _lanewise(function: Any, instruction: str) -> None:
    """Teach Numba a function of two vectors, or of a vector and an integer."""

    def typer(x: Any, y: Any) -> Vector | None:
        vectors = [kind for kind in (x, y) if isinstance(kind, Vector)]
        known = all(isinstance(kind, Vector | types.Integer) for kind in (x, y))
        return max(vectors, key=lambda vector: vector.bits) if vectors and known else None

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = signature.return_type
        operands = [
            _resize(builder, value, result)
            if isinstance(kind, Vector)
            else _splat(builder, context.cast(builder, value, kind, types.int64), result)
            for value, kind in zip(args, signature.args, strict=True)
        ]
        if instruction == ">":
            return builder.zext(builder.icmp_signed(">", *operands), result.llvm)
        if instruction == "==":
            return builder.sext(builder.icmp_signed("==", *operands), result.llvm)
        if hasattr(builder, instruction):
            return getattr(builder, instruction)(*operands)
        return _call(builder, instruction, result.llvm, *operands)

    type_callable(function)(lambda context: typer)
    for kinds in [(Vector, Vector), (Vector, types.Integer), (types.Integer, Vector)]:
        lower_builtin(function, *kinds)(write)


def _named(instruction: str) -> Any:
    def function(x: Any, y: Any) -> Any:
        raise TypeError("vectors exist only inside kernels")

    _lanewise(function, instruction)
    return function


# These four read their lanes as unsigned.
minimum, maximum = _named("umin"), _named("umax")
saturating_add, saturating_sub = _named("uadd.sat"), _named("usub.sat")
signed_maximum = _named("smax")
equal = _named("==")
"""Gives −1 in the lanes where two vectors are equal, and 0 in the others."""

for _function, _instruction in [
    (operator.add, "add"),
    (operator.iadd, "add"),
    (operator.sub, "sub"),
    (operator.mul, "mul"),
    (operator.and_, "and_"),
    (operator.lshift, "shl"),
    (operator.rshift, "ashr"),
    (operator.gt, ">"),
]:
    _lanewise(_function, _instruction)


@helper
def copy(source: np.ndarray, start: int, target: np.ndarray, at: int, length: int) -> None:
    """Copy flat elements by whole vectors, the last of which overlaps the one before."""
    vector = register_of(target)
    lanes = lane_count(vector)
    if length < lanes:
        for i in range(length):
            target.flat[at + i] = source.flat[start + i]
        return
    for i in range(0, length, lanes):
        i = min(i, length - lanes)
        store(target, at + i, load(vector, source, start + i))


def _ordered_sum(context: Any, builder: Any, kind: Any, arrays: Any, length: Any) -> Any:
    """Write the code that sums lane by lane and then across, in float64. ``length`` is a multiple of 16."""
    stored, wide = ir.VectorType(context.get_value_type(kind.dtype), 16), ir.VectorType(ir.DoubleType(), 16)
    starts = [
        builder.bitcast(context.make_array(kind)(context, builder, a).data, stored.as_pointer())
        for a in arrays
    ]
    sums = cgutils.alloca_once_value(builder, ir.Constant(wide, None))
    with cgutils.for_range(builder, builder.udiv(length, length.type(16))) as loop:
        rows = [builder.load(builder.gep(start, [loop.index]), align=4) for start in starts]
        term = builder.fmul(*rows) if len(rows) == 2 else builder.fpext(rows[0], wide)
        builder.store(builder.fadd(builder.load(sums), term), sums)
    value = builder.load(sums)
    for half in (8, 4, 2, 1):
        value = builder.fadd(*(shuffle(builder, value, value, list(range(k, k + half))) for k in (0, half)))
    return builder.extract_element(value, ir.IntType(32)(0))


@_intrinsic
def sum_floats(typing: Any, terms: Any, length: Any) -> Any:
    """Return the float64 sum of ``length`` float32 terms, in a fixed order. ``length`` is a multiple of 16."""
    return types.float64(terms, types.intp), lambda c, builder, _, args: _ordered_sum(
        c, builder, terms, args[:1], args[1]
    )


@_intrinsic
def dot(typing: Any, x: Any, y: Any, length: Any) -> Any:
    """Return the sum of ``length`` float64 products, in a fixed order. ``length`` is a multiple of 16."""
    return types.float64(x, x, types.intp), lambda c, builder, _, args: _ordered_sum(
        c, builder, x, args[:2], args[2]
    )


@_intrinsic
def add_floats(typing: Any, terms: Any, index: Any, sums: Any) -> Any:
    """Add a register of float32 terms, from ``index`` on, to as many float64 sums."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> None:
        narrow, wide = (
            ir.VectorType(kind, REGISTER_BYTES // 4) for kind in (ir.FloatType(), ir.DoubleType())
        )
        source = builder.gep(context.make_array(terms)(context, builder, args[0]).data, [args[1]])
        target = builder.bitcast(context.make_array(sums)(context, builder, args[2]).data, wide.as_pointer())
        row = builder.fpext(builder.load(builder.bitcast(source, narrow.as_pointer()), align=4), wide)
        builder.store(builder.fadd(builder.load(target, align=8), row), target, align=8)

    return types.void(terms, types.intp, sums), write
