"""The compiled Avro writer gives the bytes that the library does."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from streamlearn import Coded, Output
from streamlearn.formats import avro_rows
from streamlearn.formats.output_types import fields_of

ROWS = st.tuples(
    st.none() | st.text(),
    st.none() | st.booleans() | st.integers() | st.text() | st.floats(-1e9, 1e9),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(),
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(ROWS, min_size=1, max_size=5))
def test_columns_are_written_as_the_library_writes_records(rows):
    texts, mixed, counts, scores = zip(*rows, strict=True)
    columns = {
        "id": Coded.of(texts),
        "prediction": Coded.of(mixed),
        "learned": np.array(counts, np.int64),
        "fields": {"a score": np.array(scores), "note": Coded.of(texts)},
        "explain": Coded.of([[{"feature": "a", "value": value}] for value in mixed]),
    }
    output = Output(len(rows), columns)
    fields = fields_of(output)
    expected = [b"id" + body + b"\n" for body in avro_rows.by_the_library(output.dicts(), fields)]
    assert avro_rows.messages(output, fields, b"id").bytes_list() == expected
