"""State in a bucket, on a real server."""

import json
import os
import random
import re
import shutil
import signal

import httpx
import pytest

import streamlearn
from streamlearn import Disconnected, StreamlearnError
from streamlearn.config.operation import StateSettings
from streamlearn.state.checkpoints import Checkpoints
from streamlearn.state.saved import Checkpoint
from tests.connectors.kafka.stack import Stack
from tests.support import (
    cli,
    events,
    file_sinks,
    late_labels,
    run,
    wait_for,
    write_config,
    write_jsonl,
)


def test_kills_with_the_local_disk_wiped_between_them(tmp_path, s3, kafka, start):
    stream = late_labels(events(45_000), 20_000)
    state = {"path": s3.new_path(), "every": "300ms"}
    label = {"column": "y", "join": {}}
    stack = Stack(kafka, tmp_path, partitions=1, label=label, state=state, scale="per_partition")
    stack.settings |= {"learners": ["winnow"], "batch": {"size": 300}, "http": {"port": 0}}
    stack.settings["source"] |= {"session_timeout": "6s"}
    stack.send(stream)
    disk, draw = tmp_path / "disk", random.Random(0)
    for goal in sorted(draw.randrange(15_000, 60_000) for _ in range(4)):
        disk.mkdir()
        process = start("run", stack.config, env=os.environ | {"TMPDIR": str(disk)})
        url = address_of(process)
        wait_for(lambda url=url, goal=goal: read_so_far(url) >= goal, pause=0.1)
        process.kill()
        process.wait()
        shutil.rmtree(disk)
    summary = stack.run_to_end()
    assert summary["join"]["matched"] == 25_000
    assert stack.published() == streamlearn.Session(stack.settings | {"batch": {}}).push(stream)
    assert not (tmp_path / "state").exists()


def address_of(process):
    return wait_for(lambda: re.search(r"http://\S+/", process.log()))[0]


def read_so_far(url):
    return httpx.get(f"{url}view").json().get("summary", {}).get("read", 0)


def metric(url, name):
    return float(re.search(rf"^streamlearn_{name} (.*)", httpx.get(f"{url}metrics").text, re.M)[1])


def test_a_store_that_hangs_delays_checkpoints_and_nothing_else(tmp_path, s3, start):
    rows = events(300)
    data = write_jsonl(tmp_path / "events.jsonl", rows[:100])
    source = {"type": "file", "path": data.name, "follow": True}
    state = {"path": s3.new_path(), "every": "100ms"}
    config = write_config(
        tmp_path, source=source, sinks=file_sinks(), state=state, http={"port": 0}
    )
    process = start("run", config)
    url = address_of(process)
    wait_for(lambda: '"read": 100' in cli("checkpoints", config, "--json").stdout)
    s3.freeze()
    for stop in (200, 300):
        with data.open("a") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows[stop - 100 : stop])
        wait_for(lambda stop=stop: read_so_far(url) == stop, seconds=15)
    wait_for(lambda: metric(url, "checkpoint_failures_total"), pause=0.5)
    assert metric(url, "checkpoint_age_seconds") > 15
    assert "nothing is lost" in process.log()
    s3.thaw()
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 0
    assert json.loads(cli("checkpoints", config, "--json").stdout)[-1]["read"] == 300


@pytest.mark.parametrize("place", ["folder", "bucket"])
def test_a_worker_that_wakes_harms_nothing_that_its_successor_needs(tmp_path, place, request):
    path = request.getfixturevalue("s3").new_path() if place == "bucket" else tmp_path
    frozen, successor = (Checkpoints.of(StateSettings(path=path), True) for _ in range(2))

    def save(worker, commits, parts):
        name = worker.next_name(worker.names(), commits)
        worker.save(worker.draft(Checkpoint(0, None, {"parts": parts})), name)
        worker.thin(spared=())

    inherited = frozen.parts.add("waiting", b"inherited")
    save(frozen, 1, [inherited])
    parts = [*successor.load()["pipeline"]["parts"], successor.parts.add("waiting", b"new")]
    # What it had under way, and one more, in both of which the inherited part has expired.
    save(frozen, 2, [])
    save(frozen, 3, [])
    for commits in (4, 5):
        save(successor, commits, parts)
    save(frozen, 3, [])
    with pytest.raises(Disconnected):
        frozen.save(frozen.draft(Checkpoint(0, None, {})), successor.names()[0])
    on_a_new_machine = Checkpoints.of(StateSettings(path=path), True).load()
    assert [part.read() for part in on_a_new_machine["pipeline"]["parts"]] == [b"inherited", b"new"]


def test_seeding_from_a_bucket_and_starting_afresh_in_one(s3):
    rows, old, new = events(300), s3.new_path(), s3.new_path()
    run(rows, id="id", state=old)
    assert (
        run(events(305)[300:], id="id", state=new, from_state=old).predictions[0]["learned"] == 300
    )
    assert run(rows[:5], id="id", state=old, fresh=True).predictions[0]["learned"] == 0


def test_a_wrong_bucket_or_key_is_named(s3, monkeypatch):
    with pytest.raises(StreamlearnError, match=r"s3://absent/live.*NoSuchBucket"):
        run(events(3), state="s3://absent/live")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(StreamlearnError, match="AWS_SECRET_ACCESS_KEY"):
        run(events(3), state=s3.new_path())
