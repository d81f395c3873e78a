"""Avro: messages in the schema registry's wire format, and container files."""

from __future__ import annotations

import io
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, cast

import msgspec
import numpy as np
import pyarrow as pa

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.arrays import Bytes, Ints
from streamlearn.columnar.flatten import text_of_bytes
from streamlearn.columnar.records import Records
from streamlearn.columnar.strings import Strings
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.contracts.format import NOT_THE_RECORDS_FAULT
from streamlearn.contracts.output import Output
from streamlearn.contracts.schemas import Schema
from streamlearn.formats import avro_rows, wire
from streamlearn.formats.avro_cells import CellReader
from streamlearn.formats.avro_limits import LARGEST_BLOCK, LimitCheck, blocks_of
from streamlearn.formats.connect_values import (
    VARIABLE_SCALE_DECIMAL,
    date_of,
    decimal_of,
    moment_of,
)
from streamlearn.formats.objects import ObjectFormat, records_of
from streamlearn.formats.output_types import fields_of
from streamlearn.text.extras import require_extra

_ROWS_AT_ONCE = 4096
# Debezium marks its dates by name alone.
_BY_CONNECT_NAME = {
    "io.debezium.time.Date": "date",
    "io.debezium.time.Timestamp": "timestamp-millis",
    "io.debezium.time.MicroTimestamp": "timestamp-micros",
    "io.debezium.time.Time": "time-millis",
    "io.debezium.time.MicroTime": "time-micros",
}
_AS_IN_JSON = "streamlearn"
# By type and logical type. They give values as the other formats have them.
_READERS: dict[str, Callable[..., object]] = {
    "float-streamlearn": lambda value, *_: float(str(np.float32(value))),
    "bytes-streamlearn": lambda value, *_: text_of_bytes(value),
    "fixed-streamlearn": lambda value, *_: text_of_bytes(value),
    "record-streamlearn": lambda value, *_: decimal_of(value["value"], value["scale"]),
    "int-streamlearn-date": lambda days, *_: date_of(days),
    "long-streamlearn-timestamp-millis": lambda count, *_: moment_of(1000 * count),
    "long-streamlearn-timestamp-micros": lambda count, *_: moment_of(count),
}


class _Parsed(NamedTuple):
    schema: Json
    limit_check: LimitCheck
    cell_reader: CellReader | None


