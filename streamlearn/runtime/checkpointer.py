"""When and how one attempt of a run saves its state, and takes up a rollback."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from streamlearn.aliases import Json, JsonObject
from streamlearn.contracts.errors import Disconnected, Superseded
from streamlearn.contracts.source import HostedSource
from streamlearn.pipeline.pipeline import Pipeline
from streamlearn.runtime.given_answers import GivenAnswers
from streamlearn.runtime.sinks import OpenSinks
from streamlearn.runtime.status import Status
from streamlearn.runtime.table_feed import TableFeed
from streamlearn.state import compatibility
from streamlearn.state.checkpoint_store import Unreachable
from streamlearn.state.checkpoints import Checkpoints, Draft, serial_of
from streamlearn.state.rollback import carry_out, pending_request
from streamlearn.state.saved import Checkpoint, Rollback, RollbackRequest

log = logging.getLogger("streamlearn")
_RETRY_SECONDS = 1.0


class Outdated(Exception):
    """The state that a standby has followed is no longer the one to go on from."""


class _Job(NamedTuple):
    draft: Draft | None
    """None if nothing has been read since the last."""
    commits: int
    read: int
    position: Json
    thins: bool
    serial: int
    """Grows with what changes the state but reads no record."""


class Checkpointer:
    """A checkpoint for a bucket is sent on a thread, so that a slow store holds nothing up."""

    def __init__(
        self,
        checkpoints: Checkpoints | None,
        pipeline: Pipeline,
        source: HostedSource,
        sinks: OpenSinks,
        status: Status,
        stopping: threading.Event,
    ) -> None:
        self._checkpoints = checkpoints
        self.pipeline = pipeline
        self._source = source
        self._sinks = sinks
        self._status = status
        self._stopping = stopping
        self._is_remote = checkpoints is not None and checkpoints.parts.is_scratch
        self.position: Json = None
        self.sink_positions: JsonObject = {}
        self.given: GivenAnswers | None = None
        self.tables: TableFeed | None = None
        self._saved_serial = 0
        self.saved_read: int | None = None
        """The count in the newest checkpoint, if there is one."""
        self._newest: str | None = None
        self._tried: set[str] = set()
        """Since the newest. Each may have arrived, though its answer did not."""
        self._rollback = Rollback()
        self._revision = 0
        self._request: RollbackRequest | None = None
        self._under_way: tuple[_Job, Future[None]] | None = None
        self._not_before = 0.0
        self._finished = time.monotonic()

    def resume(self, name: str, saved: Checkpoint) -> None:
        self._newest = name
        self.saved_read = saved.pipeline.counts.read
        self.position = saved.source
        self.sink_positions = saved.sinks
        self._rollback, self._revision = saved.rollback, saved.revision
        if self.given and saved.answers:
            self.given.set_state(saved.answers)
        self._status.checkpoint_time = saved.time

    def confirm(self) -> None:
        """Once the source has fenced any predecessor, which may have gone on until now."""
        names = self._checkpoints.names() if self._checkpoints else []
        if self._checkpoints and names:
            if self._newest in names or self._newest is None:
                self._checkpoints.parts.serial = max(map(serial_of, names))
            else:
                raise Disconnected("Another worker has saved newer checkpoints.")

    def follow(self) -> None:
        """For a standby: notes another copy's newest checkpoint."""
        assert self._checkpoints
        names = self._checkpoints.names()
        if names and names[0] != self._newest:
            newest = self._checkpoints.outline(names[0])
            if self._newest is None or newest is None or newest.revision != self._revision:
                raise Outdated
            self._newest, self._status.checkpoint_time = names[0], newest.time
            self._checkpoints.parts.serial = serial_of(names[0])

    def look_for_a_rollback(self) -> None:
        if self._checkpoints:
            self._request = pending_request(self._checkpoints, self._rollback)

    def save_if_due(self) -> None:
        if self._under_way and self._under_way[1].done():
            self._collect()
        if not self._under_way and self._is_due():
            if self._is_remote and not self._sinks.hold_back:
                self._send(self._prepare(force=False, thins=True))
            else:
                self._save(force=False, thins=True)
        if self._request and not self._under_way:
            self.roll_back_if_asked()

    def save(self, force: bool = False) -> None:
        """Waits for a store that is down, until the run is told to stop."""
        self._save(force, thins=True)

    def save_for_good(self) -> None:
        """Twice, so that no checkpoint that a run can resume is from before now."""
        self._revision += 1
        for _ in range(2):
            self.save(force=True)

    def roll_back_if_asked(self) -> None:
        if (request := self._request) is None:
            return
        self._save(force=False, thins=False)
        self._rollback = Rollback(request.number, self._newest, request.checkpoint)
        with self._status.exclusive():
            carry_out(request, self.pipeline, self._newest)
        self._revision += 1
        # Twice, so that no checkpoint that a run can resume is from before it.
        for _ in range(2):
            self._save(force=True, thins=False)
        log.info("Rolled back to checkpoint %s.", request.checkpoint)

    def _is_due(self) -> bool:
        state = self.pipeline.deployment.settings.state
        counts = self.pipeline.counts
        now = time.monotonic()
        has_begun = counts.predicted or counts.joined
        if (
            state is None
            or not (has_begun or self.tables or self.pipeline.batches)
            or now < self._not_before
        ):
            return False
        return bool(has_begun and not self.saved_read) or now - self._finished >= state.every

    def _save(self, force: bool, thins: bool) -> None:
        if self._under_way:
            self._collect()
        job = self._prepare(force, thins)
        while True:
            try:
                self._store(job)
                break
            except Unreachable as error:
                self._note_failure(error)
                if self._stopping.wait(_RETRY_SECONDS):
                    raise
        self._finish(job)

    def _prepare(self, force: bool, thins: bool) -> _Job:
        began = time.perf_counter()
        commits = self._source.prepare()
        self.sink_positions = self.sink_positions | self._sinks.prepare()
        read = self.pipeline.counts.read
        draft = None
        serial = self.pipeline.batches + (self.tables.serial if self.tables else 0)
        has_changed = (read, serial) != (self.saved_read or 0, self._saved_serial)
        if self._checkpoints and (force or has_changed):
            deployment = self.pipeline.deployment
            with self._status.exclusive():
                state = self.pipeline.get_state()
            checkpoint = Checkpoint(
                time.time(),
                compatibility.fingerprint(deployment),
                state,
                source=self.position,
                sinks=self.sink_positions,
                sections=deployment.sections,
                rollback=self._rollback,
                answers=self.given.get_state() if self.given else None,
                tables=self.tables.get_state() if self.tables else None,
                revision=self._revision,
            )
            draft = self._checkpoints.draft(checkpoint)
            self._status.checkpoint_pause = time.perf_counter() - began
        return _Job(draft, commits, read, self.position, thins, serial)

    def _store(self, job: _Job) -> None:
        checkpoints = self._checkpoints
        if checkpoints is None:
            return
        began = time.perf_counter()
        if job.draft:
            names = checkpoints.names()
            self._check_that_no_other_writes(names, job.commits)
            name = checkpoints.next_name(names, job.commits)
            self._tried.add(name)
            checkpoints.save(job.draft, name)
            self._newest = name
            self._tried = set()
            if job.thins:
                checkpoints.thin(spared=[self._rollback.undo or name])
            self._status.checkpoint_write = time.perf_counter() - began
        self.look_for_a_rollback()

    def _check_that_no_other_writes(self, names: list[str], commits: int) -> None:
        if not names or names[0] == self._newest or names[0] in self._tried:
            return
        if self._newest is None:
            raise Disconnected("Another worker has started this partition.")
        # A source that counts commits fences other workers itself, and a folder has a lock.
        if self._is_remote and not commits and self.pipeline.partition is None:
            assert self._checkpoints
            raise Superseded(
                f"Another run has saved checkpoints in {self._checkpoints.location}, so this stops."
            )

    def _send(self, job: _Job) -> None:
        self._under_way = job, _in_background(lambda: self._store(job))

    def _collect(self) -> None:
        assert self._under_way
        job, outcome = self._under_way
        self._under_way = None
        try:
            outcome.result()
        except Unreachable as error:
            self._note_failure(error)
        else:
            self._finish(job)

    def abandon(self) -> None:
        """So that the next attempt is not overtaken by this one's last checkpoint."""
        if self._under_way and not self._stopping.is_set():
            self._under_way[1].exception()

    def _note_failure(self, error: Unreachable) -> None:
        self._status.checkpoint_failures += 1
        self._not_before = time.monotonic() + _RETRY_SECONDS
        log.warning("%s The checkpoint is delayed, and nothing is lost.", error)

    def _finish(self, job: _Job) -> None:
        if job.draft:
            self.saved_read = job.read
            self._saved_serial = job.serial
            self._status.checkpoint_time = job.draft.time
            if job.position is not None:
                self._source.acknowledge(job.position)
        self._sinks.commit()
        self._finished = time.monotonic()


def _in_background(work: Callable[[], None]) -> Future[None]:
    """Not on an executor, whose threads would hold up the exit while the store hangs."""
    outcome: Future[None] = Future()

    def run() -> None:
        try:
            work()
            outcome.set_result(None)
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="checkpoint", daemon=True).start()
    return outcome
