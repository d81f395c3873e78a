"""Twelve windows and a ratio, beside river's rolling aggregates."""

import statistics
import time
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa
from river import stats, utils

from benchmarks.measuring import show
from streamlearn import Chunk, RecordLimits, records_of_arrow
from streamlearn.cli import tune_process
from streamlearn.config.loader import load
from streamlearn.pipeline.pipeline import Pipeline
from streamlearn_transforms import Window

_DAYS = (1, 7, 30)
_OVER = [f"{days}d" for days in _DAYS]
_CHUNK, _ROUNDS = 16384, 3
_CONFIG = {
    "time": "time",
    "label": {"column": "label", "positive": 1, "classes": [0, 1]},
    "transforms": [
        {
            "type": "window",
            "key": "customer",
            "of": "amount",
            "over": _OVER,
            "stats": ["count", "mean"],
        },
        {
            "type": "window",
            "key": "terminal",
            "of": "label",
            "over": _OVER,
            "stats": ["count", "rate"],
        },
        {"type": "derive", "columns": {"ratio": "amount / customer_amount_mean_30d"}},
    ],
    "features": {"columns": {"customer": "ignore", "terminal": "ignore"}},
    "learners": ["winnow"],
}


@dataclass(frozen=True)
class _Cost:
    microseconds: float
    bytes_an_event: float


def _payments(count: int, customers: int) -> pa.Table:
    """Over 42 days, with twice as many terminals as customers."""
    random = np.random.default_rng(0)
    return pa.table(
        {
            "time": 1_700_000_000 + np.sort(random.integers(42 * 86400, size=count)),
            "customer": random.integers(customers, size=count),
            "terminal": random.integers(2 * customers, size=count),
            "amount": random.integers(100, 20_000, size=count) / 100,
            "label": (random.random(count) < 0.01).astype(np.int64),
        }
    )


def _ours(table: pa.Table) -> _Cost:
    """The whole derive stage: from parsed text to features."""
    pipeline = Pipeline(load(_CONFIG, connected=False), ())
    seconds = 0.0
    for batch in table.to_batches(_CHUNK):
        chunk = Chunk(records_of_arrow(batch, RecordLimits()), None, str, bytes)
        for rows in pipeline.read.run(chunk, pipeline.counts):
            [steps] = pipeline.schedule.run(rows, pipeline.counts, False)
            began = time.perf_counter()
            pipeline.derive.run(rows, steps)
            seconds += time.perf_counter() - began
    windows = [own for own in pipeline.derive.transforms.values() if isinstance(own, Window)]
    size = sum(window.bytes_held() for window in windows)
    return _Cost(1e6 * seconds / len(table), size / windows[0].counts()["events"])


def _river(table: pa.Table) -> float:
    """One rolling mean gives a window's count too. Times are made beforehand."""

    def means() -> list[utils.TimeRolling]:  # type: ignore[type-arg]
        return [utils.TimeRolling(stats.Mean, period=timedelta(days=days)) for days in _DAYS]

    customers: dict[int, list[utils.TimeRolling]] = defaultdict(means)  # type: ignore[type-arg]
    terminals: dict[int, list[utils.TimeRolling]] = defaultdict(means)  # type: ignore[type-arg]
    rows = [row | {"time": datetime.fromtimestamp(row["time"])} for row in table.to_pylist()]
    began = time.perf_counter()
    for row in rows:
        features: list[float | None] = []
        for windows, value in (
            (terminals[row["terminal"]], row["label"]),
            (customers[row["customer"]], row["amount"]),
        ):
            for window in windows:
                mean = cast(stats.Mean, window.obj)
                features += [mean.n, mean.get()]
                window.update(value, t=row["time"])
        features.append(row["amount"] / features[-1] if features[-1] else None)
    return 1e6 * (time.perf_counter() - began) / len(rows)


def compare(folder: Path) -> None:
    tune_process()
    _ours(_payments(1000, 10))
    cases = [(400_000, 5000), (400_000, 50_000), (400_000, 1), (4_000_000, 5000)]
    rows = []
    for count, customers in cases:
        table = _payments(count, customers)
        costs = [_ours(table) for _ in range(_ROUNDS)]
        ours = statistics.median(cost.microseconds for cost in costs)
        river = _river(table) if (count, customers) == cases[0] else None
        beside = (f"{river:.1f}", f"{river / ours:.0f}") if river else ("", "")
        rows.append(
            (
                f"{count:,}",
                f"{customers:,}",
                f"{ours:.2f}",
                f"{costs[0].bytes_an_event:.0f}",
                *beside,
            )
        )
    show(
        (
            "Events",
            "Customers",
            "Microseconds an event",
            "Bytes an event held",
            "river, microseconds",
            "Times river",
        ),
        rows,
    )
