"""Parquet files."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator
from pathlib import Path

import msgspec
import pyarrow as pa

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.arrow import records_of_arrow
from streamlearn.columnar.records import Records
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.contracts.format import Format
from streamlearn.formats.csv.header import check_names

_MOST_ROWS = 8192
_BYTES_AT_ONCE = 1 << 23


class ParquetFormat(Format):
    """Apache Parquet. As a sink, the file is written when the run ends."""

    reads_whole_files = writes_whole_files = True

    def read_file(self, path: Path, skip: int) -> Iterator[Records]:
        from pyarrow import parquet

        try:
            with parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
                names = pa.Table.from_batches([], file.schema_arrow).flatten().column_names
                check_names(names, self.expected, str(path))
                # pandas stores an unnamed index under this prefix.
                kept = [n for n in file.schema_arrow.names if not n.startswith("__index_level_")]
                for batch in _batches_by_size(file, kept):
                    if skip < len(batch):
                        yield records_of_arrow(batch.slice(skip), self.expected.limits)
                    skip = max(0, skip - len(batch))
        except pa.ArrowException as error:
            raise StreamlearnError(f"{path} cannot be read as Parquet: {error}") from None

    def write_file(self, json_lines: Path, path: Path) -> None:
        from pyarrow import parquet

        # A first pass, because a column that starts with nulls does not show its type.
        types: dict[str, pa.DataType | None] = {}
        for rows in _batches(json_lines):
            for name in dict.fromkeys(itertools.chain.from_iterable(rows)):
                types[name] = _widened(types.get(name, pa.null()), [row.get(name) for row in rows])
        mixed = [name for name, kind in types.items() if kind is None or "struct<>" in str(kind)]
        schema = pa.schema(types | dict.fromkeys(mixed, pa.string()))
        with parquet.ParquetWriter(path, schema) as writer:
            for rows in _batches(json_lines):
                for row, name in itertools.product(rows, mixed):
                    if not isinstance(row.get(name), str | None):
                        row[name] = json.dumps(row[name])
                writer.write_table(pa.Table.from_pylist(rows, schema))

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


def _batches(json_lines: Path) -> Iterator[list[JsonObject]]:
    with json_lines.open("rb") as file:
        while lines := file.readlines(1 << 22):
            yield json.loads(b"[" + b",".join(lines) + b"]")


def _widened(known: pa.DataType | None, values: list[Json]) -> pa.DataType | None:
    """The type that holds `known` and these values too, or None if only text can."""
    if known is None:
        return None
    try:
        schemas = [pa.schema({"column": kind}) for kind in (known, pa.array(values).type)]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except (pa.ArrowException, OverflowError):
        return None
