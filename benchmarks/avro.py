"""Avro to Avro on a real broker, exactly once, beside Quix Streams."""

import contextlib
import io
import json
import statistics
from pathlib import Path

import fastavro

from benchmarks import generating
from benchmarks.measuring import PEERS, pipeline, show, timed, warm_up
from benchmarks.topics import QUIX_PYTHON, ROUNDS
from tests.broker.server import Cluster, cluster_in
from tests.broker.services import SchemaRegistry

_EVENTS = 300_000
_PARTITIONS = 6


def _filled(cluster: Cluster, registry: SchemaRegistry) -> str:
    names = generating.header()
    schema = {
        "type": "record",
        "name": "Event",
        "fields": [{"name": name, "type": "string"} for name in names],
    }
    topic = cluster.topic(_PARTITIONS)
    _, found = registry.answer(
        f"/subjects/{topic}-value/versions", json.dumps({"schema": json.dumps(schema)}).encode()
    )
    parsed = fastavro.parse_schema(schema)
    producer = cluster.producer(linger_ms=50)
    for number, row in enumerate(generating.rows(_EVENTS)):
        body = io.BytesIO()
        fastavro.schemaless_writer(body, parsed, dict(zip(names, row, strict=True)))
        value = b"\0" + found["id"].to_bytes(4, "big") + body.getvalue()
        producer.produce(topic, value, str(number), number % _PARTITIONS)
    producer.flush()
    return topic


def compare(folder: Path) -> None:
    warm_up()
    seconds: dict[str, list[float]] = {"Quix Streams and river": [], "streamlearn": []}
    with cluster_in(folder) as cluster, contextlib.closing(SchemaRegistry()) as registry:
        topic = _filled(cluster, registry)
        common = {
            "type": "kafka",
            "brokers": cluster.address,
            "format": "avro",
            "registry": {"url": registry.url},
        }
        for name in [*seconds] * ROUNDS:
            target = cluster.topic(_PARTITIONS)
            source = common | {"topic": topic, "group": target, "stop": "end"}
            ours = pipeline(
                folder,
                target,
                source,
                sinks={"predictions": common | {"topic": target}},
                state=target,
            )
            theirs = [
                QUIX_PYTHON,
                PEERS / "quix_app.py",
                cluster.address,
                topic,
                target,
                _EVENTS,
                registry.url,
            ]
            seconds[name].append(timed(ours if name == "streamlearn" else theirs, folder).seconds)
            assert len(cluster.read(target)) == _EVENTS
    rates = {name: _EVENTS / statistics.median(own) for name, own in seconds.items()}
    quix = rates["Quix Streams and river"]
    show(
        ("Contender", "Events a second", "Quix = 1"),
        ((name, f"{rate:,.0f}", f"{rate / quix:.2f}") for name, rate in rates.items()),
    )
