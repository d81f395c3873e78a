"""Parquet files."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import msgspec
import pyarrow as pa

from streamlearn.columnar.arrow import records_of_arrow
from streamlearn.columnar.limits import RecordLimits
from streamlearn.columnar.records import Records
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.contracts.format import Format
from streamlearn.formats.csv.header import check_names
from streamlearn.text.folding import fold
from streamlearn.text.wording import quote

_MOST_ROWS = 8192
_BYTES_AT_ONCE = 1 << 23
# What a row group may hold beyond the limits, and still be inflated to find the rows at fault.
_SPARE_ITEMS = 10_000_000
_SPARE_BYTES = 64 << 20


class ParquetFormat(Format):
    """Apache Parquet. As a sink, the file is written when the run ends."""

    reads_whole_files = writes_whole_files = True

    def read_file(self, path: Path, skip: int) -> Iterator[Records]:
        from pyarrow import parquet

        try:
            metadata = parquet.read_metadata(path)
            # A list may name one long text a million times.
            listed = [
                leaf.path
                for leaf in metadata.schema
                if leaf.max_repetition_level and leaf.physical_type == "BYTE_ARRAY"
            ]
            with parquet.ParquetFile(
                path, read_dictionary=listed, pre_buffer=False, buffer_size=1 << 20
            ) as file:
                yield from self._records_in(file, str(path), skip)
        except pa.ArrowException as error:
            raise StreamlearnError(f"{path} cannot be read as Parquet: {error}") from None

    def _records_in(self, file: pa.parquet.ParquetFile, place: str, skip: int) -> Iterator[Records]:
        limits = self.expected.limits
        kept = self._columns_to_read(file.schema_arrow, place)
        # The others are still listed, so that nobody is warned that they are lacking.
        unread = [name for name in file.schema_arrow.names if name not in kept]
        for number in range(file.num_row_groups):
            huge = _huge_columns(file.metadata.row_group(number), kept, limits)
            for batch in _batches_by_size(
                file, number, [column for column in kept if column not in huge]
            ):
                if skip < len(batch):
                    records = records_of_arrow(batch.slice(skip), limits)
                    faults = {row: why for why in huge.values() for row in range(len(records))}
                    fields = [*records.fields, *unread]
                    yield replace(records, fields=fields, faults=records.faults | faults)
                skip = max(0, skip - len(batch))

    def _columns_to_read(self, schema: pa.Schema, place: str) -> list[str]:
        nested = tuple(f"{fold(field.name)}." for field in schema if pa.types.is_nested(field.type))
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
                for number in range(file.num_row_groups):
                    for batch in _batches_by_size(file, number, None):
                        yield from (msgspec.json.encode(row) + b"\n" for row in batch.to_pylist())
        except pa.ArrowException as error:
            raise StreamlearnError(f"{path} cannot be read as Parquet: {error}") from None


def _huge_columns(
    group: pa.parquet.RowGroupMetaData, columns: list[str], limits: RecordLimits
) -> dict[str, str]:
    """Each with the limit that it passes. pyarrow cannot step over one row of a group."""
    reasons = {}
    for chunk in map(group.column, range(group.num_columns)):
        if chunk.num_values > group.num_rows * limits.fields + _SPARE_ITEMS:
            limit = limits.too_wide
        elif chunk.total_uncompressed_size > group.num_rows * limits.record_bytes + _SPARE_BYTES:
            limit = limits.too_large
        else:
            continue
        for name in (
            column for column in columns if f"{chunk.path_in_schema}.".startswith(f"{column}.")
        ):
            reasons[name] = f"{limit}, or another in its row group is, in the column {quote(name)}"
    return reasons


def _batches_by_size(
    file: pa.parquet.ParquetFile, number: int, columns: list[str] | None
) -> Iterator[pa.RecordBatch]:
    """A row group's own size understates repeated values, so the rows just read count too."""
    group = file.metadata.row_group(number)
    most = min(_MOST_ROWS, 1 + _BYTES_AT_ONCE * group.num_rows // max(1, group.total_byte_size))
    rows = min(4, most)
    for batch in file.iter_batches(rows, [number], columns):
        yield batch
        rows = min(most, 32 * rows, 1 + _BYTES_AT_ONCE * len(batch) // max(1, batch.nbytes))
        file.reader.set_batch_size(rows)
