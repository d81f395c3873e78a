"""Whatever bytes arrive, each record is accounted for and its neighbours are unharmed."""

import csv
import io
import json

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from streamlearn.commands.data_files import chunks_of, file_source, plain_context
from streamlearn.contracts.format import Expectations
from tests.support import LINEAR, events, run

ROWS = [row | {"id": f"good-{row['id']}"} for row in events(24)]
CONFIG = {"id": "id", "label": {"column": "y", "positive": "spam"}}
CONFIG["learners"] = ["winnow", "stump_boost", LINEAR]
CONTEXT = plain_context(Expectations(required={"y": "label"}))
PIECES = [
    b'"',
    b",",
    b"\n",
    b"\r",
    b" ",
    b"{",
    b"}",
    b"[",
    b"]",
    b":",
    b"\\",
    b'"size"',
    b"1",
    b"\xff",
]
JUNK = st.lists(st.sampled_from(PIECES) | st.binary(max_size=4), max_size=14).map(b"".join)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=6)
KEYS = st.sampled_from(["size", "color", "y", "a", "a.b"]) | st.text(max_size=3)
VALUES = st.recursive(
    SCALARS, lambda v: st.lists(v, max_size=3) | st.dictionaries(KEYS, v, max_size=3), max_leaves=8
)
DOCUMENTS = VALUES | st.dictionaries(KEYS, VALUES, max_size=4)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("arbitrary")


@pytest.fixture(scope="module")
def clean():
    return run(ROWS, **CONFIG).predictions


def check(path, clean):
    found = run(path, **CONFIG)
    counts, good = found.summary, [p for p in found.predictions if str(p["id"]).startswith("good-")]
    assert counts["read"] == len(found.predictions) + len(found.dead_letters) + counts["skipped"]
    assert [p["id"] for p in good] == [row["id"] for row in ROWS]
    if len(found.predictions) == len(ROWS):
        assert good == clean
    return found


@pytest.mark.parametrize("name", ["e.csv", "e.jsonl"])
@given(junk=JUNK)
def test_arbitrary_bytes(folder, clean, name, junk):
    lines = [json.dumps(row).encode() for row in ROWS]
    if name == "e.csv":
        lines = [b"id,color,size,y", *(",".join(map(str, row.values())).encode() for row in ROWS)]
    (folder / name).write_bytes(b"\n".join([*lines[:12], junk, *lines[12:]]))
    for letter in check(folder / name, clean).dead_letters:
        assert "raw_base64" in letter or letter["raw"].encode() in junk


@pytest.mark.parametrize("name", ["e.json", "e.jsonl"])
@given(value=DOCUMENTS)
def test_arbitrary_json(folder, clean, name, value):
    values = [*ROWS[:12], value, *ROWS[12:]]
    text = json.dumps(values) if name == "e.json" else "\n".join(map(json.dumps, values))
    (folder / name).write_text(text)
    assert check(folder / name, clean).summary["read"] == len(values)


@given(color=st.binary(max_size=5), size=st.text(max_size=5))
def test_arbitrary_parquet_cells(folder, clean, color, size):
    rows = [row | {"color": row["color"].encode(), "size": str(row["size"])} for row in ROWS]
    rows.insert(12, {"color": color, "size": size})
    parquet.write_table(pa.Table.from_pylist(rows), folder / "e.parquet")
    assert check(folder / "e.parquet", clean).summary["read"] == len(rows)


def parsed(path):
    return [
        record
        for chunk in chunks_of(file_source(path), CONTEXT)
        for record in chunk.records.dicts()
    ]


CELLS = st.text(st.sampled_from('ab,;"\n\r é'), min_size=1, max_size=6).filter(
    lambda t: t == t.strip(" ")
)


@given(
    rows=st.lists(st.lists(CELLS, min_size=2, max_size=2), max_size=6),
    quoting=st.sampled_from([0, 1]),
)
def test_csv_reads_what_pythons_writer_writes(folder, rows, quoting):
    rows, text = [["k", *row] for row in rows], io.StringIO()
    csv.writer(text, quoting=quoting).writerows([["y", "a", "b"], *rows])
    (folder / "w.csv").write_bytes(text.getvalue().encode())
    assert [list(record.values()) for record in parsed(folder / "w.csv")] == rows


FINITE = (
    st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(min_size=1)
)


@given(
    rows=st.lists(st.dictionaries(st.text(max_size=4), FINITE), max_size=5), escaped=st.booleans()
)
def test_json_lines_reads_what_pythons_writer_writes(folder, rows, escaped):
    (folder / "w.jsonl").write_bytes(
        "\n".join(json.dumps(row, ensure_ascii=escaped) for row in rows).encode()
    )
    assert parsed(folder / "w.jsonl") == rows
