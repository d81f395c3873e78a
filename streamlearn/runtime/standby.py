"""`standby: true`: of the copies with one group, the elected one runs and the others follow it."""

import contextlib
import logging
import threading
from dataclasses import replace

from streamlearn.config.deployment import Deployment
from streamlearn.contracts.context import Context
from streamlearn.contracts.source import Followed
from streamlearn.runtime.loop import RunOptions, build_source
from streamlearn.runtime.partitions import PipelineThread
from streamlearn.runtime.status import Status
from streamlearn.state.checkpoints import Checkpoints
from streamlearn.values.event_times import EventTimes

log = logging.getLogger("streamlearn")


def run_with_standbys(
    deployment: Deployment, options: RunOptions, checkpoints: Checkpoints, status: Status
) -> None:
    """The group only says who should run. The source's fencing decides who can."""
    state = deployment.settings.state
    context = Context(
        deployment.folder, True, options.stopping, journal=state.journal if state else None
    )
    source = build_source(deployment, EventTimes(deployment.settings))
    assert isinstance(source, Followed)
    thread: PipelineThread | None = None
    elected = threading.Event()
    with contextlib.closing(source.elections(context)) as elections:
        try:
            for is_elected in elections:
                if options.stopping.is_set() or (
                    thread and (thread.error or thread.reached_the_end)
                ):
                    break
                if thread is None or not thread.is_alive():
                    elected = threading.Event()
                    own = replace(options, elected=elected)
                    thread = PipelineThread(deployment, own, checkpoints, status, None)
                    thread.start()
                if is_elected:
                    elected.set()
                elif elected.is_set() and not thread.stopping.is_set():
                    log.info("Another copy has been elected.")
                    thread.stopping.set()
        finally:
            # Before it leaves the group, so that the next copy finds every batch committed.
            if thread:
                thread.stopping.set()
                thread.join()
    if thread and thread.error:
        raise thread.error
