"""On a real broker: label topics, and one model for each partition."""

import json
import random
import signal
import time

import pytest

from streamlearn import StreamlearnError
from tests.connectors.kafka.stack import CLIENTS, Stack
from tests.support import cli, events, run, wait_for


def with_label_topic(stack, partitions=None, **join):
    labels = stack.kafka.topic(partitions or stack.partitions)
    section = {"column": "y", "join": {"source": stack.common | {"topic": labels}, **join}}
    stack.settings |= {"label": section, "time": "t"}
    return labels


def split(rows):
    happenings = [{k: v for k, v in row.items() if k != "y"} | {"t": row["id"]} for row in rows]
    return happenings, [{"id": row["id"], "t": row["id"] + 30, "y": row["y"]} for row in rows]


@CLIENTS
def test_three_workers_join_leave_die_and_freeze(kafka, tmp_path, start, client):
    source = {"session_timeout": "3s"}
    stack = Stack(kafka, tmp_path, client, 6, source, scale="per_partition", learners=["winnow"])
    topic, (happenings, labels) = with_label_topic(stack, wait="1d"), split(events(12_000))
    parts = [slice(at, at + 60) for at in range(0, 12_000, 60)]
    feeder = stack.trickle(
        [[(stack.input, happenings[p]), (topic, labels[p])] for p in parts], 0.25
    )

    def joined():
        worker = start("run", stack.config)
        wait_for(lambda: "Taking partition" in worker.log())
        time.sleep(2)
        return worker

    first, second, third = joined(), joined(), joined()
    second.terminate()
    assert second.wait(60) == 0
    second = joined()
    third.kill()
    third = joined()
    taken = second.log().count("Taking") + third.log().count("Taking")
    first.send_signal(signal.SIGSTOP)
    wait_for(lambda: second.log().count("Taking") + third.log().count("Taking") > taken)
    time.sleep(4)
    taken = first.log().count("Taking")
    first.send_signal(signal.SIGCONT)
    wait_for(lambda: first.log().count("Taking") > taken)
    feeder.hurry = True
    feeder.join()
    stack.wait_for_output(12_000)
    for worker in (first, second, third):
        worker.terminate()
    assert [worker.wait(60) for worker in (first, second, third)] == [0, 0, 0]
    summary = stack.run_to_end()
    assert (summary["learned"], summary["join"]["matched"]) == (12_000, 12_000)
    stack.assert_exactly_once(12_000, partitions=range(6))
    assert "24,000 read, 12,000 predicted, 12,000 learned" in cli("inspect", stack.config).stdout


def test_the_label_topic_must_be_partitioned_alike(kafka, tmp_path):
    stack = Stack(kafka, tmp_path, scale="per_partition")
    with_label_topic(stack, partitions=2)
    with pytest.raises(StreamlearnError, match="needs 3 partitions"):
        stack.run_to_end()


def test_from_state_seeds_every_partition_and_reports_name_theirs(kafka, tmp_path):
    stack, reports = (
        Stack(kafka, tmp_path, scale="per_partition", metrics={"every": 10}),
        kafka.topic(),
    )
    stack.settings["sinks"]["metrics"] = stack.common | {"topic": reports}
    run(events(500), id="id", learners=stack.settings["learners"], state=tmp_path / "history")
    stack.send(events(531)[501:])
    stack.run_to_end(from_state=tmp_path / "history")
    assert sorted(p["learned"] for p in stack.published()) == sorted([*range(500, 510)] * 3)
    assert sorted(r["partition"] for r in kafka.values(reports) if r["kind"] == "report") == [
        0,
        1,
        2,
    ]


@CLIENTS
def test_a_backlog_is_merged_by_time_so_that_no_label_comes_too_late(kafka, tmp_path, client):
    stack = Stack(kafka, tmp_path, client, batch={"size": 2000}, learners=["winnow"])
    topic, (happenings, labels) = with_label_topic(stack, wait="40s"), split(events(9000))
    padding = random.Random(0).randbytes(300).hex()
    stack.send(happenings)
    kafka.send(topic, [label | {"padding": padding} for label in labels], 2)
    join = stack.run_to_end()["join"]
    assert (join["matched"], join["expired"], join["unmatched_labels"]) == (9000, 0, 0)
    stack.assert_exactly_once(9000)


def test_a_rollback_after_a_crash_reaches_every_partition(kafka, tmp_path, start):
    rows = events(2400)
    stack = Stack(kafka, tmp_path, partitions=2, scale="per_partition", learners=["winnow"])
    stack.settings["state"] |= {"keep": "1d", "every": "1h"}
    stack.settings["source"] |= {"session_timeout": "6s"}
    stack.send(rows[:1000])
    stack.run_to_end()
    good = json.loads(cli("checkpoints", stack.config, "--json").stdout)[-1]
    stack.send([row | {"y": "ham" if row["y"] == "spam" else "spam"} for row in rows[1000:2000]])
    # Killed with the bad labels in the journal, and in no checkpoint.
    process = start("run", stack.config)
    stack.wait_for_output(2000)
    process.kill()
    assert cli("rollback", stack.config, "--to", good["id"]).returncode == 0
    stack.send(rows[2000:])
    stack.run_to_end()
    published = sorted(stack.published(), key=lambda own: own["id"])
    assert [own["id"] for own in published] == list(range(2400))
    right = [own["prediction"] == rows[own["id"]]["y"] for own in published]
    assert sum(right[1960:2000]) < 15 and sum(right[2000:2040]) > 33


@pytest.mark.parametrize(("key", "cause"), [("id", None), ("color", "Key the messages by 'color'")])
def test_a_window_s_key_must_not_be_spread_over_partitions(kafka, tmp_path, key, cause):
    window = {"type": "window", "key": key, "over": 5}
    stack = Stack(kafka, tmp_path, scale="per_partition", transforms=[window], learners=["winnow"])
    stack.send(events(300))
    if cause is None:
        assert stack.run_to_end()["predicted"] == 300
        return
    with pytest.raises(StreamlearnError, match=cause):
        stack.run_to_end()
    assert stack.published() == []


def test_labels_must_lie_in_their_events_partitions(kafka, tmp_path):
    stack = Stack(kafka, tmp_path, scale="per_partition")
    topic, (happenings, labels) = with_label_topic(stack, wait="1d"), split(events(300))
    stack.send(happenings)
    kafka.send(topic, labels, partitions=1)
    with pytest.raises(StreamlearnError, match="200 of 300 labels lie in another partition"):
        stack.run_to_end()
