"""Waiting events on disk."""

import random
import resource
import signal

import numpy as np
import pytest

import streamlearn
from streamlearn import StreamlearnError, Strings
from streamlearn.parts import PartFolder
from streamlearn.pipeline.schedule import id_index
from streamlearn.pipeline.schedule.disk_store import DiskStore
from streamlearn.pipeline.schedule.segments import Waiting
from streamlearn.testing import MemorySink
from tests.support import (
    ROLES,
    cli,
    events,
    file_sinks,
    late_labels,
    run,
    small_segments,
    wait_for,
    write_config,
    write_jsonl,
)

JOIN = {"column": "y", "classes": ["ham", "spam"], "join": {"wait": 50_000, "otherwise": "ham"}}


def size_of(paths):
    return sum(path.stat().st_size for path in paths)


def arrivals(ids):
    texts = Strings.of([str(id) for id in ids])
    numbers = np.array(ids, np.int64)
    return Waiting.of(texts, numbers * 1.0, numbers, np.full(len(ids), np.nan), texts)


@pytest.mark.parametrize("hash_values", [3, 1 << 32])
def test_the_store_agrees_with_a_dict_even_when_hashes_collide(monkeypatch, hash_values):
    real = id_index._hash
    monkeypatch.setattr(
        id_index,
        "_hash",
        lambda *ids: (real(*ids).astype(np.int64) % hash_values | 1).astype(np.uint32),
    )
    draw, held, count, folder = random.Random(0), {}, 0, PartFolder()
    with small_segments(8):
        store = DiskStore(folder, in_time=True, is_indexed=True)
        for turn in range(300):
            new = list(range(count, count := count + draw.randrange(12)))
            store.add(arrivals(new))
            held |= dict.fromkeys(new)
            asked = draw.sample(range(count + 5), min(count, 30))
            found = store.find(id_index.Ids.of(Strings.of([str(id) for id in asked])))
            places = found["place"]
            ids = [asked[number] for number in found["key"]]
            assert sorted(ids) == sorted(held.keys() & asked)
            assert store.contents(places).tolist() == [str(id) for id in ids]
            assert [None if own != own else own for own in found["label"]] == [
                held[id] for id in ids
            ]
            store.relabel(places[:2], np.full(len(ids[:2]), float(turn)))
            held |= dict.fromkeys(ids[:2], turn)
            store.remove(places[2:])
            held = {id: label for id, label in held.items() if id not in ids[2:]}
            if turn % 7 == 0:
                state = store.get_state()
                store = DiskStore(folder, in_time=True, is_indexed=True)
                store.set_state(state)
                store.open()
            assert store.oldest(len(held))["count"].tolist() == list(held)
            assert store.size == len(held)


@pytest.mark.parametrize("task", ["classification", "anomaly"])
def test_waits_that_end_in_turns_give_the_same_results(task):
    rows = [
        {
            "id": row["id"],
            "size": row["size"] if row["id"] != 310 else "bad",
            "t": row["id"] + 9000 * (row["id"] > 300),
        }
        for row in events(400)
    ]
    rows[50:50] = [{"id": n, "y": "spam", "t": 49} for n in range(0, 50, 3)]
    rows += [{"id": "other", "y": "spam", "t": time} for time in (11_000, 12_000)]
    config = {
        "id": "id",
        "time": "t",
        "task": task,
        "label": {"column": "y", "positive": "spam", "join": {"wait": "10m", "otherwise": "ham"}},
        "learners": [{"type": "river", "model": "anomaly.LODA"} if task == "anomaly" else "winnow"],
        "transforms": [{"type": "window", "of": "label", "over": "1m", "stats": "count"}],
        "metrics": {"every": 7},
    }
    whole = run(rows, extras={"include": "label_count_1m"}, **config)
    with small_segments(4):
        in_turns = run(rows, extras={"include": "label_count_1m"}, **config)
    assert whole.summary["scored"] == 399
    for role in ROLES:
        assert getattr(in_turns, role) == getattr(whole, role)


def test_disk_use_stays_flat_though_some_events_are_never_labelled(tmp_path):
    stream = [own for own in late_labels(events(12_000), 300) if "y" not in own or own["id"] % 2000]
    config = {"id": "id", "label": {"column": "y", "join": {}}, "batch": {"size": 100}}
    sizes = []
    with small_segments(32):
        for stop in (4000, 12_000, 23_000):
            found = run(stream[:stop], state={"path": tmp_path, "every": "0s"}, **config)
            sizes.append(size_of((tmp_path / "parts").glob("waiting-*")))
    assert found.summary["join"]["pending"] == 306
    assert 0 < sizes[2] < 1.5 * sizes[0]


