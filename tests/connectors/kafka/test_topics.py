"""On a real broker: topics as Confluent's serializers, Kafka Connect and Debezium write them."""

import base64
import contextlib
import json
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import pytest
import yaml
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

import streamlearn
from tests.broker.services import SchemaRegistry
from tests.connectors.kafka.serializers import BY_TOPIC, EVENT, client_of, deserialized, serialized
from tests.connectors.kafka.stack import CLIENTS
from tests.connectors.kafka.topics import (
    CHANGES,
    ROWS,
    fields_of,
    plain,
    raw_output,
    reasons,
    send,
    stack_of,
)
from tests.support import cli, events, run, wait_for


def protobuf_output(stack, registry):
    [id] = registry.subjects[f"{stack.output}-value"]
    pool = descriptor_pool.DescriptorPool()
    pool.Add(
        descriptor_pb2.FileDescriptorProto.FromString(
            base64.b64decode(registry.schemas[id - 1]["schema"])
        )
    )
    kind = message_factory.GetMessageClass(pool.FindMessageTypeByName("streamlearn.Output"))
    read = ProtobufDeserializer(kind, BY_TOPIC)
    return [read(value, SerializationContext(stack.output, "value")) for value in raw_output(stack)]


@CLIENTS
@pytest.mark.parametrize("format", ["avro", "protobuf", "json"])
def test_each_wire_format_in_and_out(kafka, tmp_path, registry, client, format):
    stack = stack_of(kafka, tmp_path, client, registry, format=format)
    extras = {"explain": 1, "top": 1, "include": "color"}
    stack.settings["sinks"]["predictions"] |= {
        "format": format,
        "registry": {"url": registry.url},
        **extras,
    }
    send(stack, serialized(registry, format, stack.input, ROWS))
    stack.run_to_end()
    expected = plain(ROWS, extras=extras)
    if format == "protobuf":
        found = protobuf_output(stack, registry)
        assert [(m.id, m.prediction, m.probability, m.fields.color) for m in found[1:]] == [
            (str(p["id"]), p["prediction"], p["probability"], p["fields"]["color"])
            for p in expected[1:]
        ]
        assert (
            not found[0].HasField("probability")
            and found[-1].explain[0].feature == expected[-1]["explain"][0]["feature"]
        )
        return
    for reason in (own for p in expected for own in p["explain"] if format == "avro"):
        reason |= {"toward_positive": None, "meaning": None}
    assert deserialized(registry, format, stack.output, raw_output(stack)) == expected


def test_avro_that_changes_refers_to_others_and_has_logical_types(kafka, tmp_path, registry):
    stack = stack_of(kafka, tmp_path, registry=registry, format="avro")
    place = {"type": "record", "name": "Place", "fields": [{"name": "city", "type": "string"}]}
    client_of(registry).register_schema("place", Schema(json.dumps(place), "AVRO"))
    types = {
        "price": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        "day": {"type": "int", "logicalType": "date"},
        "born": {"type": "int", "connect.name": "io.debezium.time.Date"},
        "at": {"type": "long", "logicalType": "timestamp-micros"},
        "either": ["long", "string", "Place"],
        "place": "Place",
        "counts": {"type": "map", "values": "int"},
    }
    wider = EVENT | {
        "fields": [*EVENT["fields"], *({"name": n, "type": own} for n, own in types.items())]
    }
    more = {
        "price": Decimal("-12.50"),
        "day": date(2025, 3, 1),
        "born": 1,
        "at": datetime(2025, 3, 1, 10, tzinfo=UTC),
    }
    more |= {"either": "five", "place": {"city": "Oslo"}, "counts": {"a": 1}}
    schema = Schema(json.dumps(wider), "AVRO", [SchemaReference("Place", "place", 1)])
    send(
        stack,
        serialized(registry, "avro", stack.input, ROWS[:1])
        + serialized(registry, "avro", stack.input, [ROWS[1] | more], schema),
    )
    assert fields_of(stack, *types) == [
        dict.fromkeys(types),
        more
        | {"price": -12.5, "day": "2025-03-01", "born": "1970-01-02", "at": "2025-03-01T10:00:00Z"},
    ]


