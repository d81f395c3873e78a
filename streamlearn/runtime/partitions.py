"""Several workers: one pipeline, on its own thread, for each partition assigned here.

A consumer group assigns them. Each has its own transactional id, journal partition and checkpoints.
"""

import contextlib
import functools
import logging
import threading
from dataclasses import replace

from streamlearn.config.deployment import Deployment
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import Superseded
from streamlearn.contracts.sharing import place_of
from streamlearn.contracts.source import Partitioned, Shareable
from streamlearn.runtime.loop import RunOptions, build_source, run_pipeline
from streamlearn.runtime.partition_keys import PartitionKeys
from streamlearn.runtime.status import Status, Statuses
from streamlearn.state.checkpoints import Checkpoints
from streamlearn.values.event_times import EventTimes

log = logging.getLogger("streamlearn")


class PipelineThread(threading.Thread):
    def __init__(
        self,
        deployment: Deployment,
        options: RunOptions,
        checkpoints: Checkpoints,
        status: Status,
        partition: int | None,
    ) -> None:
        super().__init__(name="the stream" if partition is None else place_of(partition))
        self.stopping = threading.Event()
        own = replace(options, stopping=self.stopping)
        self._work = functools.partial(
            run_pipeline, deployment, own, checkpoints, status, partition
        )
        self.error: BaseException | None = None
        self.reached_the_end = False

    def run(self) -> None:
        try:
            self._work()
            self.reached_the_end = not self.stopping.is_set()
        except Superseded:
            log.info("Another worker has taken over %s.", self.name)
        except BaseException as error:
            self.error = error


def run_partitions(
    deployment: Deployment, options: RunOptions, checkpoints: Checkpoints, statuses: Statuses
) -> None:
    """The group only says who should run a partition. Its source decides who can.

    So a worker that acts on a stale assignment is harmless: it is fenced, and its thread ends.
    """
    workers: dict[int, PipelineThread] = {}
    context = Context(
        deployment.folder, True, options.stopping, formats=deployment.formats, fresh=options.fresh
    )
    with contextlib.ExitStack() as stack:
        source = build_source(deployment, EventTimes(deployment.settings))
        assert isinstance(source, Partitioned)
        keys = None
        if deployment.settings.scale == "shared":
            assert isinstance(source, Shareable)
            context.sharing = source.share(context)
            options = replace(options, sharing=context.sharing)
        else:
            keys = PartitionKeys(deployment, context)
        assignments = source.assignments(context)
        stack.callback(getattr(assignments, "close", lambda: None))
        stack.callback(_stop, workers)
        for assigned in assignments:
            if options.stopping.is_set() or any(worker.error for worker in workers.values()):
                break
            if keys:
                keys.check_if_due()
            for partition, worker in list(workers.items()):
                if partition not in assigned:
                    worker.stopping.set()
                is_done = worker.reached_the_end and partition in assigned
                if not worker.is_alive() and not is_done and not worker.error:
                    del workers[partition], statuses[partition]
            for partition in sorted(assigned - workers.keys()):
                log.info("Taking %s.", place_of(partition))
                statuses[partition] = Status()
                own = checkpoints.partition(partition), statuses[partition], partition
                workers[partition] = PipelineThread(deployment, options, *own)
                workers[partition].start()
            if workers and all(worker.reached_the_end for worker in workers.values()):
                break
    for worker in workers.values():
        if worker.error:
            raise worker.error


def _stop(workers: dict[int, PipelineThread]) -> None:
    for worker in workers.values():
        worker.stopping.set()
    for worker in workers.values():
        worker.join()
