"""On a real broker: what the rest of the connector relies on from either client library."""

import contextlib
import functools
from types import SimpleNamespace

import pytest
from confluent_kafka.admin import NewPartitions
from kafka import TopicPartition
from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.util import calc_crc32c

from streamlearn import StreamlearnError
from streamlearn.connectors.kafka import kafka_python, whole_batches
from streamlearn.connectors.kafka.client import Outgoing
from streamlearn.connectors.kafka.connection import Connection
from streamlearn.connectors.kafka.libraries import client_for
from streamlearn.contracts.errors import Disconnected
from tests.connectors.kafka.stack import CLIENTS, Stack
from tests.support import events, wait_for


@CLIENTS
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


@pytest.mark.parametrize("is_sticky", [False, True])
def test_a_join_that_outlasts_a_poll_is_not_forgotten(kafka, monkeypatch, is_sticky):
    monkeypatch.setattr(kafka_python, "_MEMBER_POLL_MS", 1)
    topic, client = kafka.topic(), client_for(Connection.of(kafka.address, "kafka-python", None))

    def has(count):
        member._consumer._cluster.request_update()
        return member.assignment() == set(range(count))

    with contextlib.closing(client.member(topic, topic, 10, is_sticky)) as member:
        for count in range(1, 5):
            wait_for(functools.partial(has, count), 30, pause=0)
            kafka.admin.create_partitions([NewPartitions(topic, count + 1)])[topic].result(30)


def test_whole_batches_are_the_default(kafka, tmp_path, monkeypatch):
    stack = Stack(kafka, tmp_path)
    for number, compression in enumerate(("none", "gzip", "snappy", "lz4", "zstd")):
        stack.send(events(500)[100 * number :][:100], compression_type=compression)
    monkeypatch.delattr("kafka.KafkaProducer.send")
    monkeypatch.delattr("streamlearn.connectors.kafka.kafka_python._message")
    stack.run_to_end()
    stack.assert_exactly_once(500)


def test_a_limit_that_the_sink_cannot_see_stops_the_run_once(kafka, tmp_path, monkeypatch):
    monkeypatch.setattr(kafka_python._KafkaPythonAdmin, "largest_batch", lambda *_: None)
    stack = Stack(kafka, tmp_path, partitions=1, learners=["winnow"])
    stack.settings["sinks"]["predictions"]["topic"] = kafka.topic(**{"max.message.bytes": "3000"})
    stack.send(events(300))
    with pytest.raises(StreamlearnError, match="max_bytes"):
        stack.run_to_end()


def test_a_control_batch_that_compaction_has_emptied_is_passed_over():
    builder = DefaultRecordBatchBuilder(2, 0, True, 7, 0, 0, 1000)
    batch = builder.build()
    batch[22] |= 0x20
    batch[17:21] = calc_crc32c(bytes(batch[21:])).to_bytes(4, "big")
    aborted = [SimpleNamespace(producer_id=8, first_offset=50)]
    kind = whole_batches.WholeBatches
    records = kind(
        0,
        TopicPartition("t", 0),
        MemoryRecords(bytes(batch)),
        isolation_level=1,
        aborted_transactions=aborted,
    )
    assert (records.take(10), records.next_fetch_offset) == ([], 1)
