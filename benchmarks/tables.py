"""What a table costs: in memory when it is large, and in time beside the reference job."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from benchmarks import reference
from benchmarks.measuring import STREAMLEARN, Cost, show, timed, warm_up

_ROUNDS = 5
_LARGE = 10_000_000


def _write_terminals(path: Path, count: int) -> None:
    draw = np.random.default_rng(0)
    columns = {
        "terminal": np.arange(count),
        "category": pd.Categorical.from_codes(
            draw.integers(0, 20, count), [f"kind_{number}" for number in range(20)]
        ),
        "lat": draw.uniform(40, 55, count).round(4),
        "lon": draw.uniform(0, 20, count).round(4),
    }
    pd.DataFrame(columns).to_csv(path, index=False)


def _run(folder: Path, name: str) -> Cost:
    shutil.rmtree(folder / "state", ignore_errors=True)
    (folder / "scores.jsonl").unlink(missing_ok=True)
    return timed([*STREAMLEARN, "run", f"{name}.yaml"], folder)


def compare(folder: Path) -> None:
    reference.write_job(folder)
    _write_terminals(folder / "terminals.csv", 10_000)
    _write_terminals(folder / "large.csv", _LARGE)
    pd.read_csv(folder / "payments.csv", nrows=10_000).to_csv(folder / "few.csv", index=False)
    job = yaml.safe_load((folder / "job.yaml").read_text())

    def with_lookup(path: str) -> dict[str, object]:
        lookup = {"type": "lookup", "table": "terminals", "key": "terminal"}
        table = {"source": {"type": "file", "path": path}, "key": "terminal"}
        return {**job, "tables": {"terminals": table}, "transforms": [lookup, *job["transforms"]]}

    unused = {f"terminals_{name}": "ignore" for name in ("category", "lat", "lon", "found")}
    configs = {
        "The reference job": job,
        "With a lookup of three columns, for rules alone": with_lookup("terminals.csv")
        | {"features": {"columns": job["features"]["columns"] | unused}},
        "With the three as features too": with_lookup("terminals.csv"),
    }
    for number, config in enumerate(configs.values()):
        (folder / f"{number}.yaml").write_text(yaml.safe_dump(config))
    warm_up()
    runs = [[_run(folder, str(number)) for number in range(len(configs))] for _ in range(_ROUNDS)]
    costs = [sorted(each)[_ROUNDS // 2] for each in zip(*runs, strict=True)]
    show(
        ("", "Seconds", "Times the job", "MiB"),
        (
            (
                name,
                f"{cost.seconds:.1f}",
                f"{cost.seconds / costs[0].seconds:.2f}",
                f"{cost.mebibytes:.0f}",
            )
            for name, cost in zip(configs, costs, strict=True)
        ),
    )
    few = {"source": {"type": "file", "path": "few.csv"}}
    (folder / "large.yaml").write_text(yaml.safe_dump(with_lookup("large.csv") | few))
    starts = {"First start": _run(folder, "large")}
    starts["Restart"] = timed([*STREAMLEARN, "run", "large.yaml"], folder)
    show(
        (f"{_LARGE:,} rows of three columns", "Seconds", "MiB"),
        ((name, f"{cost.seconds:.1f}", f"{cost.mebibytes:.0f}") for name, cost in starts.items()),
    )
