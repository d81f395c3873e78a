"""Reads Protobuf messages as the objects that JSON would hold."""

import base64
import contextlib
import importlib
from collections.abc import Mapping

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError, Message

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.flatten import text_of_bytes
from streamlearn.columnar.limits import RecordLimits
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.contracts.schemas import Schema
from streamlearn.formats.connect_values import decimal_of

# Absent fields and the messages around a value are counted too, so the exact check comes later.
_FIELDS_FOR_A_VALUE = 10
# A registry takes these files as known, and so lists no reference for them.
_KNOWN_FILES = {
    "google/protobuf/": "google.protobuf.",
    "google/type/": "google.type.",
    "confluent/type/": "confluent_kafka.schema_registry.confluent.type.",
    "confluent/types/": "confluent_kafka.schema_registry.confluent.types.",
    "confluent/": "confluent_kafka.schema_registry.confluent.",
}


class MessageReader:
    def __init__(self, schema: Schema) -> None:
        self._pool = descriptor_pool.DescriptorPool()
        self._added: set[str] = set()
        self._file = self._add(None, base64.b64decode(schema.text), schema.references)
        self._classes: dict[tuple[int, ...], type[Message]] = {}

    def _add(
        self, name: str | None, content: bytes, references: Mapping[str, Schema]
    ) -> descriptor_pb2.FileDescriptorProto:
        file = descriptor_pb2.FileDescriptorProto.FromString(content)
        file.name = name or "the-schema.proto"
        self._added.add(file.name)
        for needed in file.dependency:
            if needed in self._added:
                continue
            if reference := references.get(needed):
                self._add(needed, base64.b64decode(reference.text), reference.references)
            else:
                self._add(needed, _known_file(needed), {})
        try:
            self._pool.Add(file)
        except TypeError as error:
            raise StreamlearnError(
                f"A Protobuf schema from the registry cannot be loaded ({error}). Karapace gives "
                "such schemas where they have an `optional` or a `map` field."
            ) from None
        return file

    def read(self, body: bytes, limits: RecordLimits) -> JsonObject:
        try:
            path, start = _message_path(body)
            if path not in self._classes:
                self._classes[path] = self._class_at(path)
            return _fields(self._classes[path].FromString(body[start:]), _Room(limits))
        except (DecodeError, IndexError) as error:
            raise ValueError(f"the value does not fit its Protobuf schema ({error})") from None

    def _class_at(self, path: tuple[int, ...]) -> type[Message]:
        names = [self._file.package]
        messages = self._file.message_type
        for index in path:
            names.append(messages[index].name)
            messages = messages[index].nested_type
        return message_factory.GetMessageClass(
            self._pool.FindMessageTypeByName(".".join(filter(None, names)))
        )


def _known_file(name: str) -> bytes:
    for folder, package in _KNOWN_FILES.items():
        stem = name.removeprefix(folder).removesuffix(".proto")
        if name.startswith(folder) and stem.isidentifier():
            with contextlib.suppress(ImportError):
                return bytes(
                    importlib.import_module(f"{package}{stem}_pb2").DESCRIPTOR.serialized_pb
                )
    raise ValueError(f"its schema imports {name}, which the registry does not list")


def _message_path(body: bytes) -> tuple[tuple[int, ...], int]:
    """Which of the schema's messages this is, and where it starts. Both come as zigzag varints."""
    numbers: list[int] = []
    at = 0
    while not numbers or len(numbers) <= numbers[0]:
        bits = shift = 0
        while True:
            bits |= (body[at] & 127) << shift
            at += 1
            shift += 7
            if body[at - 1] < 128 or shift > 35:
                break
        numbers.append(bits >> 1)
    return tuple(numbers[1:]) or (0,), at


class _Room:
    """A few bytes can announce many empty messages, each with all of its fields at zero."""

    def __init__(self, limits: RecordLimits) -> None:
        self._limits = limits
        self._left = _FIELDS_FOR_A_VALUE * limits.fields

    def take(self, count: int) -> None:
        self._left -= count
        if self._left < 0:
            raise ValueError(self._limits.too_wide)


def _fields(message: Message, room: _Room) -> JsonObject:
    """A field that cannot tell absent from zero is zero. One that can is left out when absent."""
    record: JsonObject = {}
    room.take(1 + len(message.DESCRIPTOR.fields))
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        room.take(len(value) if field.is_repeated else 0)
        if field.message_type and field.message_type.GetOptions().map_entry:
            item = field.message_type.fields_by_name["value"]
            record[field.name] = {str(key): _value(item, value[key], room) for key in sorted(value)}
        elif field.is_repeated:
            record[field.name] = [_value(field, element, room) for element in value]
        elif not field.has_presence or message.HasField(field.name):
            record[field.name] = _value(field, value, room)
    return record


def _value(field: Json, value: Json, room: _Room) -> Json:
    if field.type == FieldDescriptor.TYPE_ENUM:
        known = field.enum_type.values_by_number.get(value)
        return known.name if known else str(value)
    if field.type == FieldDescriptor.TYPE_FLOAT:
        return float(str(np.float32(value)))
    if field.type == FieldDescriptor.TYPE_BYTES:
        return text_of_bytes(value)
    return _message(value, room) if field.message_type else value


def _message(value: Json, room: _Room) -> Json:
    kind = value.DESCRIPTOR
    if kind.file.name == "google/protobuf/wrappers.proto":
        return _value(kind.fields_by_name["value"], value.value, room)
    if kind.full_name == "google.protobuf.Duration":
        return value.seconds + value.nanos / 1e9
    if kind.file.name in ("google/protobuf/timestamp.proto", "google/protobuf/struct.proto"):
        return json_format.MessageToDict(value)
    if kind.full_name == "google.type.Date":
        return f"{value.year:04}-{value.month:02}-{value.day:02}"
    if kind.full_name == "confluent.type.Decimal":
        return decimal_of(value.value, value.scale)
    if kind.full_name == "google.type.Decimal":
        return float(value.value or 0)
    return _fields(value, room)