def deployment(folder, stream, **others):
    folder.mkdir(exist_ok=True)
    write_jsonl(folder / "events.jsonl", stream)
    source = {"type": "file", "path": "events.jsonl"}
    config = {"source": source, "id": "id", "label": JOIN, "sinks": file_sinks(), "state": "state"}
    return write_config(folder, **config | others)


def written(folder):
    return {role: (folder / f"out/{role}.jsonl").read_bytes() for role in ROLES}


@pytest.fixture(scope="module")
def long_join(tmp_path_factory):
    """Two or three segments wait at any time. Every third event gets no label."""
    stream = [
        own for own in late_labels(events(130_000), 35_000) if "y" not in own or own["id"] % 3
    ]
    folder = tmp_path_factory.mktemp("unbroken")
    streamlearn.run(deployment(folder, stream))
    return stream, written(folder)


def test_ten_kills_with_events_on_disk(tmp_path, start, long_join):
    stream, expected = long_join
    config = deployment(
        tmp_path, stream, batch={"size": 500}, state={"path": "state", "every": "40ms"}
    )
    output, draw = tmp_path / "out/predictions.jsonl", random.Random(0)
    for share in sorted(draw.uniform(0, 0.85) for _ in range(10)):
        goal = max(
            share * len(expected["predictions"]),
            output.stat().st_size + 1 if output.exists() else 1,
        )
        process = start("run", config)
        wait_for(lambda goal=goal: output.exists() and output.stat().st_size >= goal)
        process.kill()
        assert process.wait() == -signal.SIGKILL
    assert cli("run", config).returncode == 0
    assert written(tmp_path) == expected
    assert 2 <= len(list((tmp_path / "state/parts").glob("waiting-*"))) <= 8


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda path: path.unlink(), "it is missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:-900] + bytes(900)), "checksum is wrong"),
    ],
)
def test_a_lost_segment_stops_the_run_until_it_is_back(tmp_path, long_join, harm, cause):
    stream, expected = long_join
    streamlearn.run(deployment(tmp_path, stream[:20_000]))
    [segment] = (tmp_path / "state/parts").glob("waiting-*")
    content = segment.read_bytes()
    harm(segment)
    with pytest.raises(StreamlearnError, match=f"{segment.name}.*{cause}"):
        streamlearn.run(deployment(tmp_path, stream))
    config = deployment(tmp_path / "anew", stream[20_000:20_100])
    assert streamlearn.run(config, from_state=tmp_path / "state")["join"]["pending"] == 100
    segment.write_bytes(content)
    streamlearn.run(deployment(tmp_path, stream))
    assert written(tmp_path) == expected


def test_a_segment_that_cannot_be_written_loses_nothing(tmp_path, long_join):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    config = deployment(tmp_path, long_join[0], sinks={})
    failed = cli("run", config, preexec_fn=limit_file_size)
    assert failed.returncode == 1
    assert "File too large" in failed.stderr and "Traceback" not in failed.stderr
    summary = streamlearn.run(config)
    assert summary["join"]["matched"] == sum("y" in record for record in long_join[0])


def test_a_checkpoint_writes_only_what_is_new(tmp_path):
    rows = [{"id": n, "card": n % 5000, "amount": n % 97, "t": n} for n in range(150_100)]
    window = {"type": "window", "key": "card", "of": "amount", "over": "30d", "stats": "mean"}
    config = {"id": "id", "time": "t", "label": {"column": "y", "join": {}}, "transforms": [window]}
    config["extras"] = {"include": "card_amount_mean_30d"}
    sinks = {"predictions": MemorySink()}
    run(rows[:147_500], state=tmp_path, keep=sinks, **config)
    before = {path: path.stat().st_size for path in tmp_path.rglob("*")}
    found = run(rows, state=tmp_path, keep=sinks, **config)
    new = [path for path in tmp_path.rglob("*") if path not in before]
    assert 0 < sum(path.stat().st_size for path in new) < sum(before.values()) / 15
    assert found.predictions == run(rows, **config).predictions
    more = [*rows, rows[-1] | {"id": -1}]
    assert (
        run(more, state=tmp_path, keep=sinks, **config).predictions
        == run(more, **config).predictions
    )
