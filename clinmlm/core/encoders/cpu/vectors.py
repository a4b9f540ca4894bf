"""A numba type for one vector register of fp32 values, and the instructions that the kernels need, as LLVM code.

Left to vectorize plain loops, the compiler cannot use bf16 products, and does the end of each short row one by one.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
HAS_AVX2, HAS_AVX512 = "+avx2" in FEATURES and "+fma" in FEATURES, "+avx512bw" in FEATURES
HAS_BF16 = HAS_AVX512 and "+avx512bf16" in FEATURES
LANES = 16 if HAS_AVX512 else 8
# A tile of sums takes three quarters of the registers, and its factors take the rest.
TILE_ROWS, TILE_COLUMNS = 6, LANES * (4 if HAS_AVX512 else 2)


class Matrix(NamedTuple):
    """A tensor as a kernel sees it. The steps are in bytes, and a `size` of 2 means bf16."""

    address: int
    rows: int
    columns: int
    row_step: int
    column_step: int
    size: int


class _Vector(types.Type):
    pass


class _Bf16(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"


VECTOR, MATRIX = _Vector("Vector"), types.NamedUniTuple(types.int64, len(Matrix._fields), Matrix)
_FLOAT, _I8, _I16, _I32, _I64, _BF16 = ir.FloatType(), *map(ir.IntType, (8, 16, 32, 64)), _Bf16()
_FLOATS, _WORDS, _HALVES = (ir.VectorType(each, LANES) for each in (_FLOAT, _I32, _I16))
_PAIRS = ir.VectorType(_BF16, 2 * LANES)
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _instruction(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Makes a function that writes LLVM code callable in a kernel. A number given for a VECTOR fills all its lanes."""

    def define(write: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            given = zip(cgutils.unpack_tuple(builder, packed[0]), signature.args[0], parameters, strict=True)
            value = write(builder, *(_converted(context, builder, *each) for each in given))
            return context.get_dummy_value() if result is types.void else value

        return intrinsic(lambda _typing, *given: (result(types.StarArgTuple.from_types(given)), generate))

    return define


def _converted(context: Any, builder: Any, value: Any, kind: Any, wanted: Any) -> Any:
    if wanted is MATRIX:
        return Matrix(*cgutils.unpack_tuple(builder, value))
    if wanted is VECTOR and kind != VECTOR:
        return _spread(builder, context.cast(builder, value, kind, types.float32))
    return context.cast(builder, value, kind, wanted)


def _shuffled(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(lanes))(list(lanes)))


def _spread(builder: Any, number: Any) -> Any:
    one = builder.insert_element(ir.VectorType(number.type, LANES)(None), number, _I32(0))
    return _shuffled(builder, one, one, [0] * LANES)


