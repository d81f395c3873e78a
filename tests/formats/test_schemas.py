"""Protobuf's decimals, and output schemas that outlast a change of config."""

import base64

from confluent_kafka.schema_registry.confluent.type import decimal_pb2 as confluent
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.type import decimal_pb2 as google

from streamlearn import Schema, Sink
from streamlearn.columnar.limits import RecordLimits
from streamlearn.formats.output_types import fields_of, json_schema
from streamlearn.formats.protobuf.reading import MessageReader
from streamlearn.formats.protobuf.writing import Writer
from tests.support import events, run


class Fields(Sink):
    records = ()

    def write(self, output):
        self.fields = fields_of(output)


def fields_under(**extras):
    sink = Fields()
    run(events(5), keep={"predictions": sink}, extras=extras)
    return sink.fields


def numbers_under(**extras):
    file = FileDescriptorProto.FromString(
        base64.b64decode(Writer(fields_under(**extras)).schema.text)
    )
    [output] = file.message_type
    inner = {own.name: own for own in output.nested_type}
    return {field.name: field.number for field in output.field} | {
        f"{field.name}.{part.name}": part.number
        for field in output.field
        if field.type_name
        for part in inner[field.type_name.rpartition(".")[2]].field
    }


def test_no_config_moves_a_protobuf_field():
    few = numbers_under(include=["size"], explain=1)
    many = numbers_under(include=["color", "size"], top=2, explain=1, learners="all")
    assert few.items() < many.items() and (few["id"], few["learned"]) == (1, 7)


def test_no_config_changes_the_json_schema():
    every = fields_under(include=["color"], top=2, explain=1, learners="all")
    assert json_schema(every) == json_schema(fields_under())


def test_decimals_are_single_numbers():
    file = FileDescriptorProto(syntax="proto3")
    file.dependency.extend(["confluent/type/decimal.proto", "google/type/decimal.proto"])
    row = file.message_type.add(name="Row")
    row.field.add(name="price", number=1, label=1, type=11, type_name=".confluent.type.Decimal")
    row.field.add(name="tip", number=2, label=1, type=11, type_name=".google.type.Decimal")
    reader = MessageReader(Schema("PROTOBUF", base64.b64encode(file.SerializeToString()).decode()))
    price = confluent.Decimal(value=b"09", scale=2).SerializeToString()
    tip = google.Decimal(value="1.5").SerializeToString()
    found = reader.read(bytes([0, 10, len(price), *price, 18, len(tip), *tip]), RecordLimits())
    assert (float(found["price"]), found["tip"]) == (123.45, 1.5)
