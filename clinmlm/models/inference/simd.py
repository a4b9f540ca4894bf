"""Vector instructions for numba: `LANES` floats as one value with the usual operators, and a tile of a product."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from clinmlm.models.inference.cpu import has_feature, has_vnni

_REGISTER = 16 if has_feature("avx512f") else 8  # floats
LANES = 64 if has_feature("avx512f") else 16
TILE_ROWS = 6  # their sums fill three quarters of the registers

_INT = ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_INT, LANES)


class _Lanes(types.Type):
    pass


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, _FLOATS)


_lanes = _Lanes("lanes")


def _call(builder: Any, name: str, result: ir.Type, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _pick(builder: Any, first: Any, second: Any, places: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, len(places))([*map(_INT, places)]))


def _repeat(builder: Any, value: Any, count: int = LANES) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, 1)(None), value, _INT(0))
    return _pick(builder, one, one, [0] * count)


def _define(function: Callable[..., Any], emit: Callable[..., Any], result: types.Type = _lanes) -> None:
    """For one or two arguments. A number beside lanes stands for itself in each lane."""

    @type_callable(function)
    def typer(context: Any) -> Callable[..., Any]:
        return lambda first, second=None: result if _lanes in (first, second) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        spread = [
            value if kind == _lanes else _repeat(builder, context.cast(builder, value, kind, types.float32))
            for value, kind in zip(values, signature.args, strict=True)
        ]
        return emit(builder, *spread)

    for kinds in ([_Lanes], [_Lanes, _Lanes], [_Lanes, types.Number], [types.Number, _Lanes]):
        lower_builtin(function, *kinds)(lower)


def _operation(result: types.Type = _lanes) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compiled code calls the function without its first argument."""

    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        _define(emit, emit, result)
        return emit

    return define


_FUSED = ["contract"]  # a product and a sum may become one instruction
_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSED))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSED))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSED))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define(abs, lambda builder, a: _call(builder, f"llvm.fabs.v{LANES}f32", _FLOATS, a))
_define(round, lambda builder, a: _call(builder, f"llvm.rint.v{LANES}f32", _FLOATS, a))


@_operation()
def larger(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


@_operation()
def smaller(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", first, second), first, second)


@_operation()
def power_of_two(builder: Any, whole: Any) -> Any:
    """Of whole numbers from -126 to 127."""
    exponent = builder.add(builder.fptosi(whole, _INTS), _INTS(127))
    return builder.bitcast(builder.shl(exponent, _INTS(23)), _FLOATS)


def _fold(builder: Any, values: Any, join: Callable[..., Any]) -> Any:
    while half := values.type.count // 2:
        values = join(builder, *(_pick(builder, values, values, range(at, at + half)) for at in (0, half)))
    return builder.extract_element(values, _INT(0))


@_operation(types.float32)
def total(builder: Any, values: Any) -> Any:
    return _fold(builder, values, ir.IRBuilder.fadd)


@_operation(types.float32)
def largest(builder: Any, values: Any) -> Any:
    return _fold(builder, values, larger)


@_operation(types.float32)
def smallest(builder: Any, values: Any) -> Any:
    return _fold(builder, values, smaller)


def _address(context: Any, builder: Any, kind: Any, array: Any, row: Any, column: Any) -> Any:
    """No bounds are checked."""
    return cgutils.get_item_pointer(
        context, builder, kind, context.make_array(kind)(context, builder, array), [row, column]
    )


def _read(builder: Any, address: Any, kind: ir.Type) -> Any:
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=1)


def _write(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=1)


@intrinsic
def load(typing: Any, array: Any, row: Any, column: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _read(builder, _address(context, builder, array, *values), _FLOATS)

    return _lanes(array, types.intp, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, row: Any, column: Any, lanes: Any) -> Any:
    """An array of uint16 gets them rounded to bfloat16, and one of uint8 gets their whole parts."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        *place, value = values
        narrow = ir.VectorType(ir.IntType(array.dtype.bitwidth), LANES)
        if array.dtype == types.uint16:
            value = builder.trunc(
                builder.lshr(builder.add(builder.bitcast(value, _INTS), _INTS(0x8000)), _INTS(16)), narrow
            )
        elif array.dtype == types.uint8:
            value = builder.trunc(builder.fptosi(value, _INTS), narrow)
        _write(builder, _address(context, builder, array, *place), value)

    return types.none(array, types.intp, types.intp, lanes), emit


def _add_fp32(builder: Any, sums: Any, left: Any, right: Any) -> Any:
    return _call(
        builder,
        f"llvm.fmuladd.v{_REGISTER}f32",
        sums.type,
        *(builder.bitcast(each, sums.type) for each in (left, right)),
        sums,
    )


def _add_bf16(builder: Any, sums: Any, left: Any, right: Any) -> Any:
    if has_feature("avx512bf16"):
        return _call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", sums.type, sums, left, right)
    sums = _add_fp32(builder, sums, *(builder.and_(each, each.type(-1 << 16)) for each in (left, right)))
    return _add_fp32(builder, sums, *(builder.shl(each, each.type(16)) for each in (left, right)))


def _add_int8(builder: Any, sums: Any, left: Any, right: Any) -> Any:
    if has_vnni():
        return _call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * _REGISTER}", sums.type, sums, left, right)
    for shift in (0, 8, 16, 24):
        unsigned, signed = (builder.shl(each, each.type(shift)) for each in (left, right))
        sums = builder.add(
            sums, builder.mul(builder.lshr(unsigned, sums.type(24)), builder.ashr(signed, sums.type(24)))
        )
    return sums


@intrinsic
def multiply_tile(typing: Any, left: Any, right: Any, product: Any) -> Any:
    """product[:TILE_ROWS, :LANES] = left[:TILE_ROWS, : len(right)] @ right[:, :LANES], and all of those must exist.

    An item of uint32 holds two bfloat16s. One of int32 holds four bytes, unsigned on the left and signed on the right.
    Each sum is taken in one order, so a row's result does not depend on the other rows.
    """
    add = {types.float32: _add_fp32, types.uint32: _add_bf16, types.int32: _add_int8}[right.dtype]
    floats, ints = ir.VectorType(ir.FloatType(), _REGISTER), ir.VectorType(_INT, _REGISTER)
    kind, columns = ints if add is _add_int8 else floats, range(0, LANES, _REGISTER)

    def emit(context: Any, builder: Any, signature: Any, arrays: Any) -> None:
        def at(which: int, row: Any, column: Any) -> Any:
            place = (cgutils.intp_t(each) if isinstance(each, int) else each for each in (row, column))
            return _address(context, builder, signature.args[which], arrays[which], *place)

        sums = [[cgutils.alloca_once_value(builder, kind(None)) for _ in columns] for _ in range(TILE_ROWS)]
        depth = builder.extract_value(context.make_array(right)(context, builder, arrays[1]).shape, 0)
        with cgutils.for_range(builder, depth) as loop:
            rights = [_read(builder, at(1, loop.index, column), ints) for column in columns]
            for row, own in enumerate(sums):
                repeated = _repeat(builder, _read(builder, at(0, row, loop.index), _INT), _REGISTER)
                for slot, values in zip(own, rights, strict=True):
                    builder.store(add(builder, builder.load(slot), repeated, values), slot)
        for row, own in enumerate(sums):
            for column, value in zip(columns, map(builder.load, own), strict=True):
                _write(builder, at(2, row, column), builder.sitofp(value, floats) if kind is ints else value)

    return types.none(left, right, product), emit
