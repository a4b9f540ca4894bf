"""Reads and writes matrices of fp32 or bf16 where they lie, a register at a time, and never past a row's end."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from clinmlm.core.kernels import inlined
from clinmlm.core.simd.features import has_bf16
from clinmlm.core.simd.tiles import BF16, FP32, write_tile
from clinmlm.core.simd.vectors import (
    FLOAT,
    FLOATS,
    I32,
    I64,
    LANES,
    WORDS,
    Vector,
    call,
    fetch,
    instruction,
    read,
    shuffled,
    spread,
    write,
)


class Matrix(NamedTuple):
    """A tensor as a kernel sees it. The steps are in bytes, and a `size` of 2 means bf16, if the CPU has that."""

    address: int
    rows: int
    columns: int
    row_step: int
    column_step: int
    size: int


class _Bf16(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"


_BF16, _HALVES = _Bf16(), ir.VectorType(ir.IntType(16), LANES)


@inlined
def dense(address: int, rows: int, columns: int) -> Matrix:
    return Matrix(address, rows, columns, 4 * columns, 4, 4)


@inlined
def window(whole: Matrix, row: int, rows: int, column: int, columns: int) -> Matrix:
    """It ends where `whole` does, if that is sooner."""
    address = whole.address + row * whole.row_step + column * whole.column_step
    rows, columns = min(rows, whole.rows - row), min(columns, whole.columns - column)
    return Matrix(address, rows, columns, whole.row_step, whole.column_step, whole.size)


@inlined
def transposed(matrix: Matrix) -> Matrix:
    return Matrix(matrix.address, matrix.columns, matrix.rows, matrix.column_step, matrix.row_step, matrix.size)


def _matrix(_context: Any, builder: Any, value: Any, _kind: Any) -> Matrix:
    """As the code that writes an instruction sees it, with a value of LLVM's in each field."""
    return Matrix(*cgutils.unpack_tuple(builder, value))


def _address(builder: Any, matrix: Matrix, row: Any, column: Any) -> Any:
    offset = builder.add(builder.mul(row, matrix.row_step), builder.mul(column, matrix.column_step))
    return builder.gep(builder.inttoptr(matrix.address, cgutils.voidptr_t), [offset])


def _inside(builder: Any, matrix: Matrix, column: Any) -> Any:
    left = builder.trunc(builder.sub(matrix.columns, column), I32)
    return builder.icmp_signed("<", WORDS(list(range(LANES))), spread(builder, left))


def _in_two_arms(builder: Any, is_bf16: Any, write_arm: Callable[[bool], None]) -> None:
    """Writes a branch, with one arm for bf16 and one for fp32."""
    if not has_bf16():
        return write_arm(False)
    with builder.if_else(is_bf16) as arms:
        for arm, is_for_bf16 in zip(arms, (True, False), strict=True):
            with arm:
                write_arm(is_for_bf16)


def _is_bf16(builder: Any, matrix: Matrix) -> Any:
    return builder.icmp_signed("==", matrix.size, I64(2))


def _is_whole(builder: Any, matrix: Matrix, column: Any) -> Any:
    """The arms of a branch, for a whole vector and for a row's end. Masks are too slow to use for both."""
    return builder.if_else(builder.icmp_signed("<=", builder.add(column, I64(LANES)), matrix.columns), likely=True)


def _load(builder: Any, matrix: Matrix, row: Any, column: Any, fill: Any) -> Any:
    result, place = cgutils.alloca_once(builder, FLOATS), _address(builder, matrix, row, column)

    def widened(bits: Any) -> Any:
        words = bits if bits.type == WORDS else builder.shl(builder.zext(bits, WORDS), WORDS(16))
        return builder.bitcast(words, FLOATS)

    def write_arm(is_bf16: bool) -> None:
        kind = _HALVES if is_bf16 else WORDS
        with _is_whole(builder, matrix, column) as (whole, at_end):
            with whole:
                builder.store(widened(read(builder, place, kind)), result)
            with at_end:
                inside = _inside(builder, matrix, column)
                name = f"llvm.masked.load.v{LANES}{kind.element}.p0"
                bits = call(builder, name, kind, place, I32(1), inside, kind(None))
                builder.store(builder.select(inside, widened(bits), fill), result)

    _in_two_arms(builder, _is_bf16(builder, matrix), write_arm)
    return builder.load(result)


# Both read LANES values of a row. Past its end, the first gives zeros and the second its last argument.
load = instruction(Vector, _matrix, types.int64, types.int64)(partial(_load, fill=FLOATS(None)))
load_or = instruction(Vector, _matrix, types.int64, types.int64, Vector)(_load)


