"""On a real broker: formats, odd messages, and messages for mistakes."""

import base64
import json
import time

import confluent_kafka
import pytest
from confluent_kafka import admin

from streamlearn import StreamlearnError
from tests.broker import server
from tests.connectors.kafka.stack import CLIENTS, Stack
from tests.support import cli, events, run, wait_for, write_csv


@CLIENTS
def test_odd_messages(kafka, tmp_path, client):
    stack = Stack(kafka, tmp_path, client, partitions=1, id=None)
    stack.settings["sinks"]["predictions"] |= {"include": ["note"], "max_bytes": 20_000}
    stack.settings["sinks"]["dead_letters"] |= {"max_bytes": 20_000}
    good, large = b'{"color": "red", "y": "spam"}', json.dumps({"note": "x" * 30_000}).encode()
    messages = [
        (good, b"\xff\xfe"),
        (None, b"gone"),
        (b'{"color": "caf\xe9"}', b"k"),
        (b'{"col', None),
    ]
    producer = kafka.producer()
    for value, key in [*messages, (large, None), (good + b"\n", None)]:
        producer.produce(stack.input, value, key, headers={"trace": b"\xff"})
    producer.flush()
    summary = stack.run_to_end()
    assert [summary[key] for key in ("read", "predicted", "skipped", "rejected")] == [6, 3, 1, 2]
    published = [(m.key(), json.loads(m.value())["id"]) for m in kafka.read(stack.output)]
    assert published == [(b"\xff\xfe", f"{stack.input}:0:0"), (None, f"{stack.input}:0:5")]
    latin, half, oversized = kafka.values(stack.rejected)
    assert base64.b64decode(latin["raw_base64"]) == messages[2][0]
    assert (half["position"], half["raw"]) == (f"{stack.input}:0:3", '{"col')
    assert "max_bytes" in oversized["reason"] and oversized["truncated"]


@CLIENTS
def test_compressed_topics_and_csv_values(kafka, tmp_path, client):
    source = {"format": "csv", "columns": ["id", "color", "size", "y"]}
    stack, rows = Stack(kafka, tmp_path, client, partitions=1, source=source), events(400)
    for number, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        producer = kafka.producer(compression_type=codec)
        for row in rows[100 * number : 100 * (number + 1)]:
            producer.produce(stack.input, ",".join(map(str, row.values())) + "\r\n")
        producer.flush()
    stack.run_to_end()
    expected = run(
        write_csv(tmp_path / "same.csv", rows), id="id", learners=stack.settings["learners"]
    )
    assert stack.published() == expected.predictions


@CLIENTS
def test_a_missing_topic_or_broker_gets_a_clear_message(kafka, tmp_path, client):
    stack = Stack(kafka, tmp_path, client)
    both_hints = f"has no topic .* Did you mean '{stack.input}'.* permissions"
    with pytest.raises(StreamlearnError, match=both_hints):
        stack.run_to_end({"topic": stack.input + "s"})
    stack.settings["sinks"]["predictions"]["topic"] = "nowhere"
    with pytest.raises(StreamlearnError, match="has no topic 'nowhere'"):
        stack.run_to_end()
    with pytest.raises(StreamlearnError, match=r"cannot connect .* Check that the broker is up"):
        stack.run_to_end({"brokers": f"127.0.0.1:{server.free_port()}"})


@CLIENTS
def test_records_lost_to_retention_stop_the_run_unless_skipped(kafka, tmp_path, client):
    stack, rows = Stack(kafka, tmp_path, client, partitions=1), events(300)
    stack.send(rows[:100])
    stack.run_to_end()
    stack.send(rows[100:])
    [removal] = kafka.admin.delete_records(
        [confluent_kafka.TopicPartition(stack.input, 0, 150)]
    ).values()
    removal.result(30)
    with pytest.raises(StreamlearnError, match=r"lost 50 needed offsets, 100 to 149.*on_gap"):
        stack.run_to_end()
    assert stack.run_to_end({"on_gap": "skip"})["read"] == 250


def test_added_partitions_reset_offsets_and_a_recreated_topic(kafka, tmp_path, caplog):
    stack, rows = Stack(kafka, tmp_path, partitions=2), events(400)
    stack.send(rows[:200])
    stack.run_to_end()
    reset = [confluent_kafka.TopicPartition(stack.input, 0, 0)]
    group = confluent_kafka.ConsumerGroupTopicPartitions(stack.group, reset)
    kafka.admin.alter_consumer_group_offsets([group])[stack.group].result(30)
    kafka.admin.create_partitions([admin.NewPartitions(stack.input, 4)])[stack.input].result(30)
    wait_for(
        lambda: len(kafka.admin.list_topics(stack.input, 5).topics[stack.input].partitions) == 4
    )
    kafka.send(stack.input, rows[200:], 4)
    stack.run_to_end()
    stack.assert_exactly_once(400)
    assert "changed from outside" in caplog.text
    kafka.admin.delete_topics([stack.input])[stack.input].result(30)
    time.sleep(0.5)
    kafka.topic(4, stack.input)
    with pytest.raises(StreamlearnError, match="recreated"):
        stack.run_to_end()


def test_start_latest_is_pinned_by_the_first_checkpoint(kafka, tmp_path):
    stack, rows = Stack(kafka, tmp_path, source={"start": "latest"}), events(200)
    stack.send(rows[:150])
    assert stack.run_to_end()["read"] == 0
    stack.send(rows[150:])
    assert stack.run_to_end()["read"] == 50


@CLIENTS
def test_nothing_is_committed_past_a_record_that_the_broker_refuses(kafka, tmp_path, client):
    stack = Stack(kafka, tmp_path, client, partitions=1)
    # A compacted topic refuses a message without a key.
    stack.settings["sinks"]["predictions"]["topic"] = kafka.topic(**{"cleanup.policy": "compact"})
    kafka.send(stack.input, [{"color": "red", "y": "spam"}])
    with pytest.raises(StreamlearnError, match="cannot commit"):
        stack.run_to_end()
    stack.settings["sinks"]["predictions"]["topic"] = stack.output
    assert stack.run_to_end()["learned"] == len(stack.published()) == 1


def test_replay_feeds_a_file_to_a_topic(kafka, tmp_path):
    rows, topic = events(50), kafka.topic(2)
    arguments = ("--to", topic, "--brokers", kafka.address, "--key", "color", "--rate", 5000)
    assert cli("replay", write_csv(tmp_path / "events.csv", rows), *arguments).returncode == 0
    found = {json.loads(m.value())["id"]: m.key().decode() for m in kafka.read(topic)}
    assert found == {str(row["id"]): row["color"] for row in rows}
