"""On a real broker: recreated topics, expired journals, refused settings and small limits."""

import contextlib
import random
import signal
import socket
import threading

import confluent_kafka
import pytest
from confluent_kafka import admin

from streamlearn import Disconnected, StreamlearnError
from streamlearn.connectors.kafka.connection import Connection
from tests.broker.security import PASSWORD, TRUSTED_USER
from tests.connectors.kafka.stack import CLIENTS, Stack
from tests.support import events, wait_for


def recreate(stack):
    stack.kafka.admin.delete_topics([stack.input])[stack.input].result(30)
    wait_for(lambda: stack.input not in stack.kafka.admin.list_topics(timeout=10).topics)
    stack.kafka.topic(stack.partitions, stack.input)


@CLIENTS
@pytest.mark.parametrize("when", ["between runs", "during a run"])
def test_an_input_that_is_made_again_and_refilled_is_a_gap(kafka, tmp_path, start, client, when):
    stack, rows = Stack(kafka, tmp_path, client), events(900)
    stack.settings["state"]["every"] = "1h"
    stack.send(rows[:300])
    process = start("run", stack.config)
    stack.wait_for_output(300)
    process.send_signal(signal.SIGSTOP if when == "during a run" else signal.SIGKILL)
    recreate(stack)
    stack.send(rows[300:])
    if when == "during a run":
        process.send_signal(signal.SIGCONT)
        assert process.wait(60) == 1 and "recreated" in process.log()
    with pytest.raises(StreamlearnError, match="was deleted and recreated"):
        stack.run_to_end()
    stack.run_to_end({"on_gap": "skip"})
    assert sorted(p["id"] for p in stack.published()) == list(range(900))


@CLIENTS
def test_a_clean_stop_outlives_its_journal_and_offsets(kafka, tmp_path, client):
    stack, rows = Stack(kafka, tmp_path, client), events(600)
    stack.send(rows[:300])
    stack.run_to_end()
    journal = f"{stack.group}.journal"
    resource = admin.ConfigResource("topic", journal)
    config = kafka.admin.describe_configs([resource])[resource].result(30)
    everything = confluent_kafka.TopicPartition(journal, 0, confluent_kafka.OFFSET_END)
    for done in (
        *kafka.admin.delete_records([everything]).values(),
        *kafka.admin.delete_consumer_groups([stack.group]).values(),
    ):
        done.result(30)
    stack.send(rows[300:])
    stack.run_to_end()
    assert sorted(p["id"] for p in stack.published()) == list(range(600))
    assert config["retention.ms"].value == "-1"


def test_the_client_can_be_changed_either_way(kafka, tmp_path):
    stack, rows = Stack(kafka, tmp_path), events(600)
    for number, client in enumerate(["kafka-python", "confluent", "kafka-python"]):
        stack.send(rows[200 * number : 200 * (number + 1)])
        stack.run_to_end({"client": client})
    stack.assert_exactly_once(600)


@CLIENTS
@pytest.mark.parametrize(
    ("source", "setting"),
    [({"session_timeout": "500ms"}, "`session_timeout`"), ({"group": "fraud team"}, "`group`")],
)
def test_a_setting_that_the_broker_refuses_is_named(
    kafka, tmp_path, start, client, source, setting
):
    stack = Stack(kafka, tmp_path, client, source=source, scale="per_partition")
    process = start("run", stack.config)
    assert process.wait(40) in (1, 2)
    assert setting in process.log() and "Traceback" not in process.log()


@CLIENTS
def test_a_name_in_an_error_does_not_make_it_last(client):
    failure = confluent_kafka.KafkaError(
        confluent_kafka.KafkaError._TRANSPORT, "card-authorization:9092: refused"
    )
    error = (
        confluent_kafka.KafkaException(failure)
        if client == "confluent"
        else OSError("card-authorization")
    )
    with (
        pytest.raises(Disconnected),
        Connection.of("127.0.0.1:9092", client, None).explaining("read"),
    ):
        raise error


