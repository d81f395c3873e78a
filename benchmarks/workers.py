"""The reference job on Kafka with more than one process: shared, and with a standby."""

import contextlib
import csv
import json
import os
import random
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import confluent_kafka
import pandas as pd
import yaml
from sklearn.metrics import average_precision_score

import streamlearn
from benchmarks import reference
from benchmarks.learners import data_path
from benchmarks.measuring import PEERS, STREAMLEARN, show, timed, warm_up
from tests.broker.server import Cluster, cluster_in
from tests.connectors.kafka.stack import Stack
from tests.support import wait_for
from tests.transforms import handbook

_PARTITIONS = 8
_CORES = 2
_LOWEST_PRECISION = 0.61
_MOST_CPU = 3
_SIDE_BY_SIDE = 10
_TIMEOUT = 3
_EVENTS_A_LIFE = 400
Row = dict[str, Any]


def _rows(path: Path) -> list[Row]:
    with path.open() as file:
        return list(csv.DictReader(file))


def _topic_of(cluster: Cluster, rows: Sequence[Row], partitions: int) -> str:
    topic = cluster.topic(partitions)
    cluster.send(topic, rows, partitions, linger_ms=50)
    return topic


def _job(folder: Path, cluster: Cluster, inputs: Sequence[str], **settings: Any) -> Row:
    """With a group, a state and a sink of its own."""
    config: Row = yaml.safe_load((folder / "job.yaml").read_text())
    kafka, sink = {"type": "kafka", "brokers": cluster.address}, cluster.topic(_PARTITIONS)
    config["source"] = kafka | {"topic": inputs[0], "group": sink, "stop": "end"}
    config["label"]["join"]["source"] = kafka | {"topic": inputs[1]}
    config["sinks"] = {"predictions": kafka | {"topic": sink, "explain": 3}}
    return config | {"state": {"path": str(folder / sink)}} | settings


def _file_of(config: Row) -> str:
    path = Path(config["state"]["path"]).with_suffix(".yaml")
    path.write_text(yaml.safe_dump(config))
    return str(path)


def _inputs(folder: Path) -> list[list[Row]]:
    reference.write_job(folder)
    return [_rows(folder / f"{name}.csv") for name in ("payments", "chargebacks")]


def accuracy(folder: Path) -> None:
    """From a backlog on eight partitions, keyed by payment."""
    warm_up()
    judged, rows = handbook.last_week(data_path("cards").parent), []
    with cluster_in(folder) as cluster:
        payments, chargebacks = _inputs(folder)
        inputs = [_topic_of(cluster, each, _PARTITIONS) for each in (payments, chargebacks)]
        for scale, copies in (("single", 1), ("shared", 1), ("shared", 3)):
            config = _job(folder, cluster, inputs, scale=scale)
            with ThreadPoolExecutor(copies) as pool:
                costs = list(pool.map(timed, [[*STREAMLEARN, "run", _file_of(config)]] * copies))
            published = cluster.values(config["source"]["group"])
            scores = {int(each["id"]): each["score"] or 0 for each in published}
            assert len(published) == len(scores) == len(payments)
            precision = average_precision_score(judged["label"], judged["id"].map(scores))
            cpu = 1e6 * sum(cost.cpu_seconds for cost in costs) / len(payments)
            rows.append(
                (scale, copies, f"{precision:.3f}", f"{max(costs).seconds:.0f}", f"{cpu:.0f}")
            )
    show(("Scale", "Workers", "Average precision", "Seconds", "CPU microseconds an event"), rows)
    if min(float(row[2]) for row in rows) < _LOWEST_PRECISION:
        sys.exit(f"An average precision is under {_LOWEST_PRECISION}.")


def _side_by_side(rows: Sequence[Row]) -> list[Row]:
    """The same days at a company so many times the size, with its own customers and terminals."""
    own = ("id", "customer", "terminal")
    return [
        row | {name: str(int(row[name]) * _SIDE_BY_SIDE + copy) for name in own if name in row}
        for row in rows
        for copy in range(_SIDE_BY_SIDE)
    ]


def _seconds_by_role(config: Row) -> dict[str, float]:
    command = [sys.executable, str(PEERS / "timed_roles.py"), "run", _file_of(config)]
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    seconds: dict[str, float] = json.loads(printed)
    whole = seconds.pop("all")
    rest = {"Kafka's clients, and parsing and packing messages": whole - sum(seconds.values())}
    return dict(sorted(seconds.items())) | rest | {"the sum": whole}


def roles(folder: Path) -> None:
    """On the cards' first two weeks at ten times their rate. Few partitions get large batches."""
    warm_up()
    with cluster_in(folder) as cluster:
        inputs = _inputs(folder)
        end = str(pd.Timestamp(inputs[0][0]["time"]) + pd.Timedelta(days=14))
        inputs = [_side_by_side([row for row in rows if row["time"] < end]) for rows in inputs]
        topics = [_topic_of(cluster, rows, _PARTITIONS) for rows in inputs]
        single = _seconds_by_role(_job(folder, cluster, topics))["the sum"]
        shared = {}
        for partitions in (_CORES, _PARTITIONS):
            config = _job(folder, cluster, topics, scale="shared")
            cluster.topic(partitions + 1, f"{config['source']['group']}.repartition")
            shared[f"{partitions} partitions"] = _seconds_by_role(config)
    each = list(shared.values())
    microseconds = 1e6 / len(inputs[0])
    rows = [[role, *(f"{own[role] * microseconds:.1f}" for own in each)] for role in each[0]]
    rows.append(["a single process", *[f"{single * microseconds:.1f}"] * len(each)])
    rows.append(["the sum, single = 1", *(f"{own['the sum'] / single:.2f}" for own in each)])
    show((f"CPU microseconds an event, of {len(inputs[0]):,}", *shared), rows)
    if max(own["the sum"] for own in each) > _MOST_CPU * single:
        sys.exit(f"The roles take over {_MOST_CPU} times a single process's CPU.")


