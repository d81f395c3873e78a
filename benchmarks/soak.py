"""Memory and time at ten times the usual length, and ten times the usual width."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import generating
from benchmarks.generating import COLUMNS, ROWS, write
from benchmarks.measuring import pipeline, show, summary, timed, warm_up


def _lines(count: int, columns: int) -> Iterator[str]:
    """The usual stream, with a column that is unique on every row and a column of text."""
    yield ",".join(["unique", "note", *generating.header(columns)])
    for number, row in enumerate(generating.rows(count, columns)):
        yield f"u{number},saw {row[5]} near w{number % 9973} and {row[6]},{','.join(row)}"


def _measured(folder: Path, count: int, columns: int, learner: str) -> tuple[str, ...]:
    path = folder / f"{count}-{columns}.csv"
    if not path.exists():
        write(path, _lines(count, columns))
    config = {"features": {"columns": {"note": "text"}}, "learners": [learner]}
    cost = timed(pipeline(folder, "soak", path, **config))
    nanoseconds, accuracy = (
        1e9 * cost.seconds / count / (columns + 2),
        summary(folder, "soak")["published"]["accuracy"],
    )
    return (
        learner,
        f"{count:,}",
        str(columns + 2),
        f"{cost.seconds:.1f}",
        f"{nanoseconds:.0f}",
        f"{cost.mebibytes:.0f}",
        f"{accuracy:.2%}",
    )


def compare(folder: Path) -> None:
    warm_up()
    runs = [
        (ROWS, COLUMNS, "winnow"),
        (10 * ROWS, COLUMNS, "winnow"),
        (ROWS, 10 * COLUMNS, "winnow"),
    ]
    runs += [(ROWS // 20, COLUMNS, "stump_boost"), (ROWS // 2, COLUMNS, "stump_boost")]
    headings = "Learner", "Rows", "Columns", "Seconds", "Nanoseconds a cell", "MiB", "Accuracy"
    show(headings, (_measured(folder, *run) for run in runs))
