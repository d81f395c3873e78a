"""On a real broker: when the learner, or the broker, stops for a long time."""

import contextlib
import json
import subprocess
import threading
import time

from streamlearn.connectors.kafka import confluent, kafka_python, transaction
from streamlearn.pipeline.pipeline import Pipeline
from tests.connectors.kafka.stack import CLIENT_NAMES, CLIENTS, Stack
from tests.support import events, wait_for, write_config


def shorten_the_poll_interval(monkeypatch, milliseconds):
    times = {"max.poll.interval.ms": milliseconds, "session.timeout.ms": milliseconds}
    times["heartbeat.interval.ms"] = milliseconds // 4
    keywords = {name.replace(".", "_"): value for name, value in times.items()}
    python, native = kafka_python.KafkaPythonClient._reader, confluent.ConfluentClient._reader
    monkeypatch.setattr(
        kafka_python.KafkaPythonClient, "_reader", lambda *a, **k: python(*a, **k | keywords)
    )
    monkeypatch.setattr(
        confluent.ConfluentClient, "_reader", lambda *a: native(*a[:-1], a[-1] | times)
    )


def before_third_batch(monkeypatch, action):
    process = Pipeline.process

    def interrupted(self, chunk):
        calls.append(chunk)
        if len(calls) == 3:
            action()
        return process(self, chunk)

    calls = []
    monkeypatch.setattr(Pipeline, "process", interrupted)


@CLIENTS
def test_a_batch_longer_than_the_poll_interval(kafka, tmp_path, monkeypatch, caplog, client):
    stack = Stack(kafka, tmp_path, client)
    stack.send(events(1000))
    shorten_the_poll_interval(monkeypatch, 1000)
    before_third_batch(monkeypatch, lambda: time.sleep(3))
    stack.run_to_end()
    assert "resuming from the last checkpoint" not in caplog.text
    stack.assert_exactly_once(1000)


def test_a_commit_that_gets_no_answer_is_given_up(own_broker, tmp_path, monkeypatch, caplog):
    stack = Stack(own_broker, tmp_path)
    stack.send(events(1000))
    monkeypatch.setattr(transaction, "TRANSACTION_SECONDS", 0)

    def freeze_until_given_up():
        with own_broker.frozen():
            is_frozen.set()
            wait_for(lambda: "no answer in time" in caplog.text, 30)

    is_frozen, freezer = threading.Event(), threading.Thread(target=freeze_until_given_up)
    before_third_batch(monkeypatch, lambda: (freezer.start(), is_frozen.wait()))
    stack.run_to_end()
    freezer.join()
    assert "cannot commit a transaction (no answer in time)" in caplog.text
    stack.assert_exactly_once(1000)


class Flood(threading.Thread):
    """Writes to a process as fast as it will read."""

    def __init__(self, process):
        super().__init__(daemon=True)
        self.process, self.written, self.is_on = process, 0, threading.Event()
        self.start()

    def run(self):
        block = "".join(json.dumps(row) + "\n" for row in events(500)).encode()
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(block)
            self.is_on.wait()
            while True:
                self.written += self.process.stdin.write(block)

    def is_held_up(self):
        before = self.written
        time.sleep(2)
        return before == self.written


def test_input_is_not_read_ahead_of_a_silent_broker(own_broker, tmp_path, start):
    floods = []
    for client in CLIENT_NAMES:
        topic = own_broker.topic()
        sink = {"type": "kafka", "brokers": own_broker.address, "topic": topic, "client": client}
        source = {"type": "file", "path": "-", "format": "jsonl"}
        config = write_config(tmp_path / client, source=source, sinks={"predictions": sink})
        floods.append(Flood(start("run", config, stdin=subprocess.PIPE, bufsize=0)))
        wait_for(lambda topic=topic: len(own_broker.read(topic)) == 500)
    with own_broker.frozen():
        for flood in floods:
            flood.is_on.set()
        wait_for(lambda: all(flood.is_held_up() for flood in floods), 20)
        for flood in floods:
            assert flood.process.poll() is None
            assert 0 < flood.written < 8 << 20
            flood.process.terminate()
        for flood in floods:
            assert flood.process.wait(30) == 1
            assert "cannot write to" in flood.process.log()