def _zipped(builder: Any, first: Any, second: Any) -> Any:
    return _shuffled(builder, first, second, [lane // 2 + lane % 2 * LANES for lane in range(2 * LANES)])


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _pointer(builder: Any, matrix: Matrix, row: Any, column: Any, kind: Any) -> Any:
    offset = builder.add(builder.mul(row, matrix.row_step), builder.mul(column, matrix.column_step))
    return builder.bitcast(builder.gep(builder.inttoptr(matrix.address, _I8.as_pointer()), [offset]), kind.as_pointer())


def _inside(builder: Any, matrix: Matrix, column: Any) -> Any:
    left = builder.trunc(builder.sub(matrix.columns, column), _I32)
    return builder.icmp_signed("<", _WORDS(list(range(LANES))), _spread(builder, left))


def _by_size(builder: Any, matrix: Matrix, write: Callable[[bool], None]) -> None:
    """Calls `write(is_bf16)` in each arm of a branch."""
    if not HAS_BF16:
        return write(False)
    with builder.if_else(builder.icmp_signed("==", matrix.size, _I64(2))) as arms:
        for arm, is_bf16 in zip(arms, (True, False), strict=True):
            with arm:
                write(is_bf16)


def _is_whole(builder: Any, matrix: Matrix, column: Any) -> Any:
    """The arms of a branch, for a whole vector and for a row's end. Masks are too slow to use for both."""
    return builder.if_else(builder.icmp_signed("<=", builder.add(column, _I64(LANES)), matrix.columns), likely=True)


def _load(builder: Any, matrix: Matrix, row: Any, column: Any, fill: Any) -> Any:
    result = cgutils.alloca_once(builder, _FLOATS)

    def widened(bits: Any) -> Any:
        bits = bits if bits.type == _WORDS else builder.shl(builder.zext(bits, _WORDS), _WORDS([16] * LANES))
        return builder.bitcast(bits, _FLOATS)

    def write(is_bf16: bool) -> None:
        kind = _HALVES if is_bf16 else _WORDS
        place, name = _pointer(builder, matrix, row, column, kind), f"llvm.masked.load.v{LANES}{kind.element}.p0"
        with _is_whole(builder, matrix, column) as (whole, end):
            with whole:
                builder.store(widened(builder.load(place, align=1)), result)
            with end:
                inside = _inside(builder, matrix, column)
                bits = _call(builder, name, kind, place, _I32(1), inside, kind(None))
                builder.store(builder.select(inside, widened(bits), fill), result)

    _by_size(builder, matrix, write)
    return builder.load(result)


# Both read LANES values of a row. Past its end, the first gives zeros and the second its last argument.
load = _instruction(VECTOR, MATRIX, types.int64, types.int64)(partial(_load, fill=_FLOATS(None)))
load_or = _instruction(VECTOR, MATRIX, types.int64, types.int64, VECTOR)(_load)


@_instruction(types.void, MATRIX, types.int64, types.int64, VECTOR)
def store(builder: Any, matrix: Matrix, row: Any, column: Any, values: Any) -> None:
    """Writes nothing past the row's end."""

    def write(is_bf16: bool) -> None:
        kind = _HALVES if is_bf16 else _WORDS
        bits = builder.bitcast(builder.fptrunc(values, ir.VectorType(_BF16, LANES)) if is_bf16 else values, kind)
        place, name = _pointer(builder, matrix, row, column, kind), f"llvm.masked.store.v{LANES}{kind.element}.p0"
        with _is_whole(builder, matrix, column) as (whole, end):
            with whole:
                builder.store(bits, place, align=1)
            with end:
                _call(builder, name, ir.VoidType(), bits, place, _I32(1), _inside(builder, matrix, column))

    _by_size(builder, matrix, write)


def _prefetch(builder: Any, matrix: Matrix, row: Any, column: Any) -> None:
    """Into the second cache. An address outside the matrix does no harm."""
    place = _pointer(builder, matrix, row, column, _I8)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), place, *map(_I32, (0, 2, 1)))


prefetch = _instruction(types.void, MATRIX, types.int64, types.int64)(_prefetch)


@_instruction(types.int32, MATRIX, types.int64)
def integer(builder: Any, matrix: Matrix, index: Any) -> Any:
    return builder.load(_pointer(builder, matrix, _I64(0), index, _I32))


@_instruction(types.float32, MATRIX, types.int64)
def number(builder: Any, matrix: Matrix, index: Any) -> Any:
    return builder.load(_pointer(builder, matrix, _I64(0), index, _FLOAT))


@_instruction(VECTOR, VECTOR)
def filled(_builder: Any, values: Any) -> Any:
    return values


@_instruction(VECTOR, VECTOR, VECTOR, VECTOR, VECTOR)
def where_less(builder: Any, first: Any, second: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", first, second), then, otherwise)


def _folded(builder: Any, values: Any, join: Callable[[Any, Any], Any]) -> Any:
    for shift in reversed(range(LANES.bit_length() - 1)):
        values = join(values, _shuffled(builder, values, values, [lane ^ 1 << shift for lane in range(LANES)]))
    return builder.extract_element(values, _I32(0))


@_instruction(types.float32, VECTOR)
def total(builder: Any, values: Any) -> Any:
    return _folded(builder, values, builder.fadd)


@_instruction(types.float32, VECTOR)
def largest(builder: Any, values: Any) -> Any:
    return _folded(builder, values, lambda a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))


@_instruction(VECTOR, VECTOR)
def as_exponents(builder: Any, values: Any) -> Any:
    """The floats whose exponent fields are the lowest bits of these."""
    return builder.bitcast(builder.shl(builder.bitcast(values, _WORDS), _WORDS([23] * LANES)), _FLOATS)


@_instruction(VECTOR, VECTOR, types.int32, VECTOR, types.int32)
def kept(builder: Any, values: Any, row_bits: Any, column_bits: Any, least: Any) -> Any:
    """Zero where a dropout `Mask` with these bits drops."""
    odd = builder.or_(builder.bitcast(column_bits, _WORDS), _WORDS([1] * LANES))
    is_kept = builder.icmp_signed(">=", builder.mul(_spread(builder, row_bits), odd), _spread(builder, least))
    return builder.select(is_kept, values, _FLOATS(None))


