"""Parquet files."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from streamlearn.connectors.formats.csv_header import check_names
from streamlearn.contracts.arrays import offsets_of
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.contracts.flatten import BOOL, NUMBER, STRING
from streamlearn.contracts.formats import Format
from streamlearn.contracts.interning import intern, padded
from streamlearn.contracts.records import Records
from streamlearn.contracts.strings import Strings

_ROWS_AT_ONCE = 8192


class ParquetFormat(Format):
    """Apache Parquet. As a sink, the file is written when the run ends."""

    reads_whole_files = writes_whole_files = True

    def read_file(self, path: Path, skip: int) -> Iterator[Records]:
        from pyarrow import parquet

        try:
            with parquet.ParquetFile(path, pre_buffer=False) as file:
                names = pa.Table.from_batches([], file.schema_arrow).flatten().column_names
                check_names(names, self.expected, str(path))
                # pandas stores an unnamed index under this prefix.
                kept = [n for n in file.schema_arrow.names if not n.startswith("__index_level_")]
                for batch in file.iter_batches(_ROWS_AT_ONCE, columns=kept):
                    if skip < len(batch):
                        yield self._records(batch.slice(skip))
                    skip = max(0, skip - len(batch))
        except pa.ArrowException as error:
            raise StreamlearnError(f"{path} cannot be read as Parquet: {error}") from None

    def _records(self, batch: pa.RecordBatch) -> Records:
        try:
            texts = [column.cast(pa.large_string()) for column in batch.columns]
        except pa.ArrowException:
            return Records.decode(batch.to_pylist(), self.expected.limits)
        pool = Strings.concat([Strings.of_arrow(text) for text in texts])
        tags = np.stack([number << 2 | _kinds(column) for number, column in enumerate(batch)])
        starts, ends = (
            bounds.reshape(tags.shape).T.astype(np.int32)
            for bounds in (pool.offsets[:-1], pool.offsets[1:])
        )
        filled = ends > starts
        cells, tags, text = intern(padded(pool.data), starts[filled], ends[filled], tags.T[filled])
        limits = self.expected.limits
        oversized = np.flatnonzero((ends - starts).sum(axis=1) > limits.record_bytes).tolist()
        faults = dict.fromkeys(oversized, limits.too_large)
        indptr = offsets_of(filled.sum(axis=1))
        records = Records(batch.schema.names, tags >> 2, tags & 3, text, indptr, cells, faults)
        return records.without_bad_text()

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


def _kinds(column: pa.Array) -> Any:
    if pa.types.is_floating(column.type):
        # "nan" and "inf" are not JSON numbers, so they travel as text.
        is_finite = np.isfinite(column.to_numpy(zero_copy_only=False))
        return np.where(is_finite, NUMBER, STRING).astype(np.int32)
    is_number = pa.types.is_integer(column.type) or pa.types.is_decimal(column.type)
    kind = NUMBER if is_number else BOOL if pa.types.is_boolean(column.type) else STRING
    return np.full(len(column), kind, np.int32)


def _batches(json_lines: Path) -> Iterator[list[dict[str, Any]]]:
    with json_lines.open("rb") as file:
        while lines := file.readlines(1 << 22):
            yield json.loads(b"[" + b",".join(lines) + b"]")


def _widened(known: pa.DataType | None, values: list[Any]) -> pa.DataType | None:
    """The type that holds `known` and these values too, or None if only text can."""
    if known is None:
        return None
    try:
        schemas = [pa.schema({"column": kind}) for kind in (known, pa.array(values).type)]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except (pa.ArrowException, OverflowError):
        return None
