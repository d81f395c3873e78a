"""On a real broker: what the rest of the connector relies on from either client library."""

import pytest

from streamlearn.connectors.kafka import record_codec, seams
from streamlearn.connectors.kafka.client import Outgoing
from streamlearn.connectors.kafka.connection import Connection
from streamlearn.connectors.kafka.libraries import client_for
from streamlearn.contracts.errors import Disconnected
from tests.connectors.kafka.stack import PATHS, Stack
from tests.support import events


@PATHS
def test_being_fenced_with_records_in_flight_is_a_disconnection(kafka, client):
    topic, connection = kafka.topic(), Connection.of(kafka.address, client, None)
    batch = Outgoing(topic, [b"{}"] * 50, [None] * 50, [0] * 50)
    old = client_for(connection).producer(topic, topic, 1000)
    old.transact([batch], {}, "")
    new = client_for(connection).producer(topic, topic, 1000)
    with pytest.raises(Disconnected), connection.explaining("commit a transaction"):
        old.transact([batch], {}, "")
    old.close()
    new.close()
    assert len(kafka.read(topic)) == 50


def test_seams_that_are_not_as_expected_are_left_alone(kafka, tmp_path, monkeypatch, caplog):
    stack = Stack(kafka, tmp_path)
    stack.send(events(300))
    monkeypatch.setattr(seams, "_round_trip", seams._round_trip.__wrapped__)
    monkeypatch.setattr(record_codec, "BATCH_HEADER", 60)
    stack.run_to_end()
    assert "messages are handled one at a time" in caplog.text
    stack.assert_exactly_once(300)


def test_whole_batches_are_the_default(kafka, tmp_path, monkeypatch):
    stack = Stack(kafka, tmp_path)
    for number, compression in enumerate(("none", "gzip", "snappy", "lz4", "zstd")):
        stack.send(events(500)[100 * number :][:100], compression_type=compression)
    monkeypatch.delattr("kafka.KafkaProducer.send")
    monkeypatch.delattr("streamlearn.connectors.kafka.kafka_python._message")
    stack.run_to_end()
    stack.assert_exactly_once(500)
