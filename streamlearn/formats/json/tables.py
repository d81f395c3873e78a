"""Reads JSON Lines, in one pass, as Arrow tables of one schema."""

import contextlib
import functools
import itertools
import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from pyarrow import json as arrow_json

from streamlearn.aliases import Json

_BLOCK = 1 << 23
_LONG_INTEGER = re.compile(rb"[:\[,]-?\d{19}")


@contextlib.contextmanager
def tables_of(json_lines: Path) -> Iterator[tuple[pa.Schema, Iterator[pa.Table]]]:
    """The blocks wait on disk, since a column that starts with nulls does not show its type."""
    with json_lines.open("rb") as file, tempfile.TemporaryFile(dir=json_lines.parent) as parked:
        kinds = []
        while block := file.read(_BLOCK) + file.readline():
            table = _table_of(block)
            kinds.append(pa.struct(list(table.schema)))
            with pa.ipc.new_stream(parked, table.schema) as writer:
                writer.write_table(table)
        schema = pa.schema(
            [
                (field.name, _storable(field.type))
                for field in functools.reduce(_united, kinds, pa.struct([]))
            ]
        )
        parked.seek(0)
        yield schema, (_as(schema, pa.ipc.open_stream(parked).read_all()) for _ in kinds)


def _table_of(block: bytes) -> pa.Table:
    with contextlib.suppress(pa.ArrowInvalid):
        table = arrow_json.read_json(
            pa.BufferReader(block), arrow_json.ReadOptions(False, len(block) + 1)
        )
        # Arrow would take text for a time, and round an id that is too long for it.
        if "timestamp" not in str(pa.struct(list(table.schema))) and not _LONG_INTEGER.search(
            block
        ):
            return table
    rows = json.loads(b"[" + b",".join(block.splitlines()) + b"]")
    return _of_rows(pa.schema(list(_type_of(rows))), rows)


def _type_of(values: list[Json]) -> pa.DataType:
    """Text, for values of several kinds."""
    given = [value for value in values if value is not None]
    if given and all(isinstance(value, dict) for value in given):
        names = dict.fromkeys(itertools.chain.from_iterable(given))
        return pa.struct([(name, _type_of([value.get(name) for value in given])) for name in names])
    if given and all(isinstance(value, list) for value in given):
        return pa.list_(_type_of(list(itertools.chain.from_iterable(given))))
    try:
        return pa.string() if {bool, float} <= set(map(type, given)) else pa.array(given).type
    except (pa.ArrowException, OverflowError):
        return pa.string()


def _united(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    if one == other or pa.null() in (one, other):
        return other if one == pa.null() else one
    if pa.types.is_struct(one) and pa.types.is_struct(other):
        fields = {field.name: field.type for field in one}
        return pa.struct(
            fields
            | {
                field.name: _united(fields.get(field.name, pa.null()), field.type)
                for field in other
            }
        )
    if pa.types.is_list(one) and pa.types.is_list(other):
        return pa.list_(_united(one.value_type, other.value_type))
    return pa.float64() if {one, other} == {pa.int64(), pa.float64()} else pa.string()


def _storable(kind: pa.DataType) -> pa.DataType:
    """Parquet has no object without fields."""
    return pa.string() if "struct<>" in str(kind) else kind


def _as(schema: pa.Schema, table: pa.Table) -> pa.Table:
    if table.schema == schema:
        return table
    if "struct" not in str(schema.types):
        with contextlib.suppress(pa.ArrowException, ValueError):
            return table.cast(schema)
    return _of_rows(schema, table.to_pylist())


def _of_rows(schema: pa.Schema, rows: list[Json]) -> pa.Table:
    columns = []
    for field in schema:
        values = [row.get(field.name) for row in rows]
        try:
            columns.append(pa.array(values, field.type))
        except (pa.ArrowException, OverflowError):
            columns.append(pa.array([_fitted(value, field.type) for value in values], field.type))
    return pa.Table.from_arrays(columns, schema=schema)


def _fitted(value: Json, kind: pa.DataType) -> Json:
    if value is None or isinstance(value, str):
        return value
    if pa.types.is_struct(kind):
        return {field.name: _fitted(value.get(field.name), field.type) for field in kind}
    if pa.types.is_list(kind):
        return [_fitted(element, kind.value_type) for element in value]
    return (
        json.dumps(value)
        if kind == pa.string()
        else float(value)
        if kind == pa.float64()
        else value
    )
