"""Writes outputs as Protobuf messages. A field that could be of several types is text."""

import base64
import zlib
from collections.abc import Sequence

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
)

from streamlearn.aliases import JsonObject
from streamlearn.contracts.schemas import Schema
from streamlearn.formats.output_types import OutputField, as_text

_TYPES = {
    "double": FieldDescriptorProto.TYPE_DOUBLE,
    "long": FieldDescriptorProto.TYPE_INT64,
    "text": FieldDescriptorProto.TYPE_STRING,
    "any": FieldDescriptorProto.TYPE_STRING,
}
_ALWAYS_PRESENT = (
    ("id", "prediction", "probability", "score", "label", "learner", "learned"),
    ("position", "reason", "raw", "raw_base64", "truncated"),
)
_FIXED_NUMBERS = {key: place for keys in _ALWAYS_PRESENT for place, key in enumerate(keys, 1)}
_FIRST_FREE = 20_000
_LAST_FREE = (1 << 29) - 1


def _number_for(key: str) -> int:
    """Readers match fields by number alone, so no change of config may move one."""
    return _FIRST_FREE + zlib.crc32(key.encode()) % (_LAST_FREE - _FIRST_FREE)


class Writer:
    def __init__(self, fields: tuple[OutputField, ...]) -> None:
        self._fields = fields
        file = FileDescriptorProto(
            name="streamlearn/output.proto", package="streamlearn", syntax="proto3"
        )
        numbers = [_FIXED_NUMBERS.get(field.key) or _number_for(field.key) for field in fields]
        _describe(file.message_type.add(name="Output"), ".streamlearn.Output", fields, numbers)
        self.schema = Schema("PROTOBUF", base64.b64encode(file.SerializeToString()).decode())
        pool = descriptor_pool.DescriptorPool()
        pool.Add(file)
        self._class = message_factory.GetMessageClass(
            pool.FindMessageTypeByName("streamlearn.Output")
        )

    def write(self, record: JsonObject) -> bytes:
        return self._class(**_with_text(record, self._fields)).SerializeToString()


def _describe(
    message: DescriptorProto, path: str, fields: tuple[OutputField, ...], numbers: Sequence[int]
) -> None:
    for number, field in zip(numbers, fields, strict=True):
        descriptor = message.field.add(
            name=field.name, number=number, label=FieldDescriptorProto.LABEL_OPTIONAL
        )
        if field.kind in _TYPES:
            # So that null is not read as zero.
            descriptor.proto3_optional = True
            descriptor.oneof_index = len(message.oneof_decl)
            message.oneof_decl.add(name=f"_has_{number}")
            descriptor.type = _TYPES[field.kind]
            continue
        name = f"Part{number}"
        # The items of a list always have the same fields.
        inner = [
            place if field.kind == "records" else _number_for(part.key)
            for place, part in enumerate(field.fields, 1)
        ]
        _describe(message.nested_type.add(name=name), f"{path}.{name}", field.fields, inner)
        descriptor.type = FieldDescriptorProto.TYPE_MESSAGE
        descriptor.type_name = f"{path}.{name}"
        if field.kind == "records":
            descriptor.label = FieldDescriptorProto.LABEL_REPEATED


def _with_text(record: JsonObject, fields: tuple[OutputField, ...]) -> JsonObject:
    for _, name, kind, parts in fields:
        if (value := record[name]) is None:
            continue
        if kind == "any":
            record[name] = as_text(value)
        for inner in [value] if kind == "record" else value if kind == "records" else ():
            _with_text(inner, parts)
    return record
