"""Files as databases, Spark, pandas and spreadsheets write them."""

import csv
import json
import logging
import random
import threading
import uuid
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import duckdb
import pandas
import pyarrow as pa
import pytest
import yaml
from pyarrow import dataset, parquet

import streamlearn
from streamlearn import RecordLimits, Records, records_of_arrow
from tests.support import cli, events, run, wait_for, write_csv, write_jsonl

ROWS = events(200)
TEXTS = [
    'said "hi" twice',
    "a,b",
    "back\\slash",
    '"quoted"',
    "two\nlines",
    "tab\there",
    "end\\",
    "plain",
]
NOTES = [row | {"note": TEXTS[row["id"] % len(TEXTS)]} for row in ROWS]


def notes_in(path, **options):
    found = run({"type": "file", "path": path, **options}, id="id", extras={"include": "note"})
    assert not found.dead_letters
    return [p["fields"]["note"] for p in found.predictions]


def answers(source, **config):
    found = run(source, id="id", learners=["linear"], **config)
    assert not found.dead_letters
    return [
        (int(p["id"]), p["prediction"], p["probability"] and round(p["probability"], 9))
        for p in found.predictions
    ]


@pytest.mark.parametrize(
    ("copy", "null"),
    [
        ("nullstr '\\N'", "\\N"),
        ("nullstr '(null)'", "(null)"),
        ("nullstr 'None'", "None"),
        ("nullstr '<NA>'", "<NA>"),
    ],
)
def test_a_databases_mark_for_null_is_missing(tmp_path, copy, null):
    rows = [row | {"size": None} if row["id"] % 5 == 1 else row for row in ROWS]
    duckdb.from_arrow(pa.Table.from_pylist(rows)).query(
        "t", f"copy t to '{tmp_path}/t.csv' ({copy})"
    )
    assert null in (tmp_path / "t.csv").read_text()
    assert answers(tmp_path / "t.csv") == answers(rows)


def test_backslash_n_decides_no_type_and_is_no_label(tmp_path):
    rows = [ROWS[0] | {"size": None, "y": None}, *ROWS[1:]]
    marked = [
        {key: "\\N" if value is None else value for key, value in row.items()} for row in rows
    ]
    assert answers(write_csv(tmp_path / "t.csv", marked)) == answers(rows)


def test_none_is_still_a_class():
    assert (
        run([{"x": n % 2, "y": ["none", "some"][n % 2]} for n in range(20)]).summary["learned"]
        == 20
    )


def written_by_duckdb(path):
    duckdb.from_arrow(pa.Table.from_pylist(NOTES)).query("t", f"copy t to '{path}' (escape '\\')")


def written_by_pandas(path):
    pandas.DataFrame(NOTES).to_csv(path, index=False, escapechar="\\", doublequote=False)


def written_unquoted(path):
    pandas.DataFrame(NOTES).to_csv(path, index=False, escapechar="\\", quoting=csv.QUOTE_NONE)


def written_with_single_quotes(path):
    pandas.DataFrame(NOTES).to_csv(path, index=False, quotechar="'")


@pytest.mark.parametrize(
    ("write", "options"),
    [
        (written_by_duckdb, {"escape": "\\"}),
        (written_by_pandas, {"escape": "\\"}),
        (written_unquoted, {"escape": "\\", "quote": "none"}),
        (written_with_single_quotes, {"quote": "'"}),
    ],
)
def test_other_quoting_is_read_named_and_found(tmp_path, write, options):
    write(path := tmp_path / "t.csv")
    assert notes_in(path, **options) == [row["note"] for row in NOTES]
    if write is written_by_pandas:
        return
    reasons = "".join(letter["reason"] for letter in run(path).dead_letters)
    assert all(f"`{key}:" in reasons for key in options)
    source = yaml.safe_load(cli("init", path, "--label", "y").stdout)["source"]
    assert source == {"type": "file", "path": str(path), **options}


def test_the_text_format_of_postgresql(tmp_path):
    """The bytes are those of `COPY ... TO STDOUT` in version 15."""
    path = tmp_path / "t.tsv"
    path.write_bytes(b'1\tsaid "hi"\t\\N\tham\n2\ttwo\\nlines\\tand C:\\\\\t3.5\tspam\n')
    options = {"columns": ["id", "note", "size", "y"], "quote": "none", "escape": "\\"}
    assert notes_in(path, **options) == ['said "hi"', "two\nlines\tand C:\\"]


def test_stray_quotes_in_a_file_without_quoting(data, tmp_path):
    messages = pandas.read_csv(data / "sms.csv", keep_default_na=False)
    path = tmp_path / "sms.tsv"
    path.write_text(
        "label\ttext\n" + "".join(f"{row.label}\t{row.text}\n" for row in messages.itertuples())
    )
    assert "`quote: none`" in run(path, label="label").dead_letters[0]["reason"]
    summary = json.loads(cli("run", path, "--label", "label", "-q", "--summary", "-").stdout)
    assert (summary["predicted"], summary["rejected"]) == (5574, 0)


