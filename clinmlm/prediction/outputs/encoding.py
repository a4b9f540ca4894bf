"""A part's rows as the bytes of Parquet, CSV or JSON Lines."""

import csv
import hashlib
import io
import json
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.storage.shuffle import rows_of
from clinmlm.core.terminal import spreadsheet_text
from clinmlm.prediction.outputs.manifest import StoredFile

PARQUET = ".parquet"
ROW_GROUP = 50_000


class DamagedError(ClinmlmError):
    def __init__(self, path: str) -> None:
        super().__init__(f"{path}: is missing or damaged; run the job again, on the whole input and with no --append")


class Encoder:
    """Takes rows a few at a time, and holds only their bytes. `suffix` names the format."""

    def __init__(self, schema: pa.Schema, suffix: str) -> None:
        self._suffix, self._sink = suffix, io.BytesIO()
        self._held: list[pa.Table] = []
        self.rows = self._written = 0
        if suffix == PARQUET:
            self._parquet = _parquet_writer(self._sink, schema)
        elif suffix == ".csv":
            self._write_csv([schema.names])

    def add(self, table: pa.Table) -> None:
        self.rows += len(table)
        if self._suffix == PARQUET:
            self._held.append(table)
            if self.rows - self._written >= ROW_GROUP:
                self._write_row_group()
        elif self._suffix == ".csv":
            rows = rows_of(table)
            self._write_csv([spreadsheet_text(cell) if type(cell) is str else cell for cell in row] for row in rows)
        else:
            names = table.column_names
            records = (dict(zip(names, row, strict=True)) for row in rows_of(table))
            self._sink.writelines(f"{json.dumps(record, default=str)}\n".encode() for record in records)

    def finish(self) -> bytes:
        if self._suffix == PARQUET:
            self._write_row_group()
            self._parquet.close()
        return self._sink.getvalue()

    def _write_row_group(self) -> None:
        if self.rows > self._written:
            self._parquet.write_table(pa.concat_tables(self._held))
        self._held, self._written = [], self.rows

    def _write_csv(self, rows: Iterable[Iterable[object]]) -> None:
        csv.writer(text := io.StringIO()).writerows(rows)
        self._sink.write(text.getvalue().encode())


def _parquet_writer(stream: BinaryIO, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(stream, schema, compression="zstd")


def join_parts(parts: Iterator[bytes], suffix: str, stream: BinaryIO) -> None:
    """There is one at least."""
    first = next(parts)
    if suffix == PARQUET:
        table = parquet_file(first).read()
        with _parquet_writer(stream, table.schema) as writer:
            writer.write_table(table)
            for part in parts:
                writer.write_table(parquet_file(part).read())
    else:
        stream.write(first)
        for part in parts:
            stream.write(part.partition(b"\r\n")[2] if suffix == ".csv" else part)  # less its header


def parquet_file(data: bytes) -> pq.ParquetFile:
    return pq.ParquetFile(pa.BufferReader(data))


def store(folder: str, file: str, encoder: Encoder) -> StoredFile:
    storage.write_bytes(f"{folder}/{file}", data := encoder.finish(), durable=True)
    return StoredFile(file=file, rows=encoder.rows, bytes=len(data), sha256=hashlib.sha256(data).hexdigest())


def checked_bytes(folder: str, stored: StoredFile) -> bytes:
    path = f"{folder}/{stored.file}"
    try:
        data = storage.read_bytes(path)
    except FileNotFoundError:
        raise DamagedError(path) from None
    if hashlib.sha256(data).hexdigest() != stored.sha256:
        raise DamagedError(path)
    return data