def drop_at_the_handshake(listener, broker):
    """Passes each connection on to the broker, and cuts it at its first SASL request."""

    def pump(source, target, cuts):
        with source, target:
            while (data := source.recv(65536)) and not (cuts and data[4:6] == b"\x00\x11"):
                target.sendall(data)
            source.shutdown(socket.SHUT_RDWR)

    def quietly(*arguments):
        with contextlib.suppress(OSError):
            pump(*arguments)

    with contextlib.suppress(OSError):
        while True:
            near, far = listener.accept()[0], socket.create_connection(broker)
            for ends in ((near, far, True), (far, near, False)):
                threading.Thread(target=quietly, args=ends, daemon=True).start()


@CLIENTS
def test_a_connection_that_drops_in_the_handshake_may_pass(own_broker, tmp_path, client):
    stack, (host, port) = Stack(own_broker, tmp_path, client), own_broker.address.split(":")
    security = {"protocol": "SASL_PLAINTEXT", "username": TRUSTED_USER, "password": PASSWORD}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(
            target=drop_at_the_handshake, args=(listener, (host, int(port))), daemon=True
        ).start()
        stack.settings["sinks"] = {}
        with pytest.raises(Disconnected):
            stack.run_to_end(
                {"brokers": f"127.0.0.1:{listener.getsockname()[1]}", "security": security}
            )


@CLIENTS
def test_a_transaction_that_never_completes_is_named(kafka, tmp_path, client, monkeypatch):
    stack = Stack(kafka, tmp_path, client)
    stack.send(events(100))
    stack.run_to_end()
    hanging = kafka.producer(
        transactional_id=f"{stack.group}-hangs", transaction_timeout_ms=600_000
    )
    hanging.init_transactions(30)
    hanging.begin_transaction()
    hanging.produce(f"{stack.group}.journal", "{}", partition=0)
    hanging.flush()
    monkeypatch.setattr("streamlearn.connectors.kafka.takeover.STUCK_SECONDS", 0)
    monkeypatch.setattr("streamlearn.connectors.kafka.journal.TRANSACTION_SECONDS", 1)
    with pytest.raises(StreamlearnError, match=r"lasted too long.*KAFKA-20734") as caught:
        stack.run_to_end()
    assert not isinstance(caught.value, Disconnected)
    hanging.abort_transaction(30)
    assert stack.run_to_end()["read"] == 100


@CLIENTS
@pytest.mark.parametrize("guarantee", ["exactly_once", "at_least_once"])
def test_batches_fit_a_small_topic(kafka, tmp_path, client, guarantee):
    stack, rows = Stack(kafka, tmp_path, client, guarantee=guarantee, batch={}), events(3000)
    rows[5]["note"] = "x" * 30_000
    stack.output = kafka.topic(1, **{"max.message.bytes": "20000"})
    stack.settings["sinks"]["predictions"] |= {"topic": stack.output, "include": ["note"]}
    stack.send(rows)
    stack.run_to_end()
    assert sorted(p["id"] for p in stack.published()) == [n for n in range(3000) if n != 5]
    assert len(kafka.read(stack.rejected)) == 1


def test_reports_on_many_classes_reach_their_topic_or_stop_nothing(kafka, tmp_path, caplog):
    draw = random.Random(0)
    rows = [{"id": n, "color": "red", "y": f"class-{draw.randrange(150)}"} for n in range(2100)]
    for limit, reports in ((1_000_000, 2), (10_000, 0)):
        stack, topic = (
            Stack(kafka, tmp_path / str(limit), learners=["winnow"], batch={}),
            kafka.topic(),
        )
        stack.settings["sinks"]["metrics"] = stack.common | {"topic": topic, "max_bytes": limit}
        stack.send(rows)
        assert stack.run_to_end()["predicted"] == 2100
        assert len(kafka.read(topic)) == reports
    assert "The metrics sink left out" in caplog.text
