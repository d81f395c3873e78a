"""Writes an output as Avro messages, a column at a time."""

from __future__ import annotations

import io
from collections.abc import Iterator, Mapping

import numpy as np

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.arrays import Bytes, Floats, Ints
from streamlearn.columnar.coded import Coded
from streamlearn.columnar.kinds import STRING
from streamlearn.columnar.records import json_value
from streamlearn.columnar.strings import Strings, copy_bytes
from streamlearn.contracts.output import Column, Columns, Output
from streamlearn.formats.output_types import OutputField, fitted
from streamlearn.formats.render.lines import Pieces, glue_and_columns, rows_of_pieces
from streamlearn.kernels.decorators import kernel, lean_kernel
from streamlearn.kernels.intrinsics import store_eight

_TYPES = {
    "double": ["double"],
    "long": ["long"],
    "text": ["string"],
    "any": ["string", "long", "boolean", "double"],
}
# Every field is a union. Its first branch is null, and its second what the kernels write.
_NULL = b"\0"
_SECOND_BRANCH = 2
_LONGEST_LONG = 10


def schema_for(fields: tuple[OutputField, ...], name: str = "Output") -> JsonObject:
    def type_of(field: OutputField) -> list[Json]:
        if field.kind in _TYPES:
            return ["null", *_TYPES[field.kind]]
        inner = schema_for(field.fields, f"{name}_{field.name}")
        return ["null", inner if field.kind == "record" else {"type": "array", "items": inner}]

    listed = [{"name": field.name, "type": type_of(field), "default": None} for field in fields]
    return {"type": "record", "name": name, "namespace": "streamlearn", "fields": listed}


def messages(output: Output, fields: tuple[OutputField, ...], prefix: bytes) -> Strings:
    """Each starts with `prefix`, and ends with a line end, as every format's records do."""
    if output.columns is None:
        bodies = by_the_library(output.dicts(), fields)
        return Strings.of_bytes([prefix + body + b"\n" for body in bodies])
    glue, columns = glue_and_columns([prefix, *_pieces(output.columns, fields)])
    return rows_of_pieces(glue, columns, _NULL)


def _pieces(columns: Columns, fields: tuple[OutputField, ...]) -> Iterator[bytes | Pieces]:
    for field in fields:
        column = columns[field.key]
        if isinstance(column, Mapping):
            yield bytes([_SECOND_BRANCH])
            yield from _pieces(column, field.fields)
        else:
            yield _encoded(column, field)


def _encoded(column: Column, field: OutputField) -> Pieces:
    if not isinstance(column, Coded):
        each = np.arange(len(column), dtype=np.int32)
        if field.kind == "long":
            return Pieces(Strings(*_longs(np.ascontiguousarray(column, np.int64))), each)
        numbers = np.ascontiguousarray(column, np.float64)
        return Pieces(Strings(*_doubles(numbers)), np.where(np.isnan(numbers), np.int32(-1), each))
    if field.kind != "records" and (column.kinds == STRING).all():
        return Pieces(Strings(*_strings(column.text.data, column.text.offsets)), column.index)
    values = map(json_value, column.kinds.tolist(), column.text.tolist())
    records = [{field.key: value} for value in values]
    return Pieces(Strings.of_bytes(by_the_library(records, (field,))), column.index)


def by_the_library(records: list[JsonObject], fields: tuple[OutputField, ...]) -> list[bytes]:
    import fastavro

    schema = fastavro.parse_schema(schema_for(fields))
    bodies = []
    for record in records:
        fastavro.schemaless_writer(body := io.BytesIO(), schema, fitted(record, fields))
        bodies.append(body.getvalue())
    return bodies


@lean_kernel
def _put_long(out: Bytes, at: int, number: int) -> int:
    """After the number of its branch. Returns where it ends."""
    out[at] = _SECOND_BRANCH
    bits = np.uint64(number << 1 ^ number >> 63)
    while bits >= np.uint64(128):
        at += 1
        out[at] = bits & np.uint64(127) | np.uint64(128)
        bits >>= np.uint64(7)
    out[at + 1] = bits
    return at + 2


@kernel
def _longs(numbers: Ints) -> tuple[Bytes, Ints]:
    out = np.empty((1 + _LONGEST_LONG) * len(numbers), np.uint8)
    offsets = np.zeros(len(numbers) + 1, np.int64)
    for row, number in enumerate(numbers):
        offsets[row + 1] = _put_long(out, offsets[row], number)
    return out[: offsets[-1]], offsets


@kernel
def _doubles(numbers: Floats) -> tuple[Bytes, Ints]:
    out = np.empty(9 * len(numbers), np.uint8)
    offsets = np.zeros(len(numbers) + 1, np.int64)
    for row, number in enumerate(numbers):
        out[9 * row] = _SECOND_BRANCH
        store_eight(out, 9 * row + 1, np.float64(number).view(np.int64))
        offsets[row + 1] = 9 * row + 9
    return out, offsets


@kernel
def _strings(data: Bytes, bounds: Ints) -> tuple[Bytes, Ints]:
    out = np.empty(len(data) + (1 + _LONGEST_LONG) * len(bounds), np.uint8)
    offsets = np.zeros(len(bounds), np.int64)
    for number in range(len(bounds) - 1):
        start, end = bounds[number], bounds[number + 1]
        at = _put_long(out, offsets[number], end - start)
        offsets[number + 1] = copy_bytes(data, start, end, out, at)
    return out[: offsets[-1]], offsets
