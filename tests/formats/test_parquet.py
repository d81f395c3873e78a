import tracemalloc

import numpy as np
import pyarrow
import pytest
from pyarrow import parquet

from streamlearn.formats.parquet import ParquetFormat
from tests.support import run


@pytest.mark.parametrize("is_repeated", [False, True], ids=["distinct", "dictionary"])
def test_large_rows_are_read_a_few_at_a_time(tmp_path, is_repeated):
    notes = [f"{0 if is_repeated else n}" + "x" * 200_000 for n in range(400)]
    table = pyarrow.table({"note": notes, "n": np.arange(400)})
    parquet.write_table(table, tmp_path / "large.parquet")
    sizes = [len(part) for part in ParquetFormat().read_file(tmp_path / "large.parquet", 3)]
    assert sum(sizes) == 397 and max(sizes) * 200_000 < 16 << 20


def test_small_rows_are_read_by_the_thousand(tmp_path):
    parquet.write_table(pyarrow.table({"n": np.arange(100_000)}), tmp_path / "small.parquet")
    assert len(list(ParquetFormat().read_file(tmp_path / "small.parquet", 0))) < 20


def lists_with_a_long_one(items):
    return pyarrow.ListArray.from_arrays([0, 0, *[len(items)] * 19], items)


def one_text_many_times(count):
    return pyarrow.DictionaryArray.from_arrays(np.zeros(count, np.int32), ["q" * 100_000])


@pytest.mark.parametrize(
    ("make", "rows_in_a_group", "limit"),
    [
        (lambda: lists_with_a_long_one(pyarrow.array(np.zeros(10**6, np.int8))), 20, "fields"),
        (lambda: lists_with_a_long_one(one_text_many_times(9000)), 20, "record_bytes"),
        (lambda: lists_with_a_long_one(pyarrow.nulls(20_000_000, pyarrow.int8())), 1, "fields"),
        (lambda: ["a", "z" * 80_000_000, *["b"] * 18], 1, "record_bytes"),
    ],
    ids=["a long list", "a repeated text", "nulls", "a long text"],
)
def test_a_small_file_cannot_take_much_memory(tmp_path, make, rows_in_a_group, limit):
    table = pyarrow.table({"y": ["a", "b"] * 10, "x": make()})
    path = tmp_path / "bomb.parquet"
    options = {"compression": "zstd", "write_statistics": False, "store_schema": False}
    parquet.write_table(table, path, rows_in_a_group, **options)
    tracemalloc.start()
    found = run(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    [letter] = found.dead_letters
    assert f"limits.{limit}" in letter["reason"] and len(found.predictions) == 19
    assert peak < 70 << 20