class AvroFormat(ObjectFormat):
    """Avro messages with a `registry`, or an Avro file."""

    reads_whole_files = writes_whole_files = True

    def __init__(self) -> None:
        require_extra("avro", "fastavro")
        import fastavro

        self._library = fastavro
        self._by_prefix: dict[bytes, _Parsed] = {}
        fastavro.read.LOGICAL_READERS.update(_READERS)

    def parse(self, data: Bytes, starts: Ints, ends: Ints) -> Records:
        """The library reads only the messages that a kernel cannot, and says what is wrong."""
        sizes = ends - starts
        fitting = np.flatnonzero(
            (sizes >= wire.PREFIX) & (sizes <= self.expected.limits.record_bytes)
        )
        prefixes = data[starts[fitting, None] + np.arange(wire.PREFIX)] @ 256 ** np.arange(
            wire.PREFIX
        )
        is_left = np.ones(len(starts), np.bool_)
        parts, places = [], []
        for prefix in np.unique(prefixes[prefixes % 256 == 0]).tolist():
            if reader := self._cell_reader(prefix.to_bytes(wire.PREFIX, "little")):
                rows = fitting[prefixes == prefix]
                records, is_read = reader.read(data, starts[rows] + wire.PREFIX, ends[rows])
                parts.append(records if is_read.all() else records.take(np.flatnonzero(is_read)))
                places.append(rows[is_read])
                is_left[places[-1]] = False
        if len(left := np.flatnonzero(is_left)) or not parts:
            parts.append(super().parse(data, starts[left], ends[left]))
            places.append(left)
        return (
            parts[0]
            if len(parts) == 1
            else Records.concat(parts).take(np.argsort(np.concatenate(places)))
        )

    def _cell_reader(self, prefix: bytes) -> CellReader | None:
        try:
            return self._parsed_for(prefix).cell_reader
        except NOT_THE_RECORDS_FAULT:
            raise
        # `decode` meets the same fault, and rejects each message with it.
        except Exception:
            return None

    def _parsed_for(self, raw: bytes) -> _Parsed:
        prefix = raw[: wire.PREFIX]
        if prefix not in self._by_prefix:
            self._by_prefix[prefix] = self._parse(wire.schema_of(raw, self.schemas, "AVRO"), {})
        return self._by_prefix[prefix]

    def decode(self, raw: bytes) -> JsonObject:
        parsed = self._parsed_for(raw)
        body = io.BytesIO(raw)
        body.seek(wire.PREFIX)
        try:
            record = self._next_record(body, parsed)
        # A corrupt length can ask for any amount of memory.
        except Exception as error:
            raise ValueError(f"the value does not fit its Avro schema ({error!r})") from None
        if isinstance(record, ValueError):
            raise record
        if body.tell() != len(raw):
            raise ValueError("the value is longer than its Avro schema says")
        return record  # type: ignore[no-any-return]

    def _parse(self, schema: Schema, named: JsonObject) -> _Parsed:
        for name, reference in schema.references.items():
            if name not in named:
                self._parse(reference, named)
        parsed = self._library.parse_schema(_annotated(json.loads(schema.text)), named)
        limits = self.expected.limits
        return _Parsed(
            parsed, LimitCheck(parsed, named, limits), CellReader.of(parsed, named, limits)
        )

    def _next_record(self, data: io.BytesIO, parsed: _Parsed) -> Json:
        """Or a ValueError that names the limit that it is past."""
        if parsed.limit_check.is_needed:
            start = data.tell()
            if fault := parsed.limit_check.fault_of_next(data):
                return ValueError(fault)
            data.seek(start)
        return self._library.schemaless_reader(data, parsed.schema, None)

    def render(self, output: Output) -> Strings:
        fields = fields_of(output)
        schema = Schema("AVRO", json.dumps(avro_rows.schema_for(fields)))
        prefix = wire.prefix_for(wire.registry_of(self.schemas, "avro").register(schema))
        return avro_rows.messages(output, fields, prefix)

    def read_file(self, path: Path, skip: int) -> Iterator[Records]:
        parts: list[Records] = []
        for part in self._parts(path, as_cells=True):
            records = part if isinstance(part, Records) else records_of(part, self.expected)
            if skip < len(records):
                parts.append(records.take(np.arange(skip, len(records))) if skip else records)
            skip = max(0, skip - len(records))
            if sum(map(len, parts)) >= _ROWS_AT_ONCE:
                yield Records.concat(parts)
                parts = []
        if parts:
            yield Records.concat(parts)

    def _parts(self, path: Path, as_cells: bool) -> Iterator[Records | list[Json]]:
        """A file's records, some at a time. Those that the library reads are Python objects."""
        with path.open("rb") as file:
            try:
                header: Json = self._library.block_reader(file)
                parsed = self._parse(Schema("AVRO", header.metadata["avro.schema"]), {})
                reader = parsed.cell_reader if as_cells else None
                for block in blocks_of(file, header.codec):
                    if block.content is None:
                        yield [ValueError(f"its Avro block is over {LARGEST_BLOCK >> 20} MiB")]
                        continue
                    data = io.BytesIO(block.content)
                    content = np.frombuffer(bytearray(block.content), np.uint8)
                    for first in range(0, block.records, _ROWS_AT_ONCE):
                        count = min(_ROWS_AT_ONCE, block.records - first)
                        if read := reader and reader.read_packed(content, data.tell(), count):
                            data.seek(read[1])
                            yield read[0]
                        else:
                            yield [self._next_record(data, parsed) for _ in range(count)]
            except Exception as error:
                raise StreamlearnError(f"{path} cannot be read as Avro: {error!r}") from None

    def write_file(self, json_lines: Path, path: Path) -> None:
        from streamlearn.formats.json.tables import tables_of

        with tables_of(json_lines) as (schema, tables), path.open("wb") as file:
            fields = [
                {"name": column.name, "type": _of_arrow(column.type, column.name), "default": None}
                for column in schema
            ]
            rows = (row for table in tables for row in table.to_pylist())
            self._library.writer(
                file, {"type": "record", "name": "Output", "fields": fields}, rows, "deflate"
            )

    def read_back(self, path: Path) -> Iterator[bytes]:
        parts = cast(Iterator[list[Json]], self._parts(path, as_cells=False))
        return (msgspec.json.encode(row) + b"\n" for part in parts for row in part)


def _annotated(schema: Json) -> Json:
    """With logical types for what is to be read as JSON would have it."""
    if isinstance(schema, list):
        return list(map(_annotated, schema))
    schema = {"type": schema} if schema in ("float", "bytes") else schema
    if not isinstance(schema, dict):
        return schema
    annotated = schema | {
        key: _annotated(schema[key]) for key in schema.keys() & {"items", "values"}
    }
    name = f"{schema.get('namespace')}.{schema.get('name')}"
    if VARIABLE_SCALE_DECIMAL in (name, schema.get("name"), schema.get("connect.name")):
        return schema | {"logicalType": _AS_IN_JSON}
    if "fields" in schema:
        # Reading by the writer's schema uses no default, and one may not fit the new type.
        annotated["fields"] = [
            {"name": field["name"], "type": _annotated(field["type"])} for field in schema["fields"]
        ]
    if schema.get("type") in ("float", "bytes", "fixed"):
        annotated.setdefault("logicalType", _AS_IN_JSON)
    elif schema.get("connect.name") in _BY_CONNECT_NAME:
        annotated.setdefault("logicalType", _BY_CONNECT_NAME[schema["connect.name"]])
    if f"{annotated.get('type')}-{_AS_IN_JSON}-{annotated.get('logicalType')}" in _READERS:
        annotated["logicalType"] = f"{_AS_IN_JSON}-{annotated['logicalType']}"
    return annotated


def _of_arrow(kind: pa.DataType, name: str) -> Json:
    if pa.types.is_struct(kind):
        fields = [
            {"name": column.name, "type": _of_arrow(column.type, f"{name}_{n}"), "default": None}
            for n, column in enumerate(kind)
        ]
        return ["null", {"type": "record", "name": name, "fields": fields}]
    if pa.types.is_list(kind):
        return ["null", {"type": "array", "items": _of_arrow(kind.value_type, name)}]
    return [
        "null",
        {"int64": "long", "double": "double", "bool": "boolean"}.get(str(kind), "string"),
    ]
