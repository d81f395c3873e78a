"""What the label join costs."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path

from benchmarks import generating
from benchmarks.generating import write
from benchmarks.measuring import medians, pipeline, show, summary, warm_up

_EVENTS, _LAG = 1_000_000, 1000


def _lines(lag: int | None) -> Iterator[str]:
    """With a lag, each label is a record of its own, that many events later."""
    yield ",".join(["id", *generating.header()])
    due: deque[str] = deque()
    for number, row in enumerate(generating.rows(_EVENTS)):
        if lag is not None:
            due.append(f"e{number}{',' * len(row)}{row[-1]}")
            row[-1] = ""
        yield ",".join([f"e{number}", *row])
        if lag is not None and len(due) > lag:
            yield due.popleft()
    yield from due if lag == _LAG else ()


def compare(folder: Path) -> None:
    warm_up()
    joined = {"id": "id", "label": {"column": "label", "join": {"wait": 2 * _EVENTS}}}
    waiting = pipeline(
        folder, "waiting", write(folder / "c.csv", _lines(_EVENTS)), state="state", **joined
    )
    costs = medians(
        {
            "Labels in their events": pipeline(
                folder, "plain", write(folder / "a.csv", _lines(None)), id="id"
            ),
            "Each label a record, 1,000 events later": pipeline(
                folder, "joined", write(folder / "b.csv", _lines(_LAG)), **joined
            ),
            "All left pending, and checkpointed": [*waiting, "--fresh"],
        },
        folder,
    )
    assert (
        summary(folder, "joined")["learned"]
        == summary(folder, "waiting")["join"]["pending"]
        == _EVENTS
    )
    plain = costs["Labels in their events"].seconds
    show(
        ("1,000,000 events of 16 columns", "Seconds", "Speed, no join = 1", "MiB"),
        (
            (n, f"{c.seconds:.2f}", f"{plain / c.seconds:.2f}", f"{c.mebibytes:.0f}")
            for n, c in costs.items()
        ),
    )
