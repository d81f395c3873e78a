import numpy as np
import pyarrow
import pytest
from pyarrow import parquet

from streamlearn.formats.parquet import ParquetFormat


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
