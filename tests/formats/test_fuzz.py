"""Damaged bytes for each parser that is ours, with bounds checked and memory and time capped."""

import base64
import contextlib
import io
import json
import os
import random
import resource
import subprocess
import sys
from types import SimpleNamespace

import fastavro
import numpy as np
import pytest
from google.protobuf import descriptor_pb2, text_format

from streamlearn import StreamlearnError
from streamlearn.columnar.limits import RecordLimits
from streamlearn.formats.avro import AvroFormat
from streamlearn.formats.csv.format import CsvFormat
from streamlearn.formats.json.format import JsonFormat, JsonLinesFormat
from streamlearn.formats.protobuf.reading import MessageReader
from tests.support import ROOT

RECORD = {
    "y": 'a "b"\n\u00e9',
    "n": -1.5e3,
    "tags": ["x", "y"],
    "in": {"z": [1, None, {"q": True}]},
}
AVRO = {
    "type": "record",
    "name": "Row",
    "fields": [
        {"name": "y", "type": "string"},
        {"name": "nulls", "type": {"type": "array", "items": "null"}},
        {"name": "by", "type": {"type": "map", "values": ["null", "Row"]}},
    ],
}


def damaged(good, draw):
    data = bytearray(good[: draw.choice([len(good), draw.randrange(len(good))])])
    for _ in range(draw.randrange(5) if data else 0):
        at = draw.randrange(len(data))
        mark = draw.choice([*b'"\\,\n\r[]{}:u-e', 0, 127, 128, 255, draw.randrange(256)])
        data[at : at + draw.randrange(3)] = bytes([mark]) * draw.choice([1, 1, 2, 9, 300])
    return data


def read_text(format, data, final):
    start = format.begin(bytes(data), True, "fuzz")
    body = np.frombuffer(data, np.uint8)[start:].copy()
    frames = format.frame(body, final, 100)
    records = format.parse(body, frames.starts, frames.ends)
    assert len(records.dicts()) == len(frames.starts) and frames.used_bytes <= len(body)
    return len(records) - len(records.faults)


def fuzz():
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (150, 150))
    draw = random.Random(0)
    table = b'a,b,y\n1,"x ""q"" \\" z",yes\r\n"two\nlines",\\,,no\n3,4,5\n'
    texts = [
        (lambda: CsvFormat(","), table),
        (lambda: CsvFormat(",", escape="\\"), table),
        (JsonLinesFormat, (json.dumps(RECORD) + "\n").encode() * 3),
        (JsonFormat, json.dumps([RECORD] * 3, indent=1).encode()),
    ]
    for make, good in texts:
        read = 0
        for _ in range(1500):
            with contextlib.suppress(StreamlearnError):
                read += read_text(make(), damaged(good, draw), draw.random() < 0.7)
        assert read > 500
    row = {"y": "a", "nulls": [None] * 3, "by": {"k": {"y": "b", "nulls": [], "by": {"l": None}}}}
    fastavro.schemaless_writer(body := io.BytesIO(), AVRO, row)
    avro = AvroFormat()
    schema = SimpleNamespace(type="AVRO", text=json.dumps(AVRO), references={})
    avro.schemas = SimpleNamespace(get=lambda _: schema)
    read = 0
    for _ in range(5000):
        message = np.frombuffer(bytearray(b"\0\0\0\0\1") + damaged(body.getvalue(), draw), np.uint8)
        read += not avro.parse(message, np.array([0]), np.array([len(message)])).faults
    assert read > 300


def test_no_parser_reads_out_of_bounds_or_runs_away(tmp_path):
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    script = "from tests.formats.test_fuzz import fuzz; fuzz()"
    done = subprocess.run(
        [sys.executable, "-c", script], env=checked, cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("body", "reason"),
    [(b"\n\0" * 400_000, "limits.fields"), (None, "does not fit")],
    ids=["empty messages", "nested"],
)
def test_a_protobuf_message_past_the_limits_is_refused(body, reason):
    text = """name: "t.proto" syntax: "proto3" message_type { name: "Tree"
      field { name: "branch" number: 1 type: TYPE_MESSAGE type_name: ".Tree" label: LABEL_REPEATED }
      field { name: "size" number: 2 type: TYPE_INT32 } }"""
    file = text_format.Parse(text, descriptor_pb2.FileDescriptorProto()).SerializeToString()
    reader = MessageReader(SimpleNamespace(text=base64.b64encode(file).decode(), references={}))
    if body is None:
        body = b""
        for _ in range(3000):
            body = b"\n" + bytes([len(body) & 127 | 128, len(body) >> 7]) + body
    assert reader.read(b"\0\n\0", RecordLimits()) == {
        "branch": [{"branch": [], "size": 0}],
        "size": 0,
    }
    with pytest.raises(ValueError, match=reason):
        reader.read(b"\0" + body, RecordLimits())