def test_protobuf_tells_absent_from_zero_where_it_can(kafka, tmp_path, registry):
    stack = stack_of(kafka, tmp_path, registry=registry, format="protobuf")
    full = {
        "id": 1,
        "size": 0,
        "tip": {"value": 0},
        "at": {"seconds": 60},
        "place": {"city": "Oslo"},
        "tags": ["a"],
    }
    send(stack, serialized(registry, "protobuf", stack.input, [{"y": "ham"}, full]))
    assert fields_of(stack, "id", "color", "size", "tip", "at", "place.city", "tags") == [
        {
            "id": 0,
            "color": "red",
            "size": None,
            "tip": None,
            "at": None,
            "place.city": None,
            "tags": None,
        },
        {
            "id": 1,
            "color": "red",
            "size": 0,
            "tip": 0,
            "at": "1970-01-01T00:01:00Z",
            "place.city": "Oslo",
            "tags": ["a"],
        },
    ]


@pytest.mark.parametrize("format", ["avro", "protobuf"])
def test_a_bad_message_is_one_dead_letter_that_names_its_cause(kafka, tmp_path, registry, format):
    stack = stack_of(kafka, tmp_path, registry=registry, format=format)
    good = serialized(registry, format, stack.input, ROWS[:3])
    other = "avro" if format == "protobuf" else "protobuf"
    bad = [
        b"\0\0\0\1\0" + good[0][5:],
        good[0][:-1],
        b'{"id": 1}',
        *serialized(registry, other, "other", ROWS[:1]),
    ]
    draw = random.Random(0)
    send(
        stack,
        [good[0], *bad, good[1], *(good[0][:5] + draw.randbytes(20) for _ in range(50)), good[2]],
    )
    summary = stack.run_to_end()
    causes = ["no schema with the id 256", "does not fit", "`format: json`", f"`format: {other}`"]
    assert all(cause in reason for cause, reason in zip(causes, reasons(stack), strict=False))
    assert summary["read"] == 57 and summary["rejected"] > 45 and stack.published()[-1]["id"] == 2


def test_the_wrong_format_or_no_unwrap_names_the_setting(kafka, tmp_path, registry):
    stack = stack_of(kafka, tmp_path)
    change = json.loads(CHANGES[0][1])
    values = [
        *serialized(registry, "avro", stack.input, ROWS[:1]),
        CHANGES[0][1],
        json.dumps(change["payload"]),
    ]
    values += [
        CHANGES[0][0],
        json.dumps(ROWS[:2]),
        "caf\xe9".join(['{"y": "', '"}']).encode("cp1252"),
        json.dumps(ROWS[0]),
    ]
    send(stack, values)
    stack.run_to_end()
    causes = [
        "`format: avro`",
        "`unwrap: debezium`",
        "`unwrap: debezium`",
        "`unwrap: connect`",
        "JSON array",
        "`encoding`",
    ]
    assert [cause in reason for cause, reason in zip(causes, reasons(stack), strict=True)] == [
        True
    ] * 6


def test_kills_on_avro_with_the_registry_down_for_a_time(kafka, tmp_path, registry, start):
    stack = stack_of(kafka, tmp_path, registry=registry, format="avro")
    stack.settings["state"]["every"] = "1h"
    stack.settings["sinks"]["predictions"] |= {"format": "avro", "registry": {"url": registry.url}}
    rows = events(1500)
    values = serialized(registry, "avro", stack.input, rows)
    # Its schema is unknown when it is first read, and known when it is replayed.
    early = b"\0\0\0\0\3" + values[0][5:]
    for life in range(5):
        send(stack, values[300 * life :][:300] + [early] * (life == 0))
        if life % 2:
            registry.close()
        process = start("run", stack.config)
        if life % 2:
            wait_for(lambda process=process: "does not answer" in process.log())
            registry.start()
        stack.wait_for_output(300 * life + 1)
        wait_for(lambda: reasons(stack))
        process.kill()
        process.wait()
        registry.schemas[2:] = registry.schemas[:1]
    stack.run_to_end()
    assert deserialized(registry, "avro", stack.output, raw_output(stack)) == plain(rows)
    assert reasons(stack) == [
        "the registry has no schema with the id 3 in this context, or for this user"
    ]


def test_a_registrys_password_is_used_and_kept_secret(kafka, tmp_path, registry):
    with contextlib.closing(SchemaRegistry("reader:s3cret")) as locked:
        stack = stack_of(kafka, tmp_path, registry=locked, format="avro", stop="end")
        send(stack, serialized(registry, "avro", stack.input, ROWS))
        locked.schemas = registry.schemas
        login = stack.settings["source"]["registry"]
        login |= {"username": "reader", "password": "s3cret-not"}
        refused = cli("run", stack.config)
        login["password"] = "s3cret"
        done = cli("run", stack.config)
    assert (refused.returncode, done.returncode) == (1, 0) and "registry.password" in refused.stderr
    saved = b"".join(path.read_bytes() for path in (tmp_path / "state").iterdir())
    assert "s3cret" not in refused.stderr + done.stderr + saved.decode("latin-1")


