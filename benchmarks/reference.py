"""The reference job: the README's fraud config on the cards, beside the last release and river."""

import io
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tarfile
from pathlib import Path

import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks.learners import data_path
from benchmarks.measuring import PEERS, STREAMLEARN, Command, Cost, show, timed, warm_up
from tests.transforms import handbook

RELEASE = "8f8b3c2"
LOWEST_PRECISION = 0.62
MOST_CALLS = 600
LOWEST_GAIN = 5
_ROOT = Path(__file__).parent.parent
_ROUNDS = 3
_JOB = """\
source: {type: file, path: payments.csv}
id: id
time: time
label:
  column: outcome
  positive: fraud
  join:
    source: {type: file, path: chargebacks.csv}
    value: fraud
    wait: 7d
    otherwise: ok
    settle: at_expiry
transforms:
  - {type: window, key: customer, of: amount, over: [1d, 7d, 30d], stats: [count, mean]}
  - {type: window, key: terminal, of: label, over: [1d, 7d, 30d], stats: [count, rate]}
  - {type: derive, columns: {ratio: amount / customer_amount_mean_30d}}
features: {columns: {customer: ignore, terminal: ignore}}
learners: [tree_boost, linear]
champion: {metric: average_precision}
sinks: {predictions: {type: file, path: scores.jsonl, explain: 3}}
state: state
"""


def _cards(copies: int) -> pd.DataFrame:
    """Each copy follows the last in time, with ids of its own."""
    cards = pd.read_csv(data_path("cards"), dtype=str)
    times, ids = pd.to_datetime(cards["time"]), cards["id"].astype(int)
    length = (times.max() - times.min()).ceil("D")
    later = [
        cards.assign(time=(times + n * length).astype(str), id=(ids + n * len(ids)).astype(str))
        for n in range(1, copies)
    ]
    return pd.concat([cards, *later], ignore_index=True)


def write_job(folder: Path, copies: int = 1) -> list[bool]:
    """Charges each fraud back after an hour to six days. Returns which payments are frauds."""
    cards = _cards(copies)
    is_fraud = cards.pop("label") == "1"
    cards.to_csv(folder / "payments.csv", index=False)
    draw = random.Random(0)
    frauds = cards.loc[is_fraud, ["id", "time"]]
    lags = pd.to_timedelta([draw.randrange(3600, 6 * 86400) for _ in frauds.index], unit="s")
    frauds["time"] = pd.to_datetime(frauds["time"]) + lags
    frauds.sort_values(["time", "id"]).to_csv(folder / "chargebacks.csv", index=False)
    (folder / "job.yaml").write_text(_JOB)
    return list(is_fraud)


def release_command() -> Command:
    """Installs that commit once, in an environment of its own."""
    home = _ROOT / ".venv" / RELEASE
    command = [home / "venv/bin/streamlearn"]
    if not (home / "ready").exists():
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=_ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(home, filter="data")
        timed([sys.executable, "-m", "venv", "venv"], home)
        timed([home / "venv/bin/pip", "install", "-c", "constraints.txt", "-e", "."], home)
        (home / "ready").touch()
    timed([*command, "compile"], home)
    return command


def _from_scratch(command: Command, folder: Path) -> Cost:
    shutil.rmtree(folder / "state", ignore_errors=True)
    (folder / "scores.jsonl").unlink(missing_ok=True)
    os.sync()
    return timed(command, folder)


def _average_precision(folder: Path, judged: pd.DataFrame) -> float:
    predictions = handbook.predictions_for(judged, folder / "scores.jsonl")
    scores = [prediction["score"] for prediction in predictions]
    return float(average_precision_score(judged["label"], scores))


def compare(folder: Path) -> None:
    is_fraud = write_job(folder)
    judged = handbook.last_week(data_path("cards").parent)
    warm_up()
    commands: dict[str, Command] = {
        "streamlearn": [*STREAMLEARN, "run", "job.yaml"],
        f"release {RELEASE}": [*release_command(), "run", "job.yaml"],
        "river loop": [sys.executable, PEERS / "river_fraud.py"],
    }
    runs: dict[str, list[Cost]] = {name: [] for name in commands}
    precisions = {}
    for _ in range(_ROUNDS):
        for name, command in commands.items():
            runs[name].append(_from_scratch(command, folder))
            precisions[name] = _average_precision(folder, judged)
    costs = {name: sorted(own)[_ROUNDS // 2] for name, own in runs.items()}
    ours = costs["streamlearn"]
    show(
        ("Contender", "Seconds", "Times ours", "Events a second", "MiB", "Average precision"),
        (
            (
                name,
                f"{cost.seconds:.1f}",
                f"{cost.seconds / ours.seconds:.2f}",
                f"{len(is_fraud) / cost.seconds:,.0f}",
                f"{cost.mebibytes:.0f}",
                f"{precisions[name]:.3f}",
            )
            for name, cost in costs.items()
        ),
    )
    if precisions["streamlearn"] < LOWEST_PRECISION:
        sys.exit(f"The average precision is under {LOWEST_PRECISION}.")


def ten_times_as_long(folder: Path) -> None:
    warm_up()
    rows = []
    for copies in (1, 10):
        count = len(write_job(folder, copies))
        cost = _from_scratch([*STREAMLEARN, "run", "job.yaml"], folder)
        rows.append((f"{count:,}", f"{cost.seconds:.1f}", f"{cost.mebibytes:.0f}"))
    show(("Payments", "Seconds", "MiB"), rows)


def one_event(folder: Path) -> None:
    """What a single event costs in a warm `Session`, beside the last release."""
    write_job(folder)
    warm_up()
    pythons = {
        "streamlearn": sys.executable,
        f"release {RELEASE}": Path(str(release_command()[0])).with_name("python"),
    }
    runs: dict[str, list[dict[str, float]]] = {name: [] for name in pythons}
    for _ in range(_ROUNDS):
        for name, python in pythons.items():
            printed = subprocess.check_output([str(python), PEERS / "one_event.py"], cwd=folder)
            runs[name].append(json.loads(printed))
    seconds = {name: statistics.median(run["seconds"] for run in runs[name]) for name in runs}
    ratios = {name: seconds[name] / seconds["streamlearn"] for name in runs}
    show(
        ("One event", "Microseconds", "Times ours", "Python calls"),
        (
            (
                name,
                f"{1e6 * seconds[name]:,.0f}",
                f"{ratios[name]:.1f}",
                f"{runs[name][0]['calls']:,.0f}",
            )
            for name in runs
        ),
    )
    if runs["streamlearn"][0]["calls"] > MOST_CALLS or max(ratios.values()) < LOWEST_GAIN:
        sys.exit(
            f"An event must take at most {MOST_CALLS} calls, and a fifth of the release's time."
        )
