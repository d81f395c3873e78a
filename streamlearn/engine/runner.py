"""The loop: read, process, write, commit, checkpoint."""

import contextlib
import functools
import logging
import threading
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from streamlearn.contracts.arrays import State
from streamlearn.contracts.delivery import Chunk, Context, Source
from streamlearn.contracts.errors import ConfigError, Disconnected, StreamlearnError
from streamlearn.contracts.output import Output
from streamlearn.engine import compatibility
from streamlearn.engine.advice import Adviser
from streamlearn.engine.deployment import Deployment
from streamlearn.engine.merging import MergedSource
from streamlearn.engine.pipeline import Outputs, Pipeline
from streamlearn.engine.status import Status
from streamlearn.engine.store import Store
from streamlearn.features.reading import event_times

log = logging.getLogger("streamlearn")
# Batches start small, and grow only while they stay this quick, so that a slow learner still
# answers signals and requests.
_FIRST_BATCH, _BATCH_SECONDS = 512, 0.25
_RETRY_SECONDS = 1.0


@dataclass(frozen=True)
class RunOptions:
    fresh: bool = False
    from_state: Path | None = None
    stopping: threading.Event = field(default_factory=threading.Event)


def build_source(deployment: Deployment) -> Source:
    events, *labels = (source for _, source in deployment.sources().values())
    if not labels:
        return events
    times = functools.partial(event_times, deployment.settings)
    merged = events.with_labels(labels[0])
    return merged or MergedSource(events, labels[0], times, deployment.expectations(of_labels=True))


def run_pipeline(
    deployment: Deployment,
    options: RunOptions,
    store: Store | None,
    status: Status,
    partition: int | None = None,
) -> None:
    """Runs until the input ends or `stopping` is set, starting again after a lost connection."""
    memory: dict[str, Any] = {}
    while True:
        try:
            return _Attempt(deployment, options, store, status, partition, memory).run()
        except Disconnected as error:
            has_started = status.read_at_start is not None or partition is not None
            if not has_started or store is None:
                raise
            status.phase = f"disconnected: {error}"
            log.warning("%s Waiting, then resuming from the last checkpoint.", error)
            if options.stopping.wait(_RETRY_SECONDS):
                return


