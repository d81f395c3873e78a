"""Parquet files."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.arrow import records_of_arrow
from streamlearn.columnar.records import Records
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.contracts.format import Format
from streamlearn.formats.csv.header import check_names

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
