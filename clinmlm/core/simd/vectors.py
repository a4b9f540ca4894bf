"""A numba type for a vector, with the usual operators, and the means to define further instructions."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from clinmlm.core.simd.features import has_feature

LANES = 16 if has_feature("avx512f") else 8  # of one register. LLVM splits it on a core whose registers are narrower
FLOAT, I32, I64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
FLOATS, WORDS = ir.VectorType(FLOAT, LANES), ir.VectorType(I32, LANES)


class Vector(types.Type):
    """One of more than LANES lanes takes several registers."""

    def __init__(self, lanes: int) -> None:
        super().__init__(f"Vector{lanes}")
        self.lanes = lanes


register_model(Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, ir.VectorType(FLOAT, kind.lanes)))


def instruction(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Makes a function that writes LLVM code callable in a kernel, without its first argument, the code's builder.

    A parameter is a numba type, a function that converts the argument, or `Vector`. That stands for the type of the
    vectors that are given, or else for one register, and a number that is given for it fills all its lanes.
    """

    def define(write: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            values = cgutils.unpack_tuple(builder, packed[0])
            value = write(builder, *_converted(context, builder, values, signature.args[0], parameters))
            return context.get_dummy_value() if result is types.void else value

        def typed(_typing: Any, *given: Any) -> Any:
            returned = _vector_among(given) if result is Vector else result
            return returned(types.StarArgTuple.from_types(given)), generate

        return intrinsic(typed)

    return define


def _vector_among(kinds: Sequence[Any]) -> Vector:
    return next((kind for kind in kinds if isinstance(kind, Vector)), Vector(LANES))


def _converted(context: Any, builder: Any, values: Any, kinds: Any, parameters: Any) -> list[Any]:
    def convert(value: Any, kind: Any, wanted: Any) -> Any:
        if isinstance(wanted, types.Type):
            return context.cast(builder, value, kind, wanted)
        if wanted is not Vector:
            return wanted(context, builder, value, kind)
        if isinstance(kind, Vector):
            return value
        return spread(builder, context.cast(builder, value, kind, types.float32), _vector_among(kinds).lanes)

    return [convert(*each) for each in zip(values, kinds, parameters, strict=True)]


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Of one of LLVM's own functions."""
    signature = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def shuffled(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    """The given lanes, counted through both vectors."""
    return builder.shuffle_vector(first, second, ir.VectorType(I32, len(lanes))(list(lanes)))


def spread(builder: Any, number: Any, lanes: int = LANES) -> Any:
    one = builder.insert_element(ir.VectorType(number.type, lanes)(None), number, I32(0))
    return shuffled(builder, one, one, [0] * lanes)


def read(builder: Any, address: Any, kind: Any) -> Any:
    """From any address, aligned or not."""
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=1)


def write(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=1)


def fetch(builder: Any, address: Any) -> None:
    """Into the second cache, ahead of need. An address outside the program's memory does no harm."""
    call(builder, "llvm.prefetch.p0", ir.VoidType(), builder.bitcast(address, cgutils.voidptr_t), *map(I32, (0, 2, 1)))


def _define_operator(function: Callable[..., Any], name: str) -> None:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = _converted(context, builder, values, signature.args, [Vector, Vector])
        return getattr(builder, name)(*given, flags=["contract"])  # a product and a sum may become one instruction

    def typed(first: Any, second: Any) -> Vector | None:
        return next((kind for kind in (first, second) if isinstance(kind, Vector)), None)

    type_callable(function)(lambda _: typed)
    for kinds in [(Vector, Vector), (Vector, types.Number), (types.Number, Vector)]:
        lower_builtin(function, *kinds)(generate)


for _name, _code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _code)
    _define_operator(getattr(operator, f"i{_name}"), _code)


@instruction(Vector, Vector)
def filled(_builder: Any, values: Any) -> Any:
    return values


@instruction(Vector, Vector)
def magnitude(builder: Any, values: Any) -> Any:
    return call(builder, f"llvm.fabs.v{values.type.count}f32", values.type, values)


@instruction(Vector, Vector, Vector, Vector, Vector)
def where_less(builder: Any, first: Any, second: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", first, second), then, otherwise)


@instruction(Vector, Vector)
def as_exponents(builder: Any, values: Any) -> Any:
    """The floats whose exponent fields are the lowest bits of these."""
    words = ir.VectorType(I32, values.type.count)
    return builder.bitcast(builder.shl(builder.bitcast(values, words), words(23)), values.type)


def _larger(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


def _smaller(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", first, second), first, second)


def _fold(join: Callable[..., Any]) -> Any:
    """An instruction that joins all of a vector's lanes into one number."""

    @instruction(types.float32, Vector)
    def folded(builder: Any, values: Any) -> Any:
        while half := values.type.count // 2:
            values = join(builder, *(shuffled(builder, values, values, range(at, at + half)) for at in (0, half)))
        return builder.extract_element(values, I32(0))

    return folded


# Where either is not a number, these give the second.
larger, smaller = map(instruction(Vector, Vector, Vector), (_larger, _smaller))
total, largest, smallest = map(_fold, (ir.IRBuilder.fadd, _larger, _smaller))