@contextlib.contextmanager
def _running(config: str, log: Path) -> Iterator[subprocess.Popen[bytes]]:
    command = [*STREAMLEARN, "run", config]
    with log.open("ab") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            yield process
        finally:
            process.kill()


def standby(folder: Path) -> None:
    """The elected copy is killed halfway through the cards, while the rest are being sent."""
    warm_up()
    with cluster_in(folder) as cluster, contextlib.ExitStack() as stack:
        payments, chargebacks = _inputs(folder)
        half = len(payments) // 2
        early = [row for row in chargebacks if row["time"] < payments[half]["time"]]
        inputs = [_topic_of(cluster, rows, 1) for rows in (payments[:half], early)]
        config = _job(folder, cluster, inputs, standby=True)
        config["source"] |= {"stop": "never", "session_timeout": f"{_TIMEOUT}s"}
        sink, path = config["source"]["group"], _file_of(config)
        watcher = stack.enter_context(contextlib.closing(cluster.consumer()))
        watcher.assign([confluent_kafka.TopicPartition(sink, 0, 0)])
        published: list[Row] = []

        def has_published(count: int) -> bool:
            messages = watcher.consume(10_000, 0.01)
            published.extend(json.loads(m.value() or b"") for m in messages if not m.error())
            return len(published) >= count

        active = stack.enter_context(_running(path, folder / "active.log"))
        wait_for(lambda: has_published(1), pause=0)
        stack.enter_context(_running(path, folder / "standby.log"))
        wait_for(lambda: has_published(half), pause=0)
        time.sleep(15)
        active.kill()
        killed = time.monotonic()
        cluster.send(inputs[1], chargebacks[len(early) :])
        cluster.send(inputs[0], payments[half:][:2000])
        wait_for(lambda: has_published(half + 1), pause=0)
        gap = time.monotonic() - killed
        cluster.send(inputs[0], payments[half + 2000 :], linger_ms=50)
        wait_for(lambda: has_published(len(payments)), pause=0)
        stack.close()
        is_identical = published == _unbroken(cluster, config)
    show(
        ("Group's timeout, seconds", "From the kill to a prediction", "As an unbroken run's"),
        [(_TIMEOUT, f"{gap:.1f}", is_identical)],
    )
    if gap > _TIMEOUT + 2 or not is_identical:
        sys.exit("The standby must go on within two seconds of the timeout, and unnoticed.")


def _unbroken(cluster: Cluster, config: Row) -> list[Row]:
    """The predictions of one process over the order that the journal records."""
    stack = Stack(cluster, Path(config["state"]["path"]))
    stack.group = config["source"]["group"]
    join = {key: value for key, value in config["label"]["join"].items() if key != "source"}
    own = {key: config[key] for key in config.keys() - {"source", "state", "standby"}}
    own |= {"label": config["label"] | {"join": join}, "sinks": {"predictions": {"explain": 3}}}
    records = [row if "amount" in row else row | {"outcome": "fraud"} for row in stack.journalled()]
    predictions: list[Row] = streamlearn.Session(own).push(records)
    return predictions


def soak(folder: Path) -> None:
    """Three workers on live traffic, of which one after another is killed or frozen."""
    faults = int(os.environ.get("KILLS", 100))
    warm_up()
    draw = random.Random(0)
    with cluster_in(folder) as cluster, contextlib.ExitStack() as running:
        stack = Stack.shared(cluster, folder / "run", 4, {"session_timeout": "2s"})
        payments = Stack.payments(_EVENTS_A_LIFE * faults)
        config, logs = stack.config, [folder / f"worker-{number}.log" for number in range(3)]
        workers = [running.enter_context(_running(config, log)) for log in logs]
        wait_for(lambda: all("Taking" in log.read_text() for log in logs))
        frozen = 0
        for number in range(faults):
            its = payments[_EVENTS_A_LIFE * number :][:_EVENTS_A_LIFE]
            sending = stack.trickle_payments(its, batches=8, pause=0.15)
            time.sleep(draw.uniform(0.3, 1.2))
            chosen = draw.randrange(len(workers))
            assert workers[chosen].poll() is None, logs[chosen].read_text()[-3000:]
            if draw.random() < 0.3:
                frozen += 1
                workers[chosen].send_signal(signal.SIGSTOP)
                time.sleep(draw.uniform(1, 4))
                workers[chosen].send_signal(signal.SIGCONT)
            else:
                workers[chosen].kill()
                workers[chosen] = running.enter_context(_running(config, logs[chosen]))
            sending.join()
            time.sleep(draw.uniform(0, 3))
        during = len(cluster.read(stack.output))
        stack.wait_for_output(len(payments))
        moves = sum(log.read_text().count("Taking the trainer") for log in logs) - 1
        running.close()
        summary = stack.run_to_end()
        stack.assert_shared_once(payments, summary)
    show(
        ("Kills", "Freezes", "Moves of the trainer", "Events, each published once", "By the last"),
        [(faults - frozen, frozen, moves, f"{len(payments):,}", f"{during:,}")],
    )
