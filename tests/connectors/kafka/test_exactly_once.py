"""On a real broker: whatever happens to one worker, each event is predicted and learned once."""

import itertools
import json
import random
import shutil
import signal
import sys
import time

import confluent_kafka
import msgspec
import pytest

from streamlearn import StreamlearnError
from streamlearn.state.checkpoints import Checkpoints
from streamlearn.state.saved import Checkpoint
from tests.connectors.kafka.stack import CLIENT_NAMES, CLIENTS, Stack
from tests.support import checkpoint_files, cli, events, read_jsonl, wait_for, write_config

CRASHING = (sys.executable, "-m", "tests.connectors.kafka.crashing")


def journal_end(stack):
    lane = confluent_kafka.TopicPartition(f"{stack.group}.journal", 0)
    try:
        return stack.watcher.get_watermark_offsets(lane, 5)[1]
    except confluent_kafka.KafkaException:
        return 0


@pytest.mark.parametrize(
    ("client", "kills"),
    [("kafka-python", 10), ("confluent", 6)],
)
def test_kills_at_random(kafka, tmp_path, start, client, kills):
    stack, draw = Stack(kafka, tmp_path, client), random.Random(0)
    rows = events(500 * (kills + 1))
    stack.watcher = kafka.consumer()
    for number in range(kills):
        stack.send(rows[500 * number : 500 * (number + 1)])
        before, process = journal_end(stack), start("run", stack.config)
        wait_for(lambda before=before: journal_end(stack) > before + 2)
        time.sleep(draw.uniform(0, 0.4))
        process.kill()
        assert process.wait() == -signal.SIGKILL
    stack.watcher.close()
    stack.send(rows[500 * kills :])
    stack.run_to_end()
    stack.assert_exactly_once(len(rows))


def uncommitted(stack):
    return len(stack.kafka.read(stack.output, "read_uncommitted")) - len(stack.published())


def test_a_kill_at_each_point_of_the_protocol(kafka, tmp_path, start):
    stack = Stack(kafka, tmp_path, state={"path": str(tmp_path / "state"), "every": "1h"})
    points = [("before-first-snapshot", 1), ("mid-snapshot", 3), ("after-rename", 1)]
    points += [("after-commit", 4), ("during-replay", 1), ("after-poll", 5), ("mid-send", 4)]
    points += [("after-offsets", 2), ("during-commit", 3), ("mid-snapshot", 3)]
    rows = events(400 * len(points))
    for number, (point, call) in enumerate(points):
        stack.send(rows[400 * number : 400 * (number + 1)])
        # An earlier kill may have cut a commit short, and left its batch aborted.
        aborted = uncommitted(stack) if point == "mid-send" else 0
        assert start(point, call, "run", stack.config, command=CRASHING).wait(90) < 0, point
        if point == "mid-send":
            assert 0 < uncommitted(stack) <= aborted + stack.settings["batch"]["size"]
    stack.run_to_end()
    stack.assert_exactly_once(len(rows))


@pytest.mark.parametrize("fault", ["lost-reply", "timeout"])
def test_it_recovers_by_itself_from_a_commit_of_unknown_outcome(kafka, tmp_path, start, fault):
    stack = Stack(kafka, tmp_path, source={"stop": "end"})
    stack.send(events(1000))
    process = start(fault, 4, "run", stack.config, command=CRASHING)
    assert process.wait(120) == 0
    assert "resuming from the last checkpoint" in process.log()
    stack.assert_exactly_once(1000)


def test_a_broker_restart_in_the_middle_of_a_transaction(own_broker, tmp_path, start):
    stacks = [Stack(own_broker, tmp_path / client, client) for client in CLIENT_NAMES]
    doomed = [Stack(own_broker, tmp_path / f"stopped-{client}", client) for client in CLIENT_NAMES]
    rows = events(6000)
    for stack in (*stacks, *doomed):
        stack.send(rows[:100])
    processes = [start("stall", 12, "run", stacks[0].config, command=CRASHING)]
    processes += [start("run", stack.config) for stack in (stacks[1], *doomed)]
    for stack in (*stacks, *doomed):
        stack.wait_for_output(100)
    for stack in stacks:
        stack.send(rows[100:5000])
    wait_for(lambda: "stalled" in processes[0].log())
    own_broker.kill()
    try:
        time.sleep(1)
        for process in processes[2:]:
            process.terminate()
        assert [process.wait(30) for process in processes[2:]] == [0, 0]
    finally:
        own_broker.start()
    for stack, process in zip(stacks, processes, strict=False):
        stack.send(rows[5000:])
        stack.wait_for_output(6000)
        process.terminate()
        assert process.wait(60) == 0
        stack.assert_exactly_once(6000)


