"""What the tests of formats and envelopes share."""

import gzip
import json

from tests.connectors.kafka.stack import Stack
from tests.support import ROOT, events, run

ROWS = [row | {"size": None} if row["id"] % 9 == 4 else row for row in events(200)]

DEBEZIUM = ROOT / "tests/fixtures/debezium"
TABLE = json.loads((DEBEZIUM / "rows.json").read_text())
CHANGES = [
    line.split(b"\t")
    for line in gzip.decompress((DEBEZIUM / "changes.tsv.gz").read_bytes()).splitlines()
]


def stack_of(kafka, folder, client="kafka-python", registry=None, **source):
    stack = Stack(kafka, folder, client, partitions=1, source=source, learners=["linear"])
    if registry:
        stack.settings["source"]["registry"] = {"url": registry.url}
    return stack


def send(stack, values, keys=None, **options):
    producer = stack.kafka.producer()
    for value, key in zip(values, keys or [None] * len(values), strict=True):
        producer.produce(stack.input, None if value == b"null" else value, key, 0, **options)
    assert producer.flush(30) == 0


def plain(rows, **config):
    return run(rows, **{"id": "id", "learners": ["linear"]} | config).predictions


def reasons(stack):
    return [letter["reason"] for letter in stack.kafka.values(stack.rejected)]


def raw_output(stack):
    return [message.value() for message in stack.kafka.read(stack.output)]


def fields_of(stack, *names):
    stack.settings["sinks"]["predictions"]["include"] = list(names)
    stack.run_to_end()
    assert not reasons(stack)
    return [p["fields"] for p in stack.published()]
