"""The rows of a Parquet file."""

import io
from collections.abc import Callable, Collection, Generator, Sequence
from typing import TYPE_CHECKING, Any

from clinmlm.core.errors import ClinmlmError
from clinmlm.notes.formats.record import Record
from clinmlm.notes.tables.columns import column_name

if TYPE_CHECKING:
    from pyarrow import RecordBatch

Choose = Callable[[Sequence[str]], Collection[str | None]]  # of a file's columns, those that are needed
_ROWS_AT_ONCE = 512


def parquet_records(
    name: str, stream: io.BufferedReader, encoding: str, choose: Choose, row_groups: range | None = None
) -> Generator[Record, None, int]:
    import pyarrow.parquet as pq

    if not stream.seekable():
        raise ClinmlmError(f"{name}: Parquet cannot be read while it is packed; unpack it first")
    file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
    spelling = {column_name(column): column for column in file.schema_arrow.names}
    chosen = choose(list(spelling))
    spelling = {column: spelt for column, spelt in spelling.items() if column in chosen}
    batches = file.iter_batches(
        _ROWS_AT_ONCE, row_groups and list(row_groups), list(spelling.values()), use_threads=False
    )
    number = 0
    for number, row in enumerate((row for batch in batches for row in _rows(batch)), 1):
        cells = (row[spelt] for spelt in spelling.values())
        decoded = (cell.decode(encoding) if isinstance(cell, bytes) else cell for cell in cells)  # Impala's text
        yield Record(f"{name}, row {number}", dict(zip(spelling, decoded, strict=True)))
    return number


def _rows(batch: "RecordBatch") -> list[dict[str, Any]]:
    """Times are cut to microseconds, since only pandas has a type for finer ones."""
    import pyarrow as pa

    for number, (name, column) in enumerate(zip(batch.column_names, batch.columns, strict=True)):
        if pa.types.is_timestamp(column.type):
            batch = batch.set_column(number, name, column.cast(pa.timestamp("us", column.type.tz), safe=False))
    return batch.to_pylist()
