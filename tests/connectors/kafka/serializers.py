"""Messages as confluent-kafka's own serializers write and read them."""

import base64
import functools
import json

from confluent_kafka.schema_registry import SchemaRegistryClient, topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    json_format,
    message_factory,
    text_format,
    timestamp_pb2,
    wrappers_pb2,
)

BY_TOPIC = {"subject.name.strategy": topic_subject_name_strategy}
EVENT = {
    "type": "record",
    "name": "Event",
    "fields": [
        {"name": "id", "type": "long"},
        {
            "name": "color",
            "type": {"type": "enum", "name": "Color", "symbols": ["red", "green", "blue"]},
        },
        {"name": "size", "type": ["null", "float"]},
        {"name": "y", "type": "string"},
    ],
}
SHARED_PROTO = """
name: "shared.proto" package: "shop" syntax: "proto3"
message_type { name: "Place" field { name: "city" number: 1 type: TYPE_STRING } }
enum_type { name: "Color" value { name: "red" number: 0 } value { name: "green" number: 1 }
            value { name: "blue" number: 2 } }
"""
EVENT_PROTO = """
name: "event.proto" package: "shop" syntax: "proto3"
dependency: ["shared.proto", "google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto"]
message_type { name: "First" }
message_type {
  name: "Event"
  field { name: "id" number: 1 type: TYPE_INT64 }
  field { name: "color" number: 2 type: TYPE_ENUM type_name: ".shop.Color" }
  field { name: "size" number: 3 type: TYPE_FLOAT proto3_optional: true oneof_index: 0 }
  field { name: "y" number: 4 type: TYPE_STRING }
  field { name: "place" number: 5 type: TYPE_MESSAGE type_name: ".shop.Place" }
  field { name: "at" number: 6 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" }
  field { name: "tip" number: 7 type: TYPE_MESSAGE type_name: ".google.protobuf.Int32Value" }
  field { name: "tags" number: 8 type: TYPE_STRING label: LABEL_REPEATED }
  oneof_decl { name: "_size" }
}
"""


@functools.cache
def event_class():
    pool = descriptor_pool.DescriptorPool()
    for known in (timestamp_pb2, wrappers_pb2):
        pool.AddSerializedFile(known.DESCRIPTOR.serialized_pb)
    for text in (SHARED_PROTO, EVENT_PROTO):
        pool.AddSerializedFile(
            text_format.Parse(text, descriptor_pb2.FileDescriptorProto()).SerializeToString()
        )
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Event"))


def client_of(registry):
    return SchemaRegistryClient({"url": registry.url})


def serialized(registry, format, topic, rows, schema=EVENT):
    client = client_of(registry)
    if format == "avro":
        write = AvroSerializer(
            client, json.dumps(schema) if isinstance(schema, dict) else schema, conf=BY_TOPIC
        )
    elif format == "json":
        write = JSONSerializer(
            json.dumps(
                {
                    "$schema": "http://json-schema.org/draft-07/schema#",
                    "title": "Event",
                    "type": "object",
                }
            ),
            client,
            conf=BY_TOPIC,
        )
    else:
        write = ProtobufSerializer(event_class(), client, BY_TOPIC)
        rows = [event_class()(**row) for row in rows]
    return [write(row, SerializationContext(topic, "value")) for row in rows]


def deserialized(registry, format, topic, values):
    client = client_of(registry)
    if format == "protobuf":
        text = client.get_schema(int.from_bytes(values[0][1:5]), fmt="serialized").schema_str
        pool = descriptor_pool.DescriptorPool()
        pool.AddSerializedFile(base64.b64decode(text))
        kind = message_factory.GetMessageClass(pool.FindMessageTypeByName("streamlearn.Output"))
        return [json_format.MessageToDict(kind.FromString(value[6:])) for value in values]
    if format == "avro":
        read = AvroDeserializer(client, conf=BY_TOPIC)
    else:
        read = JSONDeserializer(None, schema_registry_client=client, conf=BY_TOPIC)
    return [read(value, SerializationContext(topic, "value")) for value in values]
