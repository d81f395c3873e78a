"""Avro as Debezium writes it, and Avro that would take any amount of stack or memory."""

import io
import zlib

import fastavro
import pyarrow as pa
import pytest

from streamlearn.formats import avro_limits
from tests.support import run

MARKER = b"m" * 16


def schema_of(**types):
    fields = [{"name": name, "type": own} for name, own in ({"y": "string"} | types).items()]
    return {"type": "record", "name": "Row", "fields": fields}


def long(number):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, "long", number)
    return out.getvalue()


def container(path, schema, blocks, codec="null"):
    """Each block is its count of records, and its bytes."""
    with path.open("wb") as file:
        fastavro.writer(file, schema, [], codec, sync_marker=MARKER)
        file.writelines(long(count) + long(len(own)) + own + MARKER for count, own in blocks)
    return path


def written(path, schema, rows, codec="null"):
    with path.open("wb") as file:
        fastavro.writer(file, schema, rows, codec, sync_interval=100)
    return path


@pytest.mark.parametrize(
    ("kind", "empty", "huge", "limit"),
    [
        (["null", "Row"], b"\0", b"\2\2a" * 50_000 + b"\0", "limits.depth"),
        ({"type": "array", "items": "null"}, b"\0", long(1 << 40) + b"\0", "limits.record_bytes"),
    ],
    ids=["deep", "long"],
)
def test_a_record_past_a_limit_costs_only_itself(tmp_path, kind, empty, huge, limit):
    block = b"\2a" + empty + b"\2a" + huge + b"\2b" + empty
    found = run(container(tmp_path / "a.avro", schema_of(more=kind), [(3, block)]))
    assert [own["label"] for own in found.predictions] == ["a", "b"]
    assert [limit in own["reason"] for own in found.dead_letters] == [True]


def test_a_schema_that_holds_itself_is_read_within_the_limits(tmp_path):
    tags = {"type": "map", "values": ["null", "double", "Row"]}
    schema = schema_of(next=["null", "Row"], tags=tags, n="long", ok="boolean")
    leaf = {"y": "b", "next": None, "tags": {"k": 1.5}, "n": -300, "ok": True}
    rows = [leaf | {"next": leaf, "tags": {"inner": leaf}, "n": n} for n in range(5)]
    names = ["n", "next.tags.k", "tags.inner.n"]
    found = run(written(tmp_path / "a.avro", schema, rows), extras={"include": names})
    assert [list(own["fields"].values()) for own in found.predictions] == [
        [n, 1.5, -300] for n in range(5)
    ]


def test_a_block_that_inflates_past_the_limit_is_one_dead_letter(tmp_path, monkeypatch):
    monkeypatch.setattr(avro_limits, "LARGEST_BLOCK", 10_000)
    blocks = [(1, zlib.compress(own, wbits=-15)) for own in (b"\2a", bytes(1 << 20), b"\2b")]
    found = run(container(tmp_path / "a.avro", schema_of(), blocks, "deflate"))
    assert len(found.predictions) == 2 and "block is over" in found.dead_letters[0]["reason"]


@pytest.mark.parametrize("codec", ["null", "deflate", "bzip2", "xz", "snappy"])
def test_every_codec_is_read(tmp_path, codec):
    rows = [{"y": "ab"[n % 2], "n": n} for n in range(200)]
    found = run(written(tmp_path / "a.avro", schema_of(n="int"), rows, codec), id="n")
    assert [own["id"] for own in found.predictions] == list(range(200))


def test_zstandard_is_read(tmp_path):
    block = pa.compress(b"\2a\2b", "zstd", asbytes=True)
    path = container(tmp_path / "a.avro", schema_of(), [(2, block)], "zstandard")
    assert [own["label"] for own in run(path).predictions] == ["a", "b"]


def test_debeziums_decimals_infinities_and_whole_defaults(tmp_path):
    parts = [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}]
    decimal = {"type": "record", "name": "VariableScaleDecimal", "namespace": "io.debezium.data"}
    schema = schema_of(
        amount=decimal | {"fields": parts},
        tip=["null", "io.debezium.data.VariableScaleDecimal"],
        until={"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"},
        since={"type": "int", "connect.name": "io.debezium.time.Date"},
    )
    schema["fields"].append({"name": "rate", "type": "float", "default": 0})
    row = {"y": "a", "amount": {"scale": 2, "value": b"09"}, "tip": {"scale": 1, "value": b"\xff"}}
    row |= {"until": 9223372036825200000, "since": -2147472692, "rate": 0.1}
    names = ["amount", "tip", "rate", "until", "since"]
    found = run(written(tmp_path / "a.avro", schema, [row]), extras={"include": names})
    *numbers, until, since = found.predictions[0]["fields"].values()
    assert (numbers, until[:2], since[:3]) == ([123.45, -0.1, 0.1], "99", "000")
