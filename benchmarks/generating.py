"""The generated stream: category columns of 50 values, and a label that is an OR of a few."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

ROWS, COLUMNS, VALUES = 2_000_000, 16, 50
_DECIDING_COLUMNS, _DECIDING_VALUES = 4, 6
Row = list[str]


def header(columns: int = COLUMNS) -> Row:
    return [*(f"c{number}" for number in range(columns)), "label"]


def rows(count: int = ROWS, columns: int = COLUMNS) -> Iterator[Row]:
    random = np.random.default_rng(0)
    words = np.array([*(f"v{number}" for number in range(VALUES)), "0", "1"], object)
    for start in range(0, count, 20_000):
        values = random.integers(VALUES, size=(min(20_000, count - start), columns))
        labels = (values[:, :_DECIDING_COLUMNS] < _DECIDING_VALUES).any(axis=1)
        yield from words[np.column_stack((values, VALUES + labels))].tolist()


def write(path: Path, lines: Iterable[str]) -> Path:
    with path.open("w") as file:
        file.writelines(line + "\n" for line in lines)
    return path


def as_csv(count: int = ROWS, columns: int = COLUMNS) -> Iterator[str]:
    yield ",".join(header(columns))
    yield from map(",".join, rows(count, columns))


def as_json(count: int = ROWS) -> Iterator[str]:
    template = "{" + ",".join(f'"{name}":"%s"' for name in header()) + "}"
    return (template % tuple(row) for row in rows(count))


def as_vowpal_wabbit(count: int = ROWS) -> Iterator[str]:
    template = "%d | " + " ".join(f"{name}=%s" for name in header()[:-1])
    return (template % (2 * int(row[-1]) - 1, *row[:-1]) for row in rows(count))
