"""Runs a pipeline."""

import contextlib
import logging
import os
import secrets
import threading
import time
from dataclasses import replace
from pathlib import Path

from streamlearn.aliases import JsonObject
from streamlearn.config.deployment import Deployment
from streamlearn.config.loader import Config, load
from streamlearn.config.operation import StatePlace, state_place
from streamlearn.config.own_files import check_targets, output_files
from streamlearn.contracts.errors import ConfigError, StreamlearnError
from streamlearn.contracts.sharing import TRAINER
from streamlearn.pipeline.assessment import add_up
from streamlearn.runtime import logs
from streamlearn.runtime.loop import RunOptions, run_pipeline
from streamlearn.runtime.partitions import run_partitions
from streamlearn.runtime.rejected_file import rejected_path
from streamlearn.runtime.standby import run_with_standbys
from streamlearn.runtime.status import Status, Statuses
from streamlearn.state.checkpoints import Checkpoints
from streamlearn.state.storage import locked

log = logging.getLogger("streamlearn")


def run(
    config: Config,
    *,
    fresh: bool = False,
    from_state: str | os.PathLike[str] | None = None,
    stop: threading.Event | None = None,
) -> JsonObject:
    """Run the pipeline in a YAML file or a dict until its input ends, and return the summary.

    Setting `stop`, from another thread, ends the run cleanly. Raises `ConfigError` for a wrong
    config, and `StreamlearnError` for a failure while running.
    """
    options = RunOptions(fresh, seed_place(from_state), stop or threading.Event())
    return execute(load(config), options, Statuses())


def seed_place(from_state: str | os.PathLike[str] | None) -> StatePlace | None:
    try:
        return None if from_state is None else state_place(os.fspath(from_state))
    except ValueError as error:
        raise ConfigError(f"--from-state: {error}.") from None


def execute(deployment: Deployment, options: RunOptions, statuses: Statuses) -> JsonObject:
    settings = deployment.settings
    follows = deployment.source and deployment.source.options.get("follow")
    if (settings.state or settings.http or follows) and not hasattr(os, "pwrite"):
        raise ConfigError("`state`, `http` and `follow` need Linux or macOS: on Windows, use WSL.")
    check_targets(deployment)
    began = time.perf_counter()
    has_partitions = settings.scale != "single"
    is_shared = settings.runs_as_copies
    checkpoints = (
        Checkpoints.of(settings.state, is_shared, settings.standby) if settings.state else None
    )
    with contextlib.ExitStack() as stack:
        stack.enter_context(logs.Limited(statuses.warnings))
        for note in deployment.notes:
            log.info("%s", note)
        if settings.state and isinstance(settings.state.path, Path) and not is_shared:
            stack.enter_context(locked(settings.state.path))
        if settings.http:
            from streamlearn.web.server import serving

            stack.enter_context(serving(settings.http, deployment, statuses, options.stopping))
        if checkpoints and options.fresh:
            name = f"set-aside-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
            _set_outputs_aside(deployment, checkpoints, name)
            checkpoints.set_aside(name)
            options = replace(options, set_aside_as=name)
        if checkpoints:
            checkpoints.check_layout(has_partitions)
        if checkpoints and has_partitions:
            run_partitions(deployment, options, checkpoints, statuses)
        elif checkpoints and settings.standby:
            statuses[None] = Status()
            run_with_standbys(deployment, options, checkpoints, statuses[None])
        else:
            statuses[None] = Status()
            run_pipeline(deployment, options, checkpoints, statuses[None])
    summary = _timed_summary(statuses, time.perf_counter() - began)
    if settings.scale == "shared" and "trainer" not in summary:
        summary["is_a_share"] = True
    return summary


def _set_outputs_aside(deployment: Deployment, checkpoints: Checkpoints, name: str) -> None:
    """Each goes to a folder of that name beside it, with the hidden files that belong to it."""
    states = [(None, checkpoints), *checkpoints.partitions().items()]
    rejected = [rejected_path(deployment, state.store.folder, number) for number, state in states]
    for path in filter(Path.exists, [*output_files(deployment).values(), *rejected]):
        aside = path.with_name(name)
        hidden = [
            sibling
            for sibling in path.parent.iterdir()
            if sibling.name.startswith(f".{path.name}.")
        ]
        try:
            aside.mkdir(exist_ok=True)
            for file in (*hidden, path):
                file.rename(aside / file.name)
        except OSError as error:
            raise StreamlearnError(f"Cannot set {path} aside: {error.strerror}.") from None
        log.info("The old %s is now in %s.", path.name, aside)


def _timed_summary(statuses: Statuses, seconds: float) -> JsonObject:
    summaries = {}
    read = 0
    for partition, status in statuses.items():
        if pipeline := status.pipeline:
            summary = summaries[partition] = pipeline.summary()
            read += (summary["read"] - (status.read_at_start or 0)) * pipeline.reads_input
            for name, learner in pipeline.snapshot().learn.items():
                summary["learners"][name]["seconds"] = learner.seconds
    whole = summaries[TRAINER] if TRAINER in summaries else add_up(summaries)
    return whole | {"seconds": seconds, "records_per_second": read / seconds}
