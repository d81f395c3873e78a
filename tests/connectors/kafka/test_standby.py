"""On a real broker: copies that elect one to run."""

import json
import signal

import httpx

from tests.broker.server import free_port
from tests.connectors.kafka.stack import CLIENTS, Stack
from tests.support import cli, events, wait_for
from tests.tables.test_on_kafka import produce, sizes, with_shops


def copy_of(stack, start, *options):
    """Returns once it stands by, or runs."""
    port = free_port()
    process = start("run", stack.config, "--set", f"http.port={port}", *options)
    wait_for(lambda: "Dashboard" in process.log())
    process.get = lambda path: httpx.get(f"http://127.0.0.1:{port}/{path}")
    process.post = lambda record: httpx.post(f"http://127.0.0.1:{port}/events", json=record)
    process.reason = lambda: process.get("ready").json()["reason"]
    wait_for(lambda: (process.reason() or "standby").startswith("standby"))
    return process


@CLIENTS
def test_a_standby_takes_over_unnoticed_from_a_kill_a_freeze_and_a_stop(
    kafka, tmp_path, start, client
):
    stack = Stack(kafka, tmp_path, client, 2, {"session_timeout": "3s"}, standby=True)
    stack.settings |= {"label": {"column": "y", "delay": 300}, "learners": ["winnow"]}
    rows = events(6000)
    first = copy_of(stack, start)
    wait_for(lambda: first.reason() is None)
    feeder = stack.trickle([[(stack.input, rows[at : at + 30])] for at in range(0, 6000, 30)], 0.2)
    second = copy_of(stack, start)
    assert second.get("ping").status_code == 200 and second.get("ready").status_code == 503
    assert first.reason() is None

    first.send_signal(signal.SIGSTOP)
    wait_for(lambda: second.reason() is None)
    first.send_signal(signal.SIGCONT)
    wait_for(lambda: (first.reason() or "").startswith("standby") and second.reason() is None)
    second.kill()
    wait_for(lambda: first.reason() is None)
    third = copy_of(stack, start)
    first.terminate()
    assert first.wait(60) == 0
    feeder.hurry = True
    feeder.join()
    stack.wait_for_output(6000)
    third.terminate()
    assert third.wait(60) == 0
    stack.assert_exactly_once(6000)


def test_a_standby_follows_a_rollback_and_brings_its_own_config(kafka, tmp_path, start):
    rows = events(2400)
    stack = Stack(kafka, tmp_path, partitions=1, standby=True, learners=["winnow"])
    stack.settings["state"] |= {"keep": "1d"}
    stack.send(rows[:1000])
    stack.run_to_end()
    good = json.loads(cli("checkpoints", stack.config, "--json").stdout)[-1]
    old = copy_of(stack, start)
    wait_for(lambda: old.reason() is None)
    stack.settings["sinks"]["predictions"]["explain"] = 1
    new = copy_of(stack, start)
    stack.send([row | {"y": "ham" if row["y"] == "spam" else "spam"} for row in rows[1000:2000]])
    stack.wait_for_output(2000)
    assert cli("rollback", stack.config, "--to", good["id"]).returncode == 0
    wait_for(lambda: "Rolled back" in old.log() and "Loading it" in new.log())
    old.terminate()
    assert old.wait(60) == 0
    stack.send(rows[2000:])
    stack.wait_for_output(2400)
    published = stack.published()
    right = [own["prediction"] == rows[own["id"]]["y"] for own in published]
    assert sum(right[1960:2000]) < 15 and sum(right[2000:2040]) > 33
    assert ["explain" in own for own in published] == [False] * 2000 + [True] * 400
    assert "Rolled back" not in new.log()


def test_a_standby_keeps_up_with_tables_and_posted_records(kafka, tmp_path, start):
    stack, topic = with_shops(kafka, tmp_path)
    stack.settings |= {"standby": True, "http": {"ingest": True}}
    stack.settings["source"]["session_timeout"] = "3s"
    stack.settings["state"]["every"] = "1h"
    first = copy_of(stack, start)
    wait_for(lambda: first.reason() is None)
    second = copy_of(stack, start)
    for number, size in enumerate((1.5, 20)):
        produce(kafka, topic, [("a", {"name": "a", "size": size})])
        stack.send([{"id": number, "shop": "a", "y": number}])
        stack.wait_for_output(number + 1)
    posted = {"id": 2, "shop": "a", "y": 1}
    answer = first.post(posted).json()
    assert second.post(posted).status_code == 503
    first.kill()
    wait_for(lambda: second.reason() is None)
    assert second.post(posted).json() == answer
    stack.send([{"id": 3, "shop": "a", "y": 0}])
    stack.wait_for_output(4)
    assert sizes(stack) == [1.5, 20, 20, 20]
    assert [p["learned"] for p in stack.published()] == [0, 1, 2, 3]
