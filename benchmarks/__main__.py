"""Runs the named benchmarks, or all of them, and prints each result as a Markdown table."""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks import (
    avro,
    bandits,
    files,
    fortnight,
    growth,
    health,
    ingest,
    kills,
    late_labels,
    learners,
    reference,
    serving,
    soak,
    tables,
    tasks,
    topics,
    windows,
    workers,
)

BENCHMARKS = {
    "reference": reference.compare,
    "reference-kafka": topics.reference_job,
    "length": reference.ten_times_as_long,
    "event": reference.one_event,
    "files": files.compare,
    "startup": files.start_up,
    "first-run": files.first_run,
    "learners": learners.speed,
    "trees": learners.trees,
    "accuracy": learners.accuracy,
    "tasks": tasks.compare,
    "bandits": bandits.on_files,
    "offers": bandits.in_the_shop,
    "actions": bandits.speed,
    "kafka": topics.throughput,
    "avro": avro.compare,
    "latency": topics.latency,
    "workers": topics.workers,
    "shared": workers.accuracy,
    "roles": workers.roles,
    "standby": workers.standby,
    "shared-kills": workers.soak,
    "join": late_labels.compare,
    "waiting": late_labels.waiting,
    "growth": growth.compare,
    "windows": windows.compare,
    "tables": tables.compare,
    "health": health.compare,
    "dashboard": serving.compare,
    "predict": serving.predicting,
    "events": ingest.compare,
    "kills": kills.soak,
    "fortnight": fortnight.soak,
    "soak": soak.compare,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
        sys.exit(f"There is no benchmark {min(unknown)!r}. Choose from: {', '.join(BENCHMARKS)}.")
    print(f"{os.cpu_count()} cores, Python {sys.version.split()[0]}")
    for name in sys.argv[1:] or BENCHMARKS:
        print(f"\n## {name}\n", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            BENCHMARKS[name](Path(folder))
