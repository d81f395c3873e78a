"""What the label join costs."""

import random
import statistics
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from benchmarks import generating
from benchmarks.generating import write
from benchmarks.measuring import medians, pipeline, show, summary, timed, warm_up
from streamlearn import Chunk
from streamlearn.aliases import JsonObject
from streamlearn.config.loader import load
from streamlearn.pipeline.pipeline import Pipeline
from streamlearn.state.checkpoints import Checkpoints
from streamlearn.state.compatibility import fingerprint
from streamlearn.state.saved import Checkpoint, opened

_EVENTS = 1_000_000
_JOINED: JsonObject = {"id": "id", "label": {"column": "label", "join": {"wait": 10**8}}}


def _lines(count: int, lag: int | None) -> Iterator[str]:
    """With a lag, each label is a record of its own, that many events later, or never."""
    yield ",".join(["id", *generating.header()])
    due: deque[str] = deque()
    for number, row in enumerate(generating.rows(count)):
        if lag is not None and lag < count:
            due.append(f"e{number}{',' * len(row)}{row[-1]}")
        yield ",".join([f"e{number}", *row[:-1], row[-1] if lag is None else ""])
        if lag is not None and len(due) > lag:
            yield due.popleft()
    yield from due


def compare(folder: Path) -> None:
    warm_up()
    lags: dict[str, int | None] = {"Labels in their events": None}
    lags |= {f"Each label a record, {lag:,} events later": lag for lag in (1000, 200_000)}
    commands = {}
    for number, (name, lag) in enumerate(lags.items()):
        data = write(folder / f"{number}.csv", _lines(_EVENTS, lag))
        commands[name] = pipeline(folder, str(number), data, **(_JOINED if lag else {"id": "id"}))
    costs = medians(commands, folder)
    assert all(summary(folder, str(number))["learned"] == _EVENTS for number in range(len(lags)))
    plain = costs["Labels in their events"].seconds
    show(
        ("1,000,000 events of 16 columns", "Seconds", "Speed, no join = 1", "MiB"),
        (
            (n, f"{c.seconds:.2f}", f"{plain / c.seconds:.2f}", f"{c.mebibytes:.0f}")
            for n, c in costs.items()
        ),
    )


def waiting(folder: Path) -> None:
    warm_up()
    rows = []
    for count in (100_000, 10_000_000):
        data = write(folder / "events.csv", _lines(count, count))
        command = pipeline(folder, "waiting", data, state=f"state-{count}", sinks={}, **_JOINED)
        cost = timed(command)
        assert summary(folder, "waiting")["join"]["pending"] == count
        restart = timed(command)
        disk = sum(path.stat().st_size for path in folder.glob(f"state-{count}/parts/*"))
        pause = _checkpoint_seconds(folder / "waiting.yaml", count)
        memory = max(cost.mebibytes, restart.mebibytes)
        rows.append(
            (
                f"{count:,}",
                f"{memory:.0f}",
                f"{disk / 2**20:,.0f}",
                f"{1000 * pause:.1f}",
                f"{restart.seconds:.1f}",
            )
        )
    show(("Events that wait", "MiB of memory", "MiB on disk", "Checkpoint, ms", "Restart, s"), rows)


def _checkpoint_seconds(config: Path, count: int) -> float:
    """The median of 33, each after 1,000 new events, and labels for 1,000 old ones at random."""
    deployment = load(config)
    assert deployment.settings.state
    checkpoints = Checkpoints.of(deployment.settings.state)
    live = Pipeline(deployment, (), None, checkpoints.parts)
    live.set_state(opened(checkpoints.load() or {}, Checkpoint, deployment).pipeline)
    labelled = random.Random(0).sample(range(count), 33_000)
    times = []
    row = list(generating.rows(1000))
    for number in range(33):
        records = [
            dict(zip(generating.header()[:-1], own, strict=False), id=f"new-{number}-{place}")
            for place, own in enumerate(row)
        ]
        records += [{"id": f"e{labelled.pop()}", "label": "1"} for _ in row]
        list(live.process(Chunk.of(records)))
        began = time.perf_counter()
        draft = checkpoints.draft(
            Checkpoint(time.time(), fingerprint(deployment), live.get_state())
        )
        checkpoints.save(draft, checkpoints.next_name(checkpoints.names(), 0))
        checkpoints.thin(spared=())
        times.append(time.perf_counter() - began)
    return statistics.median(times)
