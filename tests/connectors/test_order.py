"""A file gives the same answers in whatever order it was saved, or the run says why it cannot."""

import random

import pytest
import yaml

import streamlearn
from streamlearn import ConfigError, StreamlearnError
from streamlearn.commands.starter_config import commented_config, quick_config
from streamlearn.connectors.files import sorting
from streamlearn.testing import MemorySink
from tests.support import read_jsonl, run, write_csv, write_jsonl

START = 1_700_000_000
CONFIG = {
    "time": "t",
    "label": {"column": "y", "delay": "5m"},
    "transforms": [{"type": "window", "key": "card", "over": "1h"}],
}


def rows_of(count):
    draw = random.Random(0)
    return [
        {
            "id": str(n),
            "t": START + 10 * n,
            "card": f"c{draw.randrange(30)}",
            "y": draw.choice("ab"),
        }
        for n in range(count)
    ]


ORDERS = {
    "newest first": lambda rows: rows[::-1],
    "by card": lambda rows: sorted(rows, key=lambda row: row["card"]),
    "shuffled": lambda rows: random.Random(0).sample(rows, len(rows)),
}


def source(path, **options):
    return {"type": "file", "path": path, **options}


@pytest.fixture
def small_runs(monkeypatch):
    monkeypatch.setattr(sorting, "_SORTED_AT_ONCE", 300)
    monkeypatch.setattr(sorting, "_FEWEST_IN_A_PIECE", 20)


@pytest.mark.parametrize("size", [50, 65536])
@pytest.mark.parametrize("reorder", ORDERS.values(), ids=ORDERS)
def test_any_order_gives_the_sorted_file_s_answers(tmp_path, reorder, size, small_runs):
    rows = rows_of(1500)
    found = run(
        write_csv(tmp_path / "a.csv", reorder(rows)), id="id", batch={"size": size}, **CONFIG
    )
    assert found.predictions == run(rows, id="id", **CONFIG).predictions


def test_ids_and_dead_letters_go_by_the_file_and_ties_keep_its_order(tmp_path, small_runs):
    rows = [{"t": START - n // 2, "card": n, "size": 1, "y": "a"} for n in range(1000)]
    rows[4]["size"] = "large"
    found = run(write_csv(tmp_path / "a.csv", rows), batch={"size": 64}, **CONFIG)
    expected = [n + tie for n in range(998, -1, -2) for tie in (0, 1) if n + tie != 4]
    assert [own["id"] for own in found.predictions] == expected
    [letter] = found.dead_letters
    assert letter["position"].endswith("a.csv:6") and letter["raw"].endswith("4,large,a")


class Failing(MemorySink):
    failures = (300, 700)

    def write(self, output):
        if self.failures and len(self.records) > self.failures[0]:
            self.failures = self.failures[1:]
            raise OSError("killed")
        super().write(output)


def test_a_sorted_run_resumes_and_then_reads_what_was_added(tmp_path):
    rows, path = rows_of(1200), tmp_path / "a.jsonl"
    config = {"id": "id", "state": {"path": tmp_path / "state", "every": 0}, **CONFIG}
    config |= {"keep": {"predictions": Failing()}, "batch": {"size": 100}}
    for content in (rows[999::-1], rows[999::-1] + rows[:999:-1]):
        with pytest.raises(OSError, match="killed"):
            run(write_jsonl(path, content), **config)
    with pytest.raises(StreamlearnError, match="replaced or edited"):
        run(write_jsonl(path, rows), **config)
    found = run(write_jsonl(path, content), **config)
    assert found.predictions == run(rows, id="id", **CONFIG).predictions


def test_a_few_late_records_are_the_stream_as_it_came(tmp_path):
    draw = random.Random(0)
    rows = [
        row | {"t": row["t"] - draw.choice([0, 15, 25] * 5 + [9000])} for row in rows_of(12_000)
    ]
    rows[10_500:10_500] = [rows[0] | {"id": str(-n), "t": 2 * START} for n in range(1, 1001)]
    found = run(write_csv(tmp_path / "a.csv", rows), id="id", **CONFIG)
    assert [own["id"] for own in found.predictions] == [row["id"] for row in rows]


def test_a_glob_whose_names_sort_wrongly_stops_until_it_is_given_an_order(tmp_path):
    rows = rows_of(600)
    for number, name in enumerate((1, 2, 10)):
        write_csv(tmp_path / f"{name}.csv", rows[200 * number :][:200])
    with pytest.raises(StreamlearnError, match=r"near \S*2\.csv.*`order: time`"):
        run(source(tmp_path / "*.csv"), id="id", **CONFIG)
    found = run(source(tmp_path / "*.csv", order="time"), id="id", **CONFIG)
    assert found.predictions == run(rows, id="id", **CONFIG).predictions
    assert run(source(tmp_path / "*.csv", order="file"), **CONFIG).summary["predicted"] == 600


def test_disorder_that_shows_late_in_a_file_stops_the_run(tmp_path):
    rows = rows_of(18_000)
    with pytest.raises(StreamlearnError, match="`order: time`"):
        run(write_csv(tmp_path / "a.csv", rows[6000:] + rows[:6000]), sinks={}, **CONFIG)


def test_sorting_needs_a_time_and_an_end(tmp_path):
    with pytest.raises(ConfigError, match=r"source\.order: needs a top-level `time`"):
        run(source(tmp_path / "a.csv", order="time"))
    with pytest.raises(ConfigError, match="followed has no end"):
        run(source(tmp_path / "a.csv", order="time", follow=True), time="t")


@pytest.mark.parametrize("reorder", ORDERS.values(), ids=ORDERS)
def test_init_finds_the_time_of_an_unsorted_file_and_not_a_birthday(tmp_path, reorder):
    draw = random.Random(1)
    rows = [
        {"birth_date": f"19{draw.randrange(40, 99)}-03-01", "timestamp": row.pop("t"), **row}
        for row in rows_of(500)
    ]
    config = yaml.safe_load(commented_config(write_csv(tmp_path / "a.csv", reorder(rows)), "y"))
    assert (config["time"], config["source"]["order"]) == ("timestamp", "time")
    assert "delay" not in config["label"]


def test_init_writes_a_delay_where_rows_share_their_time_and_label(tmp_path):
    lines = [
        {"time": row["t"], "customer_id": row["card"], "price": line, "y": row["y"]}
        for row in rows_of(400)
        for line in range(5)
    ]
    path = write_csv(tmp_path / "lines.csv", lines)
    text = commented_config(path, "y")
    assert "as the lines of one order do" in text
    (tmp_path / "job.yaml").write_text(text)
    assert streamlearn.run(tmp_path / "job.yaml")["published"]["roc_auc"] < 0.58
    assert len(read_jsonl(tmp_path / "out/predictions.jsonl")) == 2000
    assert quick_config(path, "y")["label"]["delay"] == "1s"


@pytest.mark.parametrize("write", [write_csv, write_jsonl])
def test_labels_may_begin_late(tmp_path, write, caplog):
    rows = [{"color": "rg"[n % 2], "y": "ab"[n % 2] if n > 2500 else ""} for n in range(3000)]
    rows = rows if write is write_csv else [{k: v for k, v in r.items() if v} for r in rows]
    path = write(tmp_path / f"late.{write.__name__[6:]}", rows)
    assert streamlearn.run(quick_config(path, "y"))["published"]["accuracy"] > 0.95
    assert "positive:" in commented_config(path, "y") and not caplog.text
