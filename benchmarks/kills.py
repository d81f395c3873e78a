"""Kills a run on Kafka again and again, and checks what it published and what it learned."""

import contextlib
import os
import random
import subprocess
import time
from pathlib import Path

import confluent_kafka

from benchmarks.measuring import STREAMLEARN, show, warm_up
from tests.broker.server import cluster_in
from tests.connectors.kafka.stack import Stack
from tests.support import events, wait_for

_EVENTS_A_LIFE = 1000


def soak(folder: Path) -> None:
    kills = int(os.environ.get("KILLS", 200))
    warm_up()
    draw = random.Random(0)
    rows = events(_EVENTS_A_LIFE * kills)
    with cluster_in(folder) as cluster, contextlib.closing(cluster.consumer()) as watcher:
        stack = Stack(cluster, folder / "run")
        journal = confluent_kafka.TopicPartition(cluster.topic(1, f"{stack.group}.journal"), 0)
        for number in range(kills):
            stack.send(rows[_EVENTS_A_LIFE * number :][:_EVENTS_A_LIFE])
            before = watcher.get_watermark_offsets(journal, 5)[1]
            with subprocess.Popen([*STREAMLEARN, "run", "-q", stack.config]) as process:
                try:
                    wait_for(
                        lambda before=before: (
                            watcher.get_watermark_offsets(journal, 5)[1] > before + 2
                        )
                    )
                    time.sleep(draw.uniform(0, 0.4))
                finally:
                    process.kill()
        stack.run_to_end()
        stack.assert_exactly_once(len(rows))
    show(
        ("Kills", "Events, each published once, with the model of an unbroken run"),
        [(kills, f"{len(rows):,}")],
    )
