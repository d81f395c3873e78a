"""Topic to topic on a real broker, which shares the machine with each contender."""

import csv
import itertools
import json
import os
import statistics
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import confluent_kafka
import numpy as np
import yaml

from benchmarks import generating, reference
from benchmarks.measuring import (
    PEERS,
    STREAMLEARN,
    Command,
    Cost,
    pipeline,
    run_by,
    show,
    timed,
    warm_up,
)
from tests.broker.server import Cluster, cluster_in

_EVENTS, _PARTITIONS = 500_000, 6
ROUNDS = int(os.environ.get("ROUNDS", 3))
QUIX_PYTHON = os.environ.get("QUIX_PYTHON", PEERS.parents[1] / ".venv/quix/bin/python")
_QUIX = "Quix Streams and river"
_CLIENTS = ("kafka-python", "confluent")
_RATE, _PACED_SECONDS, _SETTLING_SECONDS = 1000, 10, 2


def _filled(cluster: Cluster, count: int, batch: int = 10_000) -> str:
    topic = cluster.topic(_PARTITIONS)
    producer = cluster.producer(linger_ms=50, batch_num_messages=batch)
    for number, line in enumerate(generating.as_json(count)):
        producer.produce(topic, line, str(number), number % _PARTITIONS)
    producer.flush()
    return topic


def _ours(
    folder: Path,
    cluster: Cluster,
    client: str,
    topics: tuple[str, str],
    stop: str = "end",
    **config: Any,
) -> list[str]:
    common = {"type": "kafka", "brokers": cluster.address, "client": client}
    source = common | {"topic": topics[0], "group": topics[1], "stop": stop}
    sinks = {"predictions": common | {"topic": topics[1]}}
    return pipeline(folder, topics[1], source, sinks=sinks, state=f"{topics[1]}.state", **config)


def _warm_broker(folder: Path, cluster: Cluster, source: str) -> None:
    """Lets the broker's JVM compile its own hot paths before anyone is timed."""
    timed(_ours(folder, cluster, "confluent", (source, cluster.topic(_PARTITIONS))))


