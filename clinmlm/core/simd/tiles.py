"""The innermost loop of a matrix product, in fp32, bf16 or int8, on any CPU."""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils

from clinmlm.core.simd.features import has_bf16, has_vnni
from clinmlm.core.simd.vectors import FLOATS, I32, I64, LANES, WORDS, call, read, spread, write

# A tile's sums take three quarters of the registers, and its factors take the rest.
TILE_ROWS, TILE_COLUMNS = 6, 64 if LANES == 16 else 16

Address = Callable[[Any, Any], Any]  # writes the code that finds a word by its row and column


class Precision(NamedTuple):
    sums: ir.Type
    add_products: Callable[..., Any]  # to the sums, lane by lane, from two vectors of words


def _add_fp32(builder: Any, sums: Any, left: Any, right: Any) -> Any:
    factors = (builder.bitcast(each, FLOATS) for each in (left, right))
    return call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, *factors, sums)


def _add_bf16(builder: Any, sums: Any, left: Any, right: Any) -> Any:
    if has_bf16():
        return call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", FLOATS, sums, left, right)
    sums = _add_fp32(builder, sums, *(builder.and_(each, WORDS(-1 << 16)) for each in (left, right)))
    return _add_fp32(builder, sums, *(builder.shl(each, WORDS(16)) for each in (left, right)))


def _add_int8(builder: Any, sums: Any, left: Any, right: Any) -> Any:
    """The bytes are unsigned on the left, and signed on the right."""
    if has_vnni():
        return call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * LANES}", WORDS, sums, left, right)
    for shift in (0, 8, 16, 24):
        unsigned, signed = (builder.shl(each, WORDS(shift)) for each in (left, right))
        sums = builder.add(sums, builder.mul(builder.lshr(unsigned, WORDS(24)), builder.ashr(signed, WORDS(24))))
    return sums


FP32, BF16, INT8 = Precision(FLOATS, _add_fp32), Precision(FLOATS, _add_bf16), Precision(WORDS, _add_int8)


def write_tile(
    builder: Any,
    precision: Precision,
    depth: Any,
    sums: Address,
    left: Address,
    right: Address,
    meanwhile: Callable[[Any], None] = lambda _: None,
) -> None:
    """Writes the code of sums = left @ right, over `depth` words, with the code of `meanwhile(word)` at each.

    The sums end in fp32. Each is taken in one order, so a row's result does not depend on the other rows.
    """
    rows, columns = [*map(I64, range(TILE_ROWS))], [*map(I64, range(0, TILE_COLUMNS, LANES))]
    cells = [[cgutils.alloca_once_value(builder, precision.sums(None)) for _ in columns] for _ in rows]
    with cgutils.for_range(builder, depth) as loop:
        meanwhile(loop.index)
        line = [read(builder, right(loop.index, column), WORDS) for column in columns]
        for row, own in zip(rows, cells, strict=True):
            factor = spread(builder, read(builder, left(row, loop.index), I32))
            for cell, words in zip(own, line, strict=True):
                builder.store(precision.add_products(builder, builder.load(cell), factor, words), cell)
        body = builder.block
    body.terminator.set_metadata("llvm.loop", _never_unrolled(builder.module))
    for row, own in zip(rows, cells, strict=True):
        for column, values in zip(columns, map(builder.load, own), strict=True):
            write(builder, sums(row, column), builder.sitofp(values, FLOATS) if precision is INT8 else values)


def _never_unrolled(module: ir.Module) -> Any:
    """A mark for a loop. Two turns of a tile's loop at once would need more registers than there are."""
    mark = ir.MDValue(module, [], str(len(module.metadata)))
    mark.operands = mark, module.add_metadata(["llvm.loop.unroll.disable"])  # LLVM wants it to begin with itself
    return mark