@CLIENTS
def test_a_second_copy_fences_a_frozen_first_which_then_exits(kafka, tmp_path, start, client):
    stack, rows = Stack(kafka, tmp_path / "first", client), events(1500)
    stack.send(rows[:500])
    first = start("run", stack.config)
    stack.wait_for_output(500)
    assert "Another run is using" in cli("run", stack.config).stderr
    first.send_signal(signal.SIGSTOP)
    stack.folder = shutil.copytree(stack.folder, tmp_path / "second")
    stack.settings["state"]["path"] = str(stack.folder / "state")
    second = start("run", write_config(stack.folder, **stack.settings))
    stack.send(rows[500:1000])
    stack.wait_for_output(1000)
    first.send_signal(signal.SIGCONT)
    stack.send(rows[1000:])
    assert first.wait(90) == 1
    assert "Another copy has taken over" in first.log()
    stack.wait_for_output(1500)
    second.send_signal(signal.SIGINT)
    assert second.wait(30) == 0
    stack.assert_exactly_once(1500)


@CLIENTS
def test_aborted_input_and_trailing_markers(kafka, tmp_path, client):
    stack, rows = Stack(kafka, tmp_path, client), events(600)
    producer = kafka.producer(transactional_id=stack.input)
    producer.init_transactions(30)
    for start, is_kept in itertools.product(range(0, 600, 200), (True, False)):
        producer.begin_transaction()
        for row in rows[start : start + 200]:
            producer.produce(stack.input, json.dumps(row), partition=row["id"] % 2)
        producer.flush()
        (producer.commit_transaction if is_kept else producer.abort_transaction)(30)
        if start == 0 and not is_kept:
            wait_for(lambda: len(kafka.read(stack.input)) == 200)
            stack.run_to_end()
            shutil.copytree(tmp_path / "state", tmp_path / "backup")
    wait_for(lambda: len(kafka.read(stack.input)) == 600)
    stack.run_to_end()
    shutil.rmtree(tmp_path / "state")
    shutil.move(tmp_path / "backup", tmp_path / "state")
    assert stack.run_to_end()["read"] == 600
    stack.assert_exactly_once(600)


@CLIENTS
def test_a_damaged_missing_or_foreign_checkpoint(kafka, tmp_path, client):
    stack, rows, state = Stack(kafka, tmp_path, client), events(900), tmp_path / "state"
    stack.send(rows[:600])
    stack.run_to_end()
    checkpoint_files(state)[0].write_bytes(b"PK")
    stack.send(rows[600:])
    stack.run_to_end()
    stack.assert_exactly_once(900)
    shutil.move(state, tmp_path / "old")
    with pytest.raises(StreamlearnError, match="has already processed records"):
        stack.run_to_end()
    assert stack.run_to_end(fresh=True)["read"] == 900
    stack.settings["state"]["path"] = str(tmp_path / "old")
    with pytest.raises(StreamlearnError, match="another state folder"):
        stack.run_to_end()


def test_a_checkpoint_ahead_of_the_commits_or_past_the_journal_is_refused(kafka, tmp_path):
    stack, store = Stack(kafka, tmp_path), Checkpoints.in_folder(tmp_path / "state")
    stack.send(events(300))
    stack.run_to_end()
    saved = store.load()

    def save_as_of(batch, commits):
        draft = store.draft(
            msgspec.convert(saved | {"source": saved["source"] | {"batch": batch}}, Checkpoint)
        )
        store.save(draft, store.next_name(store.names(), commits))

    save_as_of(99, 99)
    with pytest.raises(StreamlearnError, match="ahead of"):
        stack.run_to_end()
    save_as_of(1, 100)
    with pytest.raises(StreamlearnError, match="journal does not hold every batch"):
        stack.run_to_end()


def test_a_file_sink_beside_a_topic_is_rebuilt_by_the_replay(kafka, tmp_path, start):
    stack, reports = Stack(kafka, tmp_path, metrics={"every": 50}), tmp_path / "metrics.jsonl"
    stack.settings["sinks"]["metrics"] = {"type": "file", "path": str(reports)}
    stack.settings["learners"], stack.settings["state"]["every"] = ["winnow"], "1h"
    stack.send(events(1000))
    assert start("after-commit", 6, "run", stack.config, command=CRASHING).wait(90) < 0
    stack.run_to_end()
    counts = [report["read"] for report in read_jsonl(reports)]
    assert counts == list(range(50, 1001, 50))


@CLIENTS
def test_at_least_once_may_repeat_but_never_learns_twice(kafka, tmp_path, start, client):
    stack = Stack(kafka, tmp_path, client, guarantee="at_least_once")
    stack.settings["state"]["every"] = "1h"
    stack.send(events(1000))
    process = start("run", stack.config)
    stack.wait_for_output(1000)
    process.kill()
    process.wait()
    assert stack.run_to_end()["learned"] == 1000
    ids = [p["id"] for p in stack.published()]
    assert set(ids) == set(range(1000)) and len(ids) > 1000
    assert f"{stack.group}.journal" not in kafka.admin.list_topics(timeout=10).topics


def test_a_replay_runs_under_the_config_that_made_it(kafka, tmp_path, start):
    stack = Stack(kafka, tmp_path, state={"path": str(tmp_path / "state"), "every": "1h"})
    rows = events(610)
    stack.send(rows[:600])
    process = start("run", stack.config)
    stack.wait_for_output(600)
    process.kill()
    process.wait()
    stack.send(rows[600:])
    stack.settings["learn"] = False
    assert stack.run_to_end()["learned"] == 600
    learned = sorted(own["learned"] for own in stack.published())
    assert learned == [*range(600), *[600] * 10]