class _Attempt:
    """One stretch of running, from a checkpoint. Nothing in it outlives a failure."""

    def __init__(
        self,
        deployment: Deployment,
        options: RunOptions,
        store: Store | None,
        status: Status,
        partition: int | None,
        memory: dict[str, Any],
    ) -> None:
        self._options, self._store, self._status = options, store, status
        self._deployment, settings = deployment, deployment.settings
        self._pipeline = Pipeline(deployment, deployment.sinks.keys(), partition)
        self._source, self._sinks = build_source(deployment), deployment.build_sinks()
        is_exact = settings.guarantee != "at_least_once"
        self._joined = {
            r for r, sink in self._sinks.items() if is_exact and sink.joins(self._source)
        }
        self._context = Context(
            deployment.folder,
            store is not None,
            options.stopping,
            deployment.expectations(),
            deployment.formats,
            options.fresh,
            partition,
            transactional=bool(self._joined) or partition is not None,
            journal=settings.state.journal if settings.state else None,
            times=functools.partial(event_times, settings) if settings.label.join else None,
            memory=memory,
        )
        self._position: Any = None
        self._sink_positions: dict[str, Any] = {}
        self._has_checkpoint = self._is_seeded = False
        self._saved_read = 0

    def run(self) -> None:
        with contextlib.ExitStack() as stack:
            self._open(stack)
            try:
                self._catch_up()
                self._loop()
            except BaseException:
                for sink in self._sinks.values():
                    sink.abort()
                raise

    def _loop(self) -> None:
        settings, stopping = self._deployment.settings, self._options.stopping
        adviser = Adviser(self._pipeline, self._is_seeded)
        limit, has_ended = min(_FIRST_BATCH, settings.batch.size), False
        while not stopping.is_set():
            chunk = self._source.read(limit, settings.batch.wait)
            if has_ended := chunk is None:
                break
            if chunk:
                began = time.perf_counter()
                self._process(chunk)
                self._source.commit(chunk)
                seconds = time.perf_counter() - began
                self._status.note_batch(seconds)
                affordable = int(len(chunk) * _BATCH_SECONDS / seconds) + 1
                limit = min(settings.batch.size, 8 * limit, max(affordable, limit // 2, 1))
                adviser.watch(chunk)
            if self._checkpoint_is_due():
                self._checkpoint()
        self._status.phase = "stopping"
        if has_ended and self._store is None:
            self._publish(self._pipeline.finish())
        if has_ended:
            self._pipeline.ledger.stop_if_all_rejected()
        self._checkpoint()
        adviser.look(is_final=True)

    def _process(self, chunk: Chunk) -> None:
        self._publish(self._pipeline.process(chunk))
        self._position = chunk.position

    def _publish(self, outputs: Outputs) -> None:
        while True:
            with self._status.exclusive():
                role, output = next(outputs, ("", None))
            if output is None:
                return
            self._write(role, output)

    def _write(self, role: str, output: Output) -> None:
        if role == "dead_letters":
            self._status.note_dead_letters(output)
        if role in self._sinks and (refused := self._sinks[role].write(output)):
            if output.refuse is None or "dead_letters" not in self._sinks:
                reason = next(iter(refused.values()))
                raise StreamlearnError(f"The {role} sink refused a record: {reason}.")
            self._write("dead_letters", output.refuse(refused))

    def _open(self, stack: contextlib.ExitStack) -> None:
        if self._status.phase == "starting":
            self._status.phase = "restoring"
        self._restore()
        stack.callback(self._source.close)
        try:
            self._source.open(self._context, self._position)
        except StreamlearnError:
            if self._store and not self._has_checkpoint and self._store.files():
                raise Disconnected("Another worker has started this partition.") from None
            raise
        apart = replace(self._context, transaction=None)
        for role, sink in self._sinks.items():
            kind, position = self._sink_positions.get(role, (None, None))
            position = position if kind == self._deployment.sinks[role].type else None
            stack.callback(sink.close)
            sink.open(self._context if role in self._joined else apart, position)

    def _restore(self) -> None:
        saved = self._store.load(repair=True) if self._store else None
        if saved and self._store:
            self._has_checkpoint, self._saved_read = True, saved["pipeline"]["counts"]["read"]
            # A state that has seen nothing has nothing to protect from a corrected config.
            if any(saved["pipeline"]["counts"].values()):
                compatibility.restore(saved, self._pipeline, self._store.folder)
                log.info("Resuming after %s records.", f"{self._saved_read:,}")
                self._is_seeded = not self._saved_read
            else:
                self._seed()
            self._position, self._sink_positions = saved["source"], saved["sinks"]
            self._status.checkpoint_time = saved["time"]
        else:
            self._seed()

    def _seed(self) -> None:
        if folder := self._options.from_state:
            store, partition = Store(folder), self._context.partition
            saved = store.load() or (
                None if partition is None else store.partition(partition).load()
            )
            if saved is None:
                raise ConfigError(f"--from-state: there is no checkpoint in {folder}.")
            compatibility.restore(saved, self._pipeline, folder, models_only=True)
            self._is_seeded = True

    def _catch_up(self) -> None:
        """Pins the start, then silently redoes what was committed since the checkpoint."""
        saved, self._position = self._position, self._source.start() or self._position
        is_recorded = saved == self._position and self._sink_positions == self._prepared_sinks()
        if self._position is not None and not is_recorded:
            self._checkpoint(force=True)
        self._status.phase, self._checkpointed = "restoring", time.monotonic()
        for chunk in self._source.replay():
            self._process(chunk)
            if self._options.stopping.is_set():
                break
        with self._status.exclusive():
            self._status.pipeline, self._status.source = self._pipeline, self._source
        if self._status.read_at_start is None:
            self._status.read_at_start = self._pipeline.ledger.counts["read"]
        self._checkpoint()
        self._status.phase = None

    def _checkpoint_is_due(self) -> bool:
        state, counts = self._deployment.settings.state, self._pipeline.ledger.counts
        if state is None or not (counts["predicted"] or counts["joined"]):
            return False
        return not self._saved_read or time.monotonic() - self._checkpointed >= state.every

    def _prepared_sinks(self) -> dict[str, Any]:
        recipes = self._deployment.sinks
        prepared = {
            role: [recipes[role].type, sink.prepare()] for role, sink in self._sinks.items()
        }
        return self._sink_positions | prepared

    def _checkpoint(self, force: bool = False) -> None:
        commits, read = self._source.prepare(), self._pipeline.ledger.counts["read"]
        self._sink_positions = self._prepared_sinks()
        if self._store and (force or read != self._saved_read):
            state: State = {
                "time": time.time(),
                "config": compatibility.fingerprint(self._deployment),
                "source": self._position,
                "sinks": self._sink_positions,
            }
            with self._status.exclusive():
                state["pipeline"] = self._pipeline.get_state()
            self._store.save(state, commits, is_first=not self._has_checkpoint)
            self._has_checkpoint, self._saved_read = True, read
            self._status.checkpoint_time = state["time"]
            self._source.acknowledge(self._position)
        for sink in self._sinks.values():
            sink.commit()
        self._checkpointed = time.monotonic()
