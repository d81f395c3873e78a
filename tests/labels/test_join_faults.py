"""Wrong times, odd ids and changed waits teach the model nothing false."""

import shutil
import threading

import pandas
import pytest
import yaml

import streamlearn
from streamlearn import ConfigError
from streamlearn.testing import MemorySink
from tests.support import ROOT, cli, run, wait_for, write_config, write_csv, write_jsonl

START = 1_700_000_000


def joined(rows, config=None, **join):
    return run(rows, id="id", time="t", label={"column": "y", "join": join}, **config or {})


def payments(numbers):
    return [{"id": n, "t": START + n, "color": "red"} for n in numbers]


def chargebacks(seconds, lag):
    return [{"id": n - lag, "t": START + n, "y": "fraud"} for n in seconds]


@pytest.mark.parametrize(
    "odd", [[{"id": "x"}], [{"id": "x", "y": "ok"}], [{"id": "x"}, {"id": "z"}]], ids=str
)
def test_a_lone_jump_ends_no_wait(odd):
    labels = [{"id": n, "t": START + 600, "y": "fraud"} for n in range(500)]
    ahead = [record | {"t": START + 5 * 3600} for record in odd]
    found = joined([*payments(range(500)), *ahead, *labels], wait="1h", otherwise="ok")
    assert (found.summary["join"]["matched"], found.summary["join"]["expired"]) == (500, 0)


def test_after_a_real_gap_the_first_events_get_their_whole_wait():
    rows = [*payments([0, 90_000, 90_001]), *chargebacks([90_002, 90_003], lag=2)]
    found = joined([*rows, *chargebacks([90_070], lag=70_000)], wait="1m", otherwise="ok")
    assert (found.summary["join"]["matched"], found.summary["join"]["expired"]) == (2, 1)


@pytest.mark.parametrize("before", ["30d", 10_000])
@pytest.mark.parametrize("wait", ["10s", 10])
def test_a_shorter_wait_ends_each_wait_on_time(tmp_path, before, wait):
    rows = [row for n in range(70) for row in (*payments([n]), *chargebacks([n], lag=0))]
    config = {"state": tmp_path / "changed"}
    joined(rows[:100], config, settle="at_expiry", wait=before)
    found = joined(rows, config, wait=wait, otherwise="ok")
    unbroken = joined(rows, {"state": tmp_path / "unbroken"}, wait=wait, otherwise="ok")
    assert found.summary["join"] == unbroken.summary["join"]
    assert [p["learned"] for p in found.predictions[-10:]] == list(range(48, 58))


@pytest.mark.parametrize("case", ["join", "join-at-expiry", "join-without-wait"])
@pytest.mark.parametrize("wait", ["6s", 3])
def test_events_from_format_1_expire_under_a_new_wait(tmp_path, case, wait):
    folder = shutil.copytree(ROOT / "tests/fixtures/format-1-cases/files" / case, tmp_path / case)
    config = yaml.safe_load((folder / "config.yaml").read_text())
    config["label"]["join"]["wait"] = wait
    counts = streamlearn.run(write_config(folder, **config))["join"]
    # A wait ends only when a later label has vouched for the one that passed it.
    assert counts["pending"] <= 3 + 3 and counts["expired"] > 0


@pytest.mark.parametrize("labels", ["labels.csv", "labels-*.csv"])
def test_an_idle_label_file_holds_nothing_back(tmp_path, labels):
    if "*" not in labels:
        write_csv(tmp_path / labels, [{"id": 1, "t": START + 9, "y": "spam"}])
    source = {"type": "file", "path": write_csv(tmp_path / "e.csv", payments(range(100)))}
    join = {"source": {"type": "file", "path": tmp_path / labels, "follow": True}}
    sink, stop = MemorySink(), threading.Event()
    config = {"source": source, "id": "id", "time": "t", "label": {"column": "y", "join": join}}
    config |= {"learners": ["winnow"], "sinks": {"predictions": sink}}
    thread = threading.Thread(target=streamlearn.run, args=[config], kwargs={"stop": stop})
    thread.start()
    try:
        wait_for(lambda: len(sink.records) == 100, 20)
    finally:
        stop.set()
        thread.join()


@pytest.mark.parametrize("write", [write_csv, write_jsonl])
def test_labels_with_a_time_field_of_their_own(tmp_path, write):
    name = "labels.csv" if write is write_csv else "labels.jsonl"
    labels = [{"id": n, "reported": START + n + 3, "y": "spam"} for n in range(200)]
    source = {"type": "file", "path": write(tmp_path / name, labels)}
    events = write_csv(tmp_path / "events.csv", payments(range(200)))
    found = joined(events, source=source, wait="10s", time="reported")
    assert found.summary["join"]["matched"] == 200
    with pytest.raises(ConfigError, match=r"label\.join\.time"):
        joined(events, source=source, wait="10s")


@pytest.mark.parametrize("first", [1000, 10**16])
def test_ids_that_pandas_saved_as_floats(tmp_path, first):
    ids = [first + 2 * n for n in range(50)]
    events = [{"id": key, "t": START + n, "color": "red"} for n, key in enumerate(ids)]
    frame = pandas.DataFrame({"id": [*ids, None], "t": START + 60, "y": "fraud"}).dropna()
    frame.to_csv(tmp_path / "labels.csv", index=False)
    source = {"type": "file", "path": tmp_path / "labels.csv"}
    found = joined(
        write_jsonl(tmp_path / "e.jsonl", events), source=source, wait="1h", otherwise="ok"
    )
    assert found.summary["join"]["matched"] == 50
    assert [p["id"] for p in found.predictions] == ids


def test_ids_that_only_look_like_one_number_stay_apart():
    pairs = [("007", "7"), ("1.10", "1.1"), ("12e4", "120000"), ("v1.0", "v1")]
    rows = [
        row for one, other in pairs for row in ({"id": one, "c": "red"}, {"id": other, "y": "a"})
    ]
    assert joined(rows).summary["join"]["matched"] == 0


@pytest.mark.parametrize("settle", ["first", "at_expiry"])
@pytest.mark.parametrize("prefix", ["", "p-"])
def test_a_join_where_nothing_matches_warns_even_when_quiet(tmp_path, settle, prefix):
    labels = [{"id": f"{prefix}{n}", "t": START + 40, "y": "fraud"} for n in range(3)]
    path = write_jsonl(tmp_path / "e.jsonl", payments(range(30)) + labels)
    label = {"column": "y", "join": {"wait": "1h", "otherwise": "ok", "settle": settle}}
    config = {
        "source": {"type": "file", "path": str(path)},
        "id": "id",
        "time": "t",
        "label": label,
    }
    done = cli("run", write_config(tmp_path, state="state", **config), "-q")
    assert ("No label has matched" in done.stderr and "like 'p-" in done.stderr) == bool(prefix)
    assert ("No label" in done.stderr) == bool(prefix)
