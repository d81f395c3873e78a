"""Parquet files."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import msgspec
import pyarrow as pa

from streamlearn.columnar.arrow import records_of_arrow
from streamlearn.columnar.records import Records
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.contracts.format import Format
from streamlearn.formats.csv.header import check_names
from streamlearn.text.folding import fold

_MOST_ROWS = 8192
_BYTES_AT_ONCE = 1 << 23


class ParquetFormat(Format):
    """Apache Parquet. As a sink, the file is written when the run ends."""

    reads_whole_files = writes_whole_files = True

    def read_file(self, path: Path, skip: int) -> Iterator[Records]:
        from pyarrow import parquet

        try:
            with parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
                kept = self._columns_to_read(file.schema_arrow, str(path))
                # The others are still listed, so that nobody is warned that they are lacking.
                unread = [name for name in file.schema_arrow.names if name not in kept]
                for batch in _batches_by_size(file, kept):
                    if skip < len(batch):
                        records = records_of_arrow(batch.slice(skip), self.expected.limits)
                        yield replace(records, fields=[*records.fields, *unread])
                    skip = max(0, skip - len(batch))
        except pa.ArrowException as error:
            raise StreamlearnError(f"{path} cannot be read as Parquet: {error}") from None

    def _columns_to_read(self, schema: pa.Schema, place: str) -> list[str]:
        nested = tuple(f"{fold(own.name)}." for own in schema if pa.types.is_nested(own.type))
        required = {
            name: setting
            for name, setting in self.expected.required.items()
            if not fold(name).startswith(nested)
        }
        check_names(schema.names, replace(self.expected, required=required), place)
        is_used = self.expected.is_used or bool
        # pandas stores an unnamed index under this prefix.
        return [
            name for name in schema.names if is_used(name) and not name.startswith("__index_level_")
        ]

    def write_file(self, json_lines: Path, path: Path) -> None:
        from pyarrow import parquet

        from streamlearn.formats.json.tables import tables_of

        with (
            tables_of(json_lines) as (schema, tables),
            parquet.ParquetWriter(path, schema) as writer,
        ):
            for table in tables:
                writer.write_table(table)

    def read_back(self, path: Path) -> Iterator[bytes]:
        from pyarrow import parquet

        try:
            with parquet.ParquetFile(path) as file:
                for batch in _batches_by_size(file, None):
                    yield from (msgspec.json.encode(row) + b"\n" for row in batch.to_pylist())
        except pa.ArrowException as error:
            raise StreamlearnError(f"{path} cannot be read as Parquet: {error}") from None


def _batches_by_size(
    file: pa.parquet.ParquetFile, columns: list[str] | None
) -> Iterator[pa.RecordBatch]:
    """A row group's own size understates repeated values, so the rows just read count too."""
    rows = 4
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        most = min(_MOST_ROWS, 1 + _BYTES_AT_ONCE * group.num_rows // max(1, group.total_byte_size))
        rows = min(rows, most)
        for batch in file.iter_batches(rows, [number], columns):
            yield batch
            rows = min(most, 8 * rows, 1 + _BYTES_AT_ONCE * len(batch) // max(1, batch.nbytes))
            file.reader.set_batch_size(rows)
