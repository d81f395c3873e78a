"""Topic to topic on a real broker, which shares the machine with each contender."""

import itertools
import json
import os
import subprocess
import sys
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import confluent_kafka
import numpy as np

from benchmarks import generating
from benchmarks.measuring import PEERS, Command, Cost, pipeline, show, timed, warm_up
from tests.broker.server import Cluster, cluster_in

_EVENTS, _PARTITIONS, _ROUNDS = 500_000, 6, 3
_CLIENTS = ("kafka-python", "confluent")
_RATE, _PACED_SECONDS = 1000, 20


def _filled(cluster: Cluster, count: int) -> str:
    topic, producer = cluster.topic(_PARTITIONS), cluster.producer(linger_ms=50)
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
    quix = os.environ.get("QUIX_PYTHON", PEERS.parents[1] / ".venv/quix/bin/python")
    peers: dict[str, Command] = {
        "kafka-python and river loop, no guarantee": [sys.executable, PEERS / "kafka_loop.py"],
        "Quix Streams and river, exactly once": [quix, PEERS / "quix_app.py"],
    }
    with cluster_in(folder) as cluster:
        source, runs = _filled(cluster, _EVENTS), defaultdict(list)
        _warm_broker(folder, cluster, source)
        for name in (*peers, *_CLIENTS) * _ROUNDS:
            target = cluster.topic(_PARTITIONS)
            if name in peers:
                cost = timed([*peers[name], cluster.address, source, target, _EVENTS], folder)
            else:
                cost = timed(_ours(folder, cluster, name, (source, target)))
            assert len(cluster.read(target)) == _EVENTS
            runs[name if name in peers else f"streamlearn on {name}, exactly once"].append(cost)
    costs = {name: sorted(own)[_ROUNDS // 2] for name, own in runs.items()}
    loop, quix_seconds = (costs[name].seconds for name in peers)
    show(
        ("Contender", "Events a second", "Loop = 1", "Quix = 1", "CPU microseconds an event"),
        (
            (
                name,
                f"{_EVENTS / cost.seconds:,.0f}",
                f"{loop / cost.seconds:.2f}",
                f"{quix_seconds / cost.seconds:.2f}",
                f"{1e6 * cost.cpu_seconds / _EVENTS:.1f}",
            )
            for name, cost in costs.items()
        ),
    )


def _delays(cluster: Cluster, source: str, target: str) -> Any:
    """Milliseconds from producing each event to reading its committed prediction."""
    producer, consumer = cluster.producer(), cluster.consumer()
    consumer.assign([confluent_kafka.TopicPartition(target, p, 0) for p in range(_PARTITIONS)])
    lines = list(generating.as_json(_RATE * _PACED_SECONDS))
    producer.produce(source, lines[0])
    producer.flush()
    while (first := consumer.poll(1)) is None or first.error():
        pass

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
    return np.percentile(delays, [50, 99, 100])


def latency(folder: Path) -> None:
    warm_up()
    rows = []
    with cluster_in(folder) as cluster:
        # The first three rounds only warm the broker's JVM, which is slow for its first minute.
        for client in (*["confluent"] * 3, *_CLIENTS):
            topics = cluster.topic(_PARTITIONS), cluster.topic(_PARTITIONS)
            command = [*_ours(folder, cluster, client, topics, "never"), "--quiet"]
            with subprocess.Popen(command) as process:
                try:
                    rows.append((client, *(f"{delay:.0f}" for delay in _delays(cluster, *topics))))
                finally:
                    process.terminate()
    show(("Milliseconds at 1,000 events a second", "Median", "p99", "Worst"), rows[3:])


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