def throughput(folder: Path) -> None:
    warm_up()
    with cluster_in(folder) as cluster:
        source = _filled(cluster, _EVENTS)
        singly = _filled(cluster, _EVENTS, batch=1)
        _warm_broker(folder, cluster, source)

        def ours(client: str, topic: str, **config: Any) -> Callable[[str], Command]:
            return lambda target: _ours(folder, cluster, client, (topic, target), **config)

        def peer(python: object, script: str) -> Callable[[str], Command]:
            return lambda target: [python, PEERS / script, cluster.address, source, target, _EVENTS]

        contenders = {
            "kafka-python and river loop, no guarantee": peer(sys.executable, "kafka_loop.py"),
            _QUIX: peer(QUIX_PYTHON, "quix_app.py"),
            "streamlearn": ours("kafka-python", source),
            "streamlearn, `per_partition`": ours("kafka-python", source, scale="per_partition"),
            "streamlearn, input of one record a batch": ours("kafka-python", singly),
            "streamlearn on confluent": ours("confluent", source),
        }
        runs = defaultdict(list)
        # The first is slow, and no target is set by it.
        for name in [*contenders, *list(contenders)[1:] * (ROUNDS - 1)]:
            target = cluster.topic(_PARTITIONS)
            cost = timed(contenders[name](target), folder)
            assert len(cluster.read(target)) == _EVENTS
            runs[name].append(cost)
    costs = {name: sorted(each)[len(each) // 2] for name, each in runs.items()}
    quix_seconds = costs[_QUIX].seconds
    show(
        ("Contender", "Events a second", "Quix = 1", "CPU microseconds an event"),
        (
            (
                name,
                f"{_EVENTS / cost.seconds:,.0f}",
                f"{quix_seconds / cost.seconds:.2f}",
                f"{1e6 * cost.cpu_seconds / _EVENTS:.1f}",
            )
            for name, cost in costs.items()
        ),
    )


def _topic_of(cluster: Cluster, path: Path) -> str:
    """With one partition, since the peer's windows need their events in order."""
    topic = cluster.topic()
    producer = cluster.producer(linger_ms=50, queue_buffering_max_messages=0)
    with path.open() as file:
        for row in csv.DictReader(file):
            producer.produce(topic, json.dumps(row), row["id"])
    producer.flush()
    return topic


def reference_job(folder: Path) -> None:
    count = len(reference.write_job(folder))
    warm_up()
    with cluster_in(folder) as cluster:
        payments = _topic_of(cluster, folder / "payments.csv")
        chargebacks = _topic_of(cluster, folder / "chargebacks.csv")

        def ours(target: str) -> Command:
            config = yaml.safe_load((folder / "job.yaml").read_text())
            kafka = {"type": "kafka", "brokers": cluster.address}
            config["source"] = kafka | {"topic": payments, "group": target, "stop": "end"}
            config["label"]["join"]["source"] = kafka | {"topic": chargebacks}
            config["sinks"] = {"predictions": kafka | {"topic": target, "explain": 3}}
            return pipeline(folder, target, **config | {"state": f"{target}.state"})

        def quix(target: str) -> Command:
            return [QUIX_PYTHON, PEERS / "quix_fraud.py", cluster.address, payments, target, count]

        timed(ours(cluster.topic()), folder)
        contenders = {_QUIX: quix, "streamlearn": ours}
        runs = defaultdict(list)
        for name in [*contenders] * ROUNDS:
            target = cluster.topic()
            runs[name].append(timed(contenders[name](target), folder).seconds)
            assert len(cluster.read(target)) == count
    seconds = {name: statistics.median(each) for name, each in runs.items()}
    show(
        ("Contender", "Seconds", "Events a second", "Quix = 1"),
        (
            (name, f"{each:.1f}", f"{count / each:,.0f}", f"{seconds[_QUIX] / each:.1f}")
            for name, each in seconds.items()
        ),
    )


def _delays(cluster: Cluster, source: str, target: str) -> Any:
    """Milliseconds from producing each event to reading its committed prediction."""
    producer, consumer = cluster.producer(), cluster.consumer()
    consumer.assign([confluent_kafka.TopicPartition(target, p, 0) for p in range(_PARTITIONS)])
    lines = list(generating.as_json(_RATE * _PACED_SECONDS))
    producer.produce(source, lines[0])
    producer.flush()
    while (first := consumer.poll(20)) is None or first.error():
        assert first is not None, "the run has published nothing"

    def send() -> None:
        began = time.perf_counter()
        for number, line in enumerate(lines):
            time.sleep(max(0, began + number / _RATE - time.perf_counter()))
            producer.produce(source, line, json.dumps(time.perf_counter()), number % _PARTITIONS)
        producer.flush()

    threading.Thread(target=send, daemon=True).start()
    delays: list[float] = []
    while len(delays) < len(lines):
        if (message := consumer.poll(1)) is not None and not message.error():
            delays.append(1000 * (time.perf_counter() - json.loads(message.key())))
    consumer.close()
    return np.percentile(delays[_RATE * _SETTLING_SECONDS :], [50, 99, 100])


def latency(folder: Path) -> None:
    warm_up()
    release = f"release {reference.RELEASE}"
    contenders = {
        release: (reference.release_command(), "kafka-python"),
        "streamlearn": (STREAMLEARN, "kafka-python"),
        "streamlearn on confluent": (STREAMLEARN, "confluent"),
    }
    runs = defaultdict(list)
    with cluster_in(folder) as cluster:
        # The first rounds only warm the broker's JVM, which is slow for its first minute.
        for name in ["streamlearn"] * 4 + [*contenders] * ROUNDS:
            program, client = contenders[name]
            topics = cluster.topic(_PARTITIONS), cluster.topic(_PARTITIONS)
            command = run_by(program, _ours(folder, cluster, client, topics, "never"))
            with subprocess.Popen([*command, "--quiet"]) as process:
                try:
                    runs[name].append(_delays(cluster, *topics))
                finally:
                    process.terminate()
    medians = {name: np.median(runs[name][-ROUNDS:], axis=0) for name in contenders}
    show(
        ("Milliseconds at 1,000 events a second", "Median", "p99", "Worst", "p99, release = 1"),
        (
            (name, *(f"{delay:.0f}" for delay in delays), f"{delays[1] / medians[release][1]:.2f}")
            for name, delays in medians.items()
        ),
    )


def workers(folder: Path) -> None:
    warm_up()
    rows, count = [], _EVENTS
    with cluster_in(folder) as cluster:
        source = _filled(cluster, count)
        _warm_broker(folder, cluster, source)
        for client, copies in itertools.product(_CLIENTS, (1, 2)):
            target = cluster.topic(_PARTITIONS)
            command = _ours(folder, cluster, client, (source, target), scale="per_partition")
            with ThreadPoolExecutor(copies) as pool:
                costs: list[Cost] = list(pool.map(timed, [command] * copies))
            assert len(cluster.read(target)) == count
            cpu = sum(cost.cpu_seconds for cost in costs)
            rate = count / max(costs).seconds
            rows.append((client, copies, f"{rate:,.0f}", f"{1e6 * cpu / count:.1f}"))
    show(("Client", "Workers", "Events a second", "CPU microseconds an event"), rows)