def test_init_and_validate_sample_a_topic(kafka, tmp_path, registry):
    stack = stack_of(kafka, tmp_path)
    send(stack, serialized(registry, "avro", stack.input, ROWS))
    asked = ("init", stack.input, "--brokers", kafka.address, "--label", "y")
    assert "--registry" in cli(*asked).stderr
    (tmp_path / "made.yaml").write_text(cli(*asked, "--registry", registry.url).stdout)
    assert "200 predicted" in cli("validate", tmp_path / "made.yaml", "--sample").stdout

    stack = stack_of(kafka, tmp_path)
    send(stack, [value for _, value in CHANGES])
    config = yaml.safe_load(
        cli("init", stack.input, "--config", stack.config, "--label", "y").stdout
    )
    assert (
        config["source"]["unwrap"] == "debezium"
        and config["features"]["columns"]["size"] == "number"
    )
    refused = cli("validate", stack.config, "--sample")
    assert refused.returncode == 2 and "`unwrap: debezium`" in refused.stderr


def test_avro_files_in_and_out(tmp_path):
    with (tmp_path / "in.avro").open("wb") as file:
        fastavro.writer(file, EVENT, ROWS, "deflate", sync_interval=500)
    run(
        tmp_path / "in.avro",
        id="id",
        learners=["linear"],
        sinks={"predictions": {"type": "file", "path": tmp_path / "out.avro", "top": 2}},
    )
    with (tmp_path / "out.avro").open("rb") as file:
        assert list(fastavro.reader(file)) == plain(ROWS, extras={"top": 2})


class Pairs(streamlearn.Format):
    def __init__(self, mark: str = "="):
        self.mark = mark

    def decode(self, raw):
        return dict(pair.split(self.mark) for pair in raw.decode().split())


class PairsPlugin:
    @streamlearn.hookimpl
    def streamlearn_formats(self):
        return [streamlearn.FormatSpec("pairs", Pairs)]


def test_a_plugins_format_takes_options_for_files_and_messages(kafka, tmp_path):
    format = {"format": "pairs", "mark": ":"}
    lines = [f"id:e{row['id']} color:{row['color']} y:{row['y']}" for row in ROWS]
    (tmp_path / "in.txt").write_text("\n".join(lines))
    stack = stack_of(kafka, tmp_path, **format)
    stack.settings["plugins"] = [PairsPlugin()]
    send(stack, lines)
    stack.run_to_end()
    source = {"type": "file", "path": tmp_path / "in.txt", **format}
    assert stack.published() == plain(source, plugins=[PairsPlugin()]) != []
    with pytest.raises(streamlearn.ConfigError, match="marc"):
        plain(source | {"marc": ":"}, plugins=[PairsPlugin()])


@pytest.mark.parametrize("format", ["avro", "protobuf"])
def test_a_schema_is_asked_for_as_every_registry_allows(kafka, tmp_path, registry, format):
    stack = stack_of(kafka, tmp_path, registry=registry, format=format)
    send(stack, serialized(registry, format, stack.input, ROWS[:2]))
    registry.asked.clear()
    stack.run_to_end()
    first, *others = registry.asked
    assert first == f"/schemas/ids/{len(registry.schemas)}?subject={stack.input}-value"
    assert [own.endswith("format=serialized") for own in others] == [True] * 2 * (format != "avro")


@pytest.mark.parametrize("fault", ["hidden", "text"])
def test_a_registry_that_gives_no_schema_stops_the_run(kafka, tmp_path, registry, fault):
    stack = stack_of(kafka, tmp_path, registry=registry, format="protobuf")
    send(stack, serialized(registry, "protobuf", stack.input, ROWS[:2]))
    registry.schemas[0]["schema"] = 'syntax = "proto3";'
    if fault == "hidden":
        registry.schemas, registry.subjects = [], {}
    cause = "may read their subjects" if fault == "hidden" else "not base64"
    with pytest.raises(streamlearn.StreamlearnError, match=cause):
        stack.run_to_end()
    assert not reasons(stack)