def test_init_keeps_the_quoting_of_a_file_with_one_broken_row(tmp_path):
    path = write_csv(tmp_path / "t.csv", ROWS, quoting=csv.QUOTE_NONNUMERIC)
    path.write_text(path.read_text() + '999,"re"d",1.0,"ham"\n')
    assert "quote" not in yaml.safe_load(cli("init", path, "--label", "y").stdout)["source"]


@pytest.mark.parametrize("pattern", ["", "/*", "/**/*", "/*/*.parquet"])
def test_a_table_saved_as_a_folder_loses_no_column(tmp_path, pattern):
    root = tmp_path / "table"
    rows = [
        row | {"color": {"green": None, "blue": "sky/blue"}.get(row["color"], "red")}
        for row in ROWS
    ]
    options = {"partitioning": ["color"], "partitioning_flavor": "hive", "format": "parquet"}
    dataset.write_dataset(
        pa.Table.from_pylist(rows), root, basename_template="part-{i}.snappy.parquet", **options
    )
    for junk in (
        "_SUCCESS",
        "._SUCCESS.crc",
        "color=red/.part-0.snappy.parquet.crc",
        "_temporary/part-9.parquet",
    ):
        (root / junk).parent.mkdir(exist_ok=True)
        (root / junk).write_bytes(b"junk")
    expected = dataset.dataset(root, partitioning="hive").to_table().to_pylist()
    assert answers({"type": "file", "path": f"{root}{pattern}"}) == answers(expected)


def test_a_folder_of_csv_partitioned_by_its_label(tmp_path, caplog):
    rows = [row | {"month": 9 + row["id"] % 2} for row in ROWS]
    duckdb.from_arrow(pa.Table.from_pylist(rows)).query(
        "t", f"copy t to '{tmp_path}/t' (format csv, partition_by (month, y))"
    )
    found = run(tmp_path / "t", id="id", extras={"include": "month"})
    assert sorted((int(p["id"]), p["label"], p["fields"]["month"]) for p in found.predictions) == [
        (row["id"], row["y"], row["month"]) for row in rows
    ]
    assert "month=10 comes before month=9" in caplog.text


def test_a_delta_table_and_a_sink_inside_the_folder_are_refused(tmp_path):
    parquet.write_table(pa.Table.from_pylist(ROWS), tmp_path / "part-0.parquet")
    with pytest.raises(streamlearn.ConfigError, match="writes into the folder"):
        run(tmp_path, sinks={"predictions": {"type": "file", "path": tmp_path / "out.jsonl"}})
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(streamlearn.ConfigError, match="Delta table"):
        run(tmp_path)


def test_a_parquet_map_is_read_as_a_json_object_is(tmp_path):
    draw = random.Random(0)
    rows = []
    for row in ROWS:
        pairs = draw.sample(
            [("amount", row["size"]), ("noise", draw.random()), ("odd", 1.5)], draw.choice([2, 3])
        )
        rows.append({"id": row["id"], "m": dict(pairs), "y": row["y"]})
    schema = pa.schema(
        {"id": pa.int64(), "m": pa.map_(pa.string(), pa.float64()), "y": pa.string()}
    )
    parquet.write_table(pa.Table.from_pylist(rows, schema), tmp_path / "t.parquet")
    assert answers(tmp_path / "t.parquet") == answers(write_jsonl(tmp_path / "t.jsonl", rows))


def test_nested_columns_match_json_whatever_stands_beside_them():
    rows = [
        {
            "s": {"a": {"b": n}, "tags": ["x", f"t{n}"]},
            "pairs": [{"k": 1.5}] * (n % 3),
            "m": {f"k{n % 2}": [n, 7]},
        }
        for n in range(6)
    ]
    rows[2] = dict.fromkeys(rows[2])
    table = pa.Table.from_pylist([{key: row[key] for key in ("s", "pairs")} for row in rows])
    table = table.append_column(
        "m", pa.array([row["m"] for row in rows], pa.map_(pa.string(), pa.list_(pa.int8())))
    )
    [batch] = table.to_batches()
    assert (
        records_of_arrow(batch.slice(1), RecordLimits()).dicts()
        == Records.decode(rows[1:], RecordLimits()).dicts()
    )


