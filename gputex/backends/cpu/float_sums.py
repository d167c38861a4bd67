"""Vector sums of floats in an order that is written out, so that no optimisation can change their rounding."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .simd import REGISTER_BYTES, primitive, shuffle


def _ordered_sum(context: Any, builder: Any, kind: Any, arrays: Any, length: Any) -> Any:
    """Lane by lane and then across, in float64. ``length`` is a multiple of 16."""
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


@primitive
def sum_floats(typing: Any, terms: Any, length: Any) -> Any:
    """Of float32 terms."""
    return types.float64(terms, types.intp), lambda c, builder, _, args: _ordered_sum(
        c, builder, terms, args[:1], args[1]
    )


@primitive
def dot(typing: Any, x: Any, y: Any, length: Any) -> Any:
    """Of float64 terms."""
    return types.float64(x, x, types.intp), lambda c, builder, _, args: _ordered_sum(
        c, builder, x, args[:2], args[2]
    )


@primitive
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
