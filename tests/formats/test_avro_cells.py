"""The compiled Avro reader, against the library."""

import io
import json

import fastavro
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamlearn import Kind, Schema, Strings
from streamlearn.formats.avro import AvroFormat
from streamlearn.formats.objects import ObjectFormat

PLACE = {
    "type": "record",
    "name": "Place",
    "fields": [{"name": "city", "type": "string"}, {"name": "lat", "type": "double"}],
}
TYPES = {
    "id": "long",
    "size": ["null", "int", "string"],
    "share": "float",
    "wet": "boolean",
    "color": {"type": "enum", "name": "Color", "symbols": ["RED", "GREEN"]},
    "home": ["null", PLACE],
    "work": "Place",
    "at": {"type": "long", "logicalType": "timestamp-millis"},
    "day": {"type": "int", "logicalType": "date"},
}
SCHEMA = {
    "type": "record",
    "name": "E",
    "fields": [{"name": n, "type": t} for n, t in TYPES.items()],
}
LONGS = st.integers(-(2**63), 2**63 - 1)
INTS = st.integers(-(2**31), 2**31 - 1)
PLACES = st.fixed_dictionaries({"city": st.text(max_size=5), "lat": st.floats()})
RECORDS = st.fixed_dictionaries(
    {
        "id": LONGS,
        "size": st.none() | INTS | st.text(max_size=3),
        "share": st.floats(width=32),
        "wet": st.booleans(),
        "color": st.sampled_from(["RED", "GREEN"]),
        "home": st.none() | PLACES,
        "work": PLACES,
        "at": LONGS | st.integers(0, 2 * 10**12),
        "day": INTS | st.integers(0, 30_000),
    }
)
DAMAGE = st.none() | st.tuples(st.integers(0, 60), st.binary(max_size=2), st.booleans())
ORDINARY = {
    "id": 7,
    "size": 3,
    "share": 0.1,
    "wet": True,
    "color": "RED",
    "home": None,
    "work": {"city": "Oslo", "lat": 59.9},
    "at": 1_700_000_000_500,
    "day": 20_000,
}


class OneSchema:
    def get(self, id):
        if id != 1:
            raise ValueError("there is no such schema")
        return Schema("AVRO", json.dumps(SCHEMA))


def message(record, damage=None):
    body = io.BytesIO()
    fastavro.schemaless_writer(body, SCHEMA, record)
    raw = b"\0\0\0\0\1" + body.getvalue()
    if damage is None:
        return raw
    at, inserted, is_cut = damage
    return raw[:at] + inserted + (b"" if is_cut else raw[at + 1 :])


def parsed(parse, messages):
    format = AvroFormat()
    format.schemas = OneSchema()
    data = Strings.of_bytes(messages)
    return parse(format, data.data, data.offsets[:-1], data.offsets[1:])


def present(records):
    """A float is compared as one, since a whole one may be spelled without its point."""
    return [
        None
        if row in records.faults
        else {
            name: float(value) if name.endswith(("lat", "share")) else value
            for name, value in record.items()
            if value is not None
        }
        for row, record in enumerate(records.dicts())
    ]


@given(st.lists(st.tuples(RECORDS, DAMAGE), max_size=8))
def test_it_reads_and_rejects_what_the_library_does(records):
    messages = [message(*pair) for pair in records]
    assert present(parsed(AvroFormat.parse, messages)) == present(
        parsed(ObjectFormat.parse, messages)
    )


def test_numbers_and_times_are_never_text():
    records = parsed(AvroFormat.parse, [message(ORDINARY)])
    kinds = dict(
        zip(np.array(records.fields)[records.entry_field], records.entry_kind, strict=True)
    )
    assert [kinds[name] for name in ("id", "share", "work.lat", "at")] == [
        Kind.INTEGER,
        Kind.FLOAT,
        Kind.FLOAT,
        Kind.TIME,
    ]
    assert records.dicts()[0]["share"] == 0.1


@pytest.mark.parametrize("skip", [0, 4100, 9999])
def test_a_file_is_read_from_any_row(tmp_path, skip):
    with (tmp_path / "e.avro").open("wb") as file:
        # The library has to read the float that is too small for the kernel.
        rows = (ORDINARY | {"id": n, "share": 1e-30 if n == 5000 else 0.5} for n in range(10_000))
        fastavro.writer(file, SCHEMA, rows)
    parts = AvroFormat().read_file(tmp_path / "e.avro", skip)
    assert [row["id"] for part in parts for row in part.dicts()] == list(range(skip, 10_000))