def _as_pairs(builder: Any, values: Any) -> Any:
    return builder.bitcast(builder.fptrunc(values, _PAIRS), _FLOATS) if HAS_BF16 else _FLOATS(None)


@_instruction(VECTOR, VECTOR, VECTOR)
def paired_along(builder: Any, first: Any, second: Any) -> Any:
    """Both in bf16, one after the other, and so two to a lane."""
    return _as_pairs(builder, _shuffled(builder, first, second, range(2 * LANES)))


@_instruction(VECTOR, VECTOR, VECTOR)
def paired_across(builder: Any, first: Any, second: Any) -> Any:
    """Each lane holds that lane of both, in bf16."""
    return _as_pairs(builder, _zipped(builder, first, second))


@_instruction(types.void, MATRIX, MATRIX)
def transpose_square(builder: Any, source: Matrix, target: Matrix) -> None:
    """Of LANES by LANES values of 32 bits."""
    rows = [builder.load(_pointer(builder, source, _I64(row), _I64(0), _FLOATS), align=4) for row in range(LANES)]
    for _ in range(LANES.bit_length() - 1):
        zipped = [_zipped(builder, first, second) for first, second in zip(rows, rows[LANES // 2 :], strict=False)]
        rows = [_shuffled(builder, each, each, range(start, start + LANES)) for each in zipped for start in (0, LANES)]
    for row, values in enumerate(rows):
        builder.store(values, _pointer(builder, target, _I64(row), _I64(0), _FLOATS), align=4)


@_instruction(types.void, MATRIX, MATRIX, MATRIX, MATRIX, types.boolean)
def multiply_tile(builder: Any, sums: Matrix, left: Matrix, right: Matrix, coming: Matrix, is_paired: Any) -> None:
    """sums = left @ right, for at most TILE_ROWS rows and just TILE_COLUMNS columns, with all sums in registers.

    If `is_paired`, each 32 bits of the factors hold two bf16 values that are neighbours in the sum.
    Meanwhile eight rows of `coming`, as long as those of `left`, are fetched into the cache.
    """
    columns, last = range(0, TILE_COLUMNS, LANES), builder.sub(left.rows, _I64(1))
    rows = [builder.select(builder.icmp_signed("<", last, _I64(row)), last, _I64(row)) for row in range(TILE_ROWS)]
    cells = [[cgutils.alloca_once_value(builder, _FLOATS(None)) for _ in columns] for _ in rows]

    def write(is_bf16: bool) -> None:
        with cgutils.for_range(builder, left.columns) as loop:
            _prefetch(builder, coming, builder.and_(loop.index, _I64(7)), builder.and_(loop.index, _I64(-8)))
            line = [builder.load(_pointer(builder, right, loop.index, _I64(at), _FLOATS), align=4) for at in columns]
            for row, own in zip(rows, cells, strict=True):
                factor = _spread(builder, builder.load(_pointer(builder, left, row, loop.index, _FLOAT), align=2))
                for values, cell in zip(line, own, strict=True):
                    if is_bf16:
                        pairs = builder.bitcast(factor, _PAIRS), builder.bitcast(values, _PAIRS)
                        new = _call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", _FLOATS, builder.load(cell), *pairs)
                    else:
                        new = _call(builder, f"llvm.fmuladd.v{LANES}f32", _FLOATS, factor, values, builder.load(cell))
                    builder.store(new, cell)

    _by_size(builder, left._replace(size=builder.select(is_paired, _I64(2), _I64(4))), write)
    for row, own in enumerate(cells):
        for column, cell in zip(columns, own, strict=True):
            builder.store(builder.load(cell), _pointer(builder, sums, _I64(row), _I64(column), _FLOATS), align=4)


def _define_operator(function: Callable[..., Any], name: str) -> None:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = (_converted(context, builder, *each, VECTOR) for each in zip(values, signature.args, strict=True))
        return getattr(builder, name)(*given, flags=["contract"])

    type_callable(function)(lambda _: lambda first, second: VECTOR if VECTOR in (first, second) else None)
    for kinds in [(_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)]:
        lower_builtin(function, *kinds)(generate)


for _name, _code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _code)
    _define_operator(getattr(operator, f"i{_name}"), _code)