@instruction(types.void, _matrix, types.int64, types.int64, Vector)
def store(builder: Any, matrix: Matrix, row: Any, column: Any, values: Any) -> None:
    place = _address(builder, matrix, row, column)

    def write_arm(is_bf16: bool) -> None:
        kind = _HALVES if is_bf16 else WORDS
        bits = builder.bitcast(builder.fptrunc(values, ir.VectorType(_BF16, LANES)) if is_bf16 else values, kind)
        with _is_whole(builder, matrix, column) as (whole, at_end):
            with whole:
                write(builder, place, bits)
            with at_end:
                name = f"llvm.masked.store.v{LANES}{kind.element}.p0"
                call(builder, name, ir.VoidType(), bits, place, I32(1), _inside(builder, matrix, column))

    _in_two_arms(builder, _is_bf16(builder, matrix), write_arm)


def _prefetch(builder: Any, matrix: Matrix, row: Any, column: Any) -> None:
    fetch(builder, _address(builder, matrix, row, column))


prefetch = instruction(types.void, _matrix, types.int64, types.int64)(_prefetch)


@instruction(types.int32, _matrix, types.int64)
def integer(builder: Any, matrix: Matrix, index: Any) -> Any:
    return read(builder, _address(builder, matrix, I64(0), index), I32)


@instruction(types.float32, _matrix, types.int64)
def number(builder: Any, matrix: Matrix, index: Any) -> Any:
    return read(builder, _address(builder, matrix, I64(0), index), FLOAT)


def _zipped(builder: Any, first: Any, second: Any) -> Any:
    return shuffled(builder, first, second, [lane // 2 + lane % 2 * LANES for lane in range(2 * LANES)])


def _as_pairs(builder: Any, values: Any) -> Any:
    if not has_bf16():  # then this code is never reached
        return FLOATS(None)
    return builder.bitcast(builder.fptrunc(values, ir.VectorType(_BF16, 2 * LANES)), FLOATS)


@instruction(Vector, Vector, Vector)
def paired_along(builder: Any, first: Any, second: Any) -> Any:
    """Both in bf16, one after the other, and so two to a lane."""
    return _as_pairs(builder, shuffled(builder, first, second, range(2 * LANES)))


@instruction(Vector, Vector, Vector)
def paired_across(builder: Any, first: Any, second: Any) -> Any:
    """Each lane holds that lane of both, in bf16."""
    return _as_pairs(builder, _zipped(builder, first, second))


@instruction(types.void, _matrix, _matrix)
def transpose_square(builder: Any, source: Matrix, target: Matrix) -> None:
    """Of LANES by LANES words, which must all exist."""
    rows = [read(builder, _address(builder, source, I64(row), I64(0)), FLOATS) for row in range(LANES)]
    for _ in range(LANES.bit_length() - 1):
        zipped = [_zipped(builder, first, second) for first, second in zip(rows, rows[LANES // 2 :], strict=False)]
        rows = [shuffled(builder, each, each, range(start, start + LANES)) for each in zipped for start in (0, LANES)]
    for row, values in enumerate(rows):
        write(builder, _address(builder, target, I64(row), I64(0)), values)


@instruction(types.void, _matrix, _matrix, _matrix, _matrix, types.boolean)
def multiply_tile(builder: Any, sums: Matrix, left: Matrix, right: Matrix, coming: Matrix, is_paired: Any) -> None:
    """sums = left @ right, for at most TILE_ROWS rows and just TILE_COLUMNS columns. `sums` must hold a whole tile.

    If `is_paired`, each word of the factors holds two bf16 values that are neighbours in the sum.
    Meanwhile eight rows of `coming`, as long as those of `left`, are fetched into the cache.
    """
    last = builder.sub(left.rows, I64(1))

    def in_left(row: Any, word: Any) -> Any:
        """The last row stands in for those that are missing."""
        return _address(builder, left, builder.select(builder.icmp_signed("<", last, row), last, row), word)

    def fetch_coming(word: Any) -> None:
        _prefetch(builder, coming, builder.and_(word, I64(7)), builder.and_(word, I64(-8)))

    def write_arm(is_bf16: bool) -> None:
        in_sums, in_right = (partial(_address, builder, each) for each in (sums, right))
        write_tile(builder, BF16 if is_bf16 else FP32, left.columns, in_sums, in_left, in_right, fetch_coming)

    _in_two_arms(builder, is_paired, write_arm)
