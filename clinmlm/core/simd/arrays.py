"""Reads and writes numpy arrays of two dimensions, in vectors as wide as a tile. No bounds are checked."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from clinmlm.core.simd.tiles import BF16, FP32, INT8, TILE_COLUMNS, TILE_ROWS, write_tile
from clinmlm.core.simd.vectors import FLOAT, I32, I64, Vector, fetch, instruction, read, write

_WORDS = ir.VectorType(I32, TILE_COLUMNS)


class _Array:
    """As the code that writes an instruction sees it."""

    def __init__(self, context: Any, builder: Any, value: Any, kind: Any) -> None:
        self._context, self._builder, self._kind = context, builder, kind
        self._fields = context.make_array(kind)(context, builder, value)
        self.dtype, self.rows = kind.dtype, builder.extract_value(self._fields.shape, 0)

    def address(self, row: Any, column: Any) -> Any:
        return cgutils.get_item_pointer(self._context, self._builder, self._kind, self._fields, [row, column])


@instruction(Vector(TILE_COLUMNS), _Array, types.int64, types.int64)
def load(builder: Any, array: _Array, row: Any, column: Any) -> Any:
    return read(builder, array.address(row, column), ir.VectorType(FLOAT, TILE_COLUMNS))


@instruction(types.void, _Array, types.int64, types.int64, Vector)
def store(builder: Any, array: _Array, row: Any, column: Any, values: Any) -> None:
    """An array of uint16 gets them rounded to bf16, and one of uint8 gets their whole parts."""
    narrow = ir.VectorType(ir.IntType(array.dtype.bitwidth), TILE_COLUMNS)
    if array.dtype == types.uint16:
        rounded = builder.add(builder.bitcast(values, _WORDS), _WORDS(0x8000))
        values = builder.trunc(builder.lshr(rounded, _WORDS(16)), narrow)
    elif array.dtype == types.uint8:
        values = builder.trunc(builder.fptosi(values, _WORDS), narrow)
    write(builder, array.address(row, column), values)


@instruction(types.void, _Array, _Array, _Array)
def multiply_tile(builder: Any, sums: _Array, left: _Array, right: _Array) -> None:
    """sums[:TILE_ROWS, :TILE_COLUMNS] = left[:TILE_ROWS, : len(right)] @ right[:, :TILE_COLUMNS], which must all exist.

    An item of uint32 holds two bf16 values, and one of int32 four bytes.
    """
    precision = {types.float32: FP32, types.uint32: BF16, types.int32: INT8}[right.dtype]
    for row in range(TILE_ROWS):
        for column in range(0, TILE_COLUMNS, 16):  # a cache line each, which arrives while the sums are taken
            fetch(builder, sums.address(I64(row), I64(column)))
    write_tile(builder, precision, right.rows, sums.address, left.address, right.address)
