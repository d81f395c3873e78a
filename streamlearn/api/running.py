"""Runs a pipeline."""

import contextlib
import logging
import os
import threading
import time
from pathlib import Path
from typing import Any

from streamlearn.api import logs
from streamlearn.engine.deployment import Deployment
from streamlearn.engine.partitions import run_partitions
from streamlearn.engine.runner import RunOptions, run_pipeline
from streamlearn.engine.status import Board, Status
from streamlearn.engine.store import Store
from streamlearn.evaluation.totals import add_up
from streamlearn.host.loading import Config, load

log = logging.getLogger("streamlearn")


def run(
    config: Config,
    *,
    fresh: bool = False,
    from_state: str | os.PathLike[str] | None = None,
    stop: threading.Event | None = None,
) -> dict[str, Any]:
    """Run the pipeline in a YAML file or a dict until its input ends, and return the summary.

    Setting `stop`, from another thread, ends the run cleanly. Raises `ConfigError` for a wrong
    config, and `StreamlearnError` for a failure while running.
    """
    seed = None if from_state is None else Path(from_state)
    return execute(load(config), RunOptions(fresh, seed, stop or threading.Event()), {})


def execute(deployment: Deployment, options: RunOptions, board: Board) -> dict[str, Any]:
    settings, began = deployment.settings, time.perf_counter()
    store = Store(settings.state.path) if settings.state else None
    is_shared = settings.scale == "per_partition"
    with contextlib.ExitStack() as stack:
        stack.enter_context(logs.limited())
        if store and not is_shared:
            stack.enter_context(store.locked())
        if settings.http:
            from streamlearn.web.server import serving

            stack.enter_context(serving(settings.http, deployment, board, options.stopping))
        if store and options.fresh:
            store.set_aside()
        if store:
            store.check_layout(is_shared)
        if store and is_shared:
            run_partitions(deployment, options, store, board)
        else:
            board[None] = Status()
            run_pipeline(deployment, options, store, board[None])
    return _timed_summary(board, time.perf_counter() - began)


def _timed_summary(board: Board, seconds: float) -> dict[str, Any]:
    summaries, read = {}, 0
    for partition, status in board.items():
        if pipeline := status.pipeline:
            summary = summaries[partition] = pipeline.summary()
            read += summary["read"] - (status.read_at_start or 0)
            for seat in pipeline.panel.seats:
                summary["learners"][seat.name]["seconds"] = seat.seconds
    return add_up(summaries) | {"seconds": seconds, "records_per_second": read / seconds}