def test_each_parquet_column_is_read_on_its_own():
    moment = datetime(2024, 3, 1, 10, tzinfo=UTC)
    columns = {
        "narrow": (pa.array([0.1], pa.float32()), 0.1),
        "half": (pa.array([0.5], pa.float32()).cast(pa.float16()), 0.5),
        "fine": (
            pa.array([1709287200_000000001], pa.timestamp("ns")),
            "2024-03-01 10:00:00.000000001",
        ),
        "zoned": (pa.array([moment], pa.timestamp("s", "+02:00")), "2024-03-01 12:00:00+0200"),
        "money": (pa.array([Decimal("12.50")]), 12.5),
        "wait": (pa.array([timedelta(seconds=3)], pa.duration("s")), "3"),
        "raw": (pa.array([b"\xff\x00"]), "ff00"),
        "key": (pa.array([uuid.UUID(int=1).bytes], pa.uuid()), str(uuid.UUID(int=1))),
        "coded": (pa.array([7]).dictionary_encode(), 7),
    }
    batch = pa.record_batch(
        {name: array for name, (array, _) in columns.items()} | {"s": pa.array([{"a": 1}])}
    )
    expected = {name: value for name, (_, value) in columns.items()} | {"s.a": 1}
    assert records_of_arrow(batch, RecordLimits()).dicts() == [expected]


def test_an_ignored_parquet_column_is_not_read(tmp_path, caplog):
    rows = [row | {"photo": bytes([255]) * 5000} for row in ROWS]
    parquet.write_table(pa.Table.from_pylist(rows), tmp_path / "t.parquet")
    config = {
        "features": {"columns": {"photo": "ignore"}},
        "limits": {"record_bytes": 1000},
        "batch": {"size": 64},
    }
    assert answers(tmp_path / "t.parquet", **config) == answers(ROWS)
    assert "No record so far" not in caplog.text


@pytest.mark.parametrize("name", ["t.json", "t.jsonl"])
@pytest.mark.parametrize("indent", [None, 2])
def test_each_shape_of_json_is_read_or_named(tmp_path, name, indent):
    path = tmp_path / name
    frame = pandas.DataFrame(ROWS)
    frame.to_json(path, orient="records", indent=indent)
    assert answers(path) == answers(ROWS)
    shapes = {
        "columns": "by column",
        "index": "by row name",
        "split": "split",
        "table": "under 'data'",
        "values": "array of arrays",
    }
    for orient, words in shapes.items():
        frame.to_json(path, orient=orient, indent=indent)
        with pytest.raises(streamlearn.ConfigError, match=words):
            run(path)


def test_json_lines_with_bare_carriage_returns_or_encoded_twice(tmp_path):
    (tmp_path / "cr.jsonl").write_text("\r".join(map(json.dumps, ROWS)))
    twice = write_jsonl(tmp_path / "twice.jsonl", list(map(json.dumps, ROWS)))
    assert answers(tmp_path / "cr.jsonl") == answers(twice) == answers(ROWS)


@pytest.mark.parametrize("size", [1, 1000])
def test_a_row_of_totals_is_skipped_but_a_category_called_total_is_not(tmp_path, caplog, size):
    path = write_csv(tmp_path / "t.csv", ROWS)
    path.write_text(path.read_text() + "Total,,2000.5,\n,,,\n")
    assert answers(path, batch={"size": size}) == answers(ROWS) and "row of totals" in caplog.text
    rows = [{"kind": ["part", "total"][n % 2], "y": n % 2} for n in range(10)]
    assert run(write_csv(path, rows)).summary["learned"] == 10


def test_full_width_digits_are_numbers(tmp_path):
    wide = {code: code + 0xFEE0 for code in b"0123456789.-"}
    rows = [row | {"size": str(row["size"]).translate(wide)} for row in ROWS]
    assert answers(write_csv(tmp_path / "t.csv", rows)) == answers(ROWS)


def test_rows_added_to_an_older_file_of_a_glob_are_reported_and_read_at_the_restart(
    tmp_path, caplog
):
    write_jsonl(tmp_path / "a.jsonl", ROWS[:10])
    write_jsonl(tmp_path / "b.jsonl", ROWS[10:20])
    source = {"type": "file", "path": tmp_path / "*.jsonl"}
    config = {"label": "y", "learners": ["winnow"], "state": tmp_path / "state"}
    sink = streamlearn.testing.MemorySink()
    following = config | {"source": source | {"follow": True}, "sinks": {"predictions": sink}}
    stop = threading.Event()
    runner = threading.Thread(target=streamlearn.run, args=[following], kwargs={"stop": stop})
    with caplog.at_level(logging.WARNING):
        runner.start()
        try:
            wait_for(lambda: len(sink.records) == 20)
            write_jsonl(tmp_path / "more", ROWS[20:25])
            with (tmp_path / "a.jsonl").open("ab") as older:
                older.write((tmp_path / "more").read_bytes())
            wait_for(lambda: "a.jsonl has grown" in caplog.text)
        finally:
            stop.set()
            runner.join()
    assert streamlearn.run(config | {"source": source})["learned"] == 25
