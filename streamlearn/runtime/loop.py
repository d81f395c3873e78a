"""The loop: read, process, write, commit, checkpoint."""

import contextlib
import functools
import logging
import threading
import time
from dataclasses import dataclass, field, replace

from streamlearn.aliases import State
from streamlearn.columnar.steps import Counts
from streamlearn.config.deployment import Deployment
from streamlearn.config.operation import StatePlace
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import ConfigError, Disconnected, StreamlearnError
from streamlearn.contracts.sharing import TRAINER, Plan, Sharing, Unread
from streamlearn.contracts.source import Followed, HostedSource, Source
from streamlearn.pipeline.config_warnings import ConfigWarnings
from streamlearn.pipeline.pipeline import Outputs, Pipeline
from streamlearn.pipeline.shared import SharedPartition, Trainer
from streamlearn.pipeline.sizing import Sizing
from streamlearn.runtime.backfilling import fill_new_transforms
from streamlearn.runtime.checkpointer import Checkpointer, Outdated
from streamlearn.runtime.following import Following
from streamlearn.runtime.looking_ahead import look_ahead
from streamlearn.runtime.merged_source import MergedSource
from streamlearn.runtime.one_at_a_time import OneAtATime
from streamlearn.runtime.posted_records import PostedRecords
from streamlearn.runtime.sinks import OpenSinks
from streamlearn.runtime.status import Status
from streamlearn.runtime.table_feed import TableFeed
from streamlearn.state import compatibility
from streamlearn.state.checkpoint_store import Unreachable
from streamlearn.state.checkpoints import Checkpoints, serial_of
from streamlearn.state.saved import Checkpoint, opened
from streamlearn.state.seeding import seed
from streamlearn.values.event_times import EventTimes

log = logging.getLogger("streamlearn")
_RETRY_SECONDS = 1.0
_ASKED_LATELY_SECONDS = 5.0
_FIRST = 512
_FEWEST = 128
_SECONDS = 0.25
_SECONDS_WHILE_ASKED = 0.003


@dataclass(frozen=True)
class RunOptions:
    fresh: bool = False
    from_state: StatePlace | None = None
    stopping: threading.Event = field(default_factory=threading.Event)
    set_aside_as: str = "set-aside"
    sharing: Sharing | None = None
    partitions_take_turns: OneAtATime = field(default_factory=OneAtATime)
    elected: threading.Event | None = None
    """With `standby`: until it is set, the run only follows another copy's."""


def build_source(deployment: Deployment, times: EventTimes) -> Source:
    events, *labels = (source for _, source in deployment.sources().values())
    if not labels:
        return events
    merged = HostedSource(events).with_labels(labels[0])
    return merged or MergedSource(events, labels[0], times, deployment.expectations(of_labels=True))


def run_pipeline(
    deployment: Deployment,
    options: RunOptions,
    checkpoints: Checkpoints | None,
    status: Status,
    partition: int | None = None,
) -> None:
    """Runs until the input ends or `stopping` is set, starting again after a lost connection."""
    settings = deployment.settings
    context = Context(
        folder=deployment.folder,
        durable=checkpoints is not None,
        stopping=options.stopping,
        expected=deployment.expectations(),
        formats=deployment.formats,
        fresh=options.fresh,
        set_aside_as=options.set_aside_as,
        partition=partition,
        journal=settings.state.journal if settings.state else None,
        state_folder=checkpoints.store.folder if checkpoints else None,
        takes_posts=settings.takes_posts,
        sharing=options.sharing,
    )
    # The trainer takes no turns, so that scoring never waits for a refit.
    if options.sharing and partition != TRAINER:
        context.turn = options.partitions_take_turns.turn
    while True:
        try:
            return _Run(deployment, options, checkpoints, status, context).run()
        except Outdated:
            log.info("There is a checkpoint that the journal does not lead to. Loading it.")
        except Disconnected as error:
            has_started = status.read_at_start is not None or settings.runs_as_copies
            if not has_started or checkpoints is None:
                raise
            status.phase = f"disconnected: {error}"
            log.warning("%s Waiting, then resuming from the last checkpoint.", error)
            if options.stopping.wait(_RETRY_SECONDS):
                if isinstance(error, Unreachable):
                    raise
                return


class _Run:
    """One stretch of running, from a checkpoint. Nothing in it outlives a failure."""

    def __init__(
        self,
        deployment: Deployment,
        options: RunOptions,
        checkpoints: Checkpoints | None,
        status: Status,
        context: Context,
    ) -> None:
        self._deployment = deployment
        self._options = options
        self._checkpoints = checkpoints
        self._status = status
        self._wanted = {*deployment.sinks, *["predictions"] * context.takes_posts}
        self._context = context
        self._pipeline = self._pipeline_for(deployment)
        self._tables: TableFeed | None = None
        self._saved_tables: State | None = None
        self._is_new = True
        self._has_followed = False
        self._config_has_changed = False
        self._cannot_replay: ConfigError | None = None
        settings = deployment.settings
        http = settings.http
        self._posted_records = (
            PostedRecords(self._pipeline, http.remember, status.trouble)
            if http and http.ingest
            else None
        )
        self._times = EventTimes(deployment.settings)
        source = build_source(deployment, self._times)
        self._source = HostedSource(source)
        self._sinks = OpenSinks(deployment, source, status, context)
        # The journal is also what keeps the answers to posted records final.
        keeps_answers = context.takes_posts and deployment.guarantee == "exactly_once"
        transactional = bool(self._sinks.in_transaction) or settings.runs_as_copies or keeps_answers
        reads_times = settings.time or settings.reads_times or context.sharing
        self._context = replace(
            context,
            times=self._times if reads_times else None,
            plan=self._plan if context.sharing else None,
            transactional=transactional,
            keeps_order=source.replayable and source.keeps_order,
        )
        self._saver = Checkpointer(
            checkpoints, self._pipeline, self._source, self._sinks, status, options.stopping
        )
        self._saver.given = self._posted_records.given if self._posted_records else None

    def _pipeline_for(self, deployment: Deployment) -> Pipeline:
        parts = self._checkpoints.parts if self._checkpoints else None
        partition, sharing = self._context.partition, self._context.sharing
        if sharing is None or partition is None:
            return Pipeline(deployment, self._wanted, partition, parts)
        if partition == TRAINER:
            return Trainer(deployment, self._wanted, sharing, parts)
        return SharedPartition(deployment, self._wanted, partition, sharing, parts)

    def _plan(self, unread: Unread) -> Plan | None:
        assert isinstance(self._pipeline, SharedPartition | Trainer)
        return self._pipeline.plan(unread)

    def _use(self, pipeline: Pipeline) -> None:
        self._pipeline = self._saver.pipeline = pipeline
        if self._posted_records:
            self._posted_records.pipeline = pipeline

    def _table_feed(self, saved: State | None, keeps_sources: bool) -> TableFeed | None:
        """For the present pipeline's tables, from where they stand in that state."""
        if not (self._pipeline.deployment.tables and self._pipeline.reads_input):
            return None
        tables = TableFeed(self._pipeline, self._context, self._times, self._status.exclusive)
        if saved:
            tables.set_state(saved, keeps_sources)
        return tables

    def _feed_the_tables(self, saved: State | None) -> None:
        self._close_tables()
        self._tables = self._saver.tables = None
        is_replaying = self._pipeline.deployment is not self._deployment
        if tables := self._table_feed(saved, keeps_sources=is_replaying):
            tables.is_journalled = self._source.stores_table_rows()
            # A sink in a transaction cannot be cut back, and nor can an answer to a post.
            tables.is_replayed = self._source.replays and (
                self._context.transactional or self._context.takes_posts
            )
            self._tables = self._saver.tables = tables

    def _close_tables(self) -> None:
        if self._tables:
            self._tables.close()

    def run(self) -> None:
        if self._status.phase == "starting":
            self._status.phase = "restoring"
        is_seeded = self._restore()
        if self._is_new and not is_seeded:
            look_ahead(self._pipeline, self._context)
        self._times.style = self._pipeline.style
        if (elected := self._options.elected) and not elected.is_set():
            self._follow(elected)
            if self._options.stopping.is_set():
                return
        with contextlib.ExitStack() as stack:
            self._open(stack)
            try:
                self._catch_up()
                self._loop(ConfigWarnings(self._pipeline, is_seeded))
            except BaseException:
                self._sinks.abort()
                self._saver.abandon()
                raise

    def _follow(self, elected: threading.Event) -> None:
        self._status.stand_by()
        following = Following(self._saver, self._context, elected)
        self._has_followed = self._saver.position is not None and not self._cannot_replay
        if self._has_followed:
            assert isinstance(self._source.source, Followed)
            tables = self._table_feed(self._saved_tables, keeps_sources=True)
            self._saved_tables = following.replay(self._source.source, tables, self._posted_records)
        else:
            following.wait()
        if elected.is_set():
            log.info("This copy is elected, and takes over.")

    def _loop(self, warnings: ConfigWarnings) -> None:
        batch = self._deployment.settings.batch
        size = BatchSize(batch.size)
        sizing = Sizing(self._pipeline)
        has_ended = False
        while not self._options.stopping.is_set():
            chunk = self._source.read(size.limit, batch.wait)
            if has_ended := chunk is None:
                break
            began = time.perf_counter()
            spent = self._pipeline.per_record_seconds()
            assert chunk is not None
            if not self._process_and_commit(chunk):
                break
            if len(chunk):
                seconds = time.perf_counter() - began
                self._status.note_batch(seconds)
                spent = self._pipeline.per_record_seconds() - spent
                size.note(len(chunk), seconds, spent, self._is_being_asked())
                warnings.watch(chunk)
                sizing.watch(chunk)
            self._saver.save_if_due()
        self._status.phase = "stopping"
        self._status.has_ended = has_ended
        if has_ended and self._checkpoints is None:
            self._publish(self._pipeline.finish())
        if has_ended:
            self._pipeline.stop_if_nothing_came_of_it()
        self._saver.save()
        if self._pipeline.reads_input:
            warnings.look(is_final=True)

    def _process_and_commit(self, chunk: Chunk, may_be_idle: bool = True) -> bool:
        """Returns False if the run was told to stop while the chunk waited for its tables."""
        if tables := self._tables:
            is_idle = may_be_idle and not chunk and self._source.is_idle()
            is_ready = tables.read(chunk, is_idle)
            if tables.needs_checkpoint or not is_ready:
                self._saver.save_for_good()
            if not is_ready:
                return False
            chunk = replace(chunk, table_rows=tables.take())
        self._process(chunk)
        if chunk or chunk.table_rows is not None:
            answers = chunk and self._posted_records and self._posted_records.answers
            self._source.commit(replace(chunk, answers=answers) if answers else chunk)
            self._answer()
        if tables:
            tables.answer_posts(self._source.prepare)
        return True

    def _process(self, chunk: Chunk) -> None:
        if letters := self._tables and self._tables.take_dead_letters():
            self._sinks.write("dead_letters", letters)
        if chunk:
            with self._context.turn():
                self._publish((self._posted_records or self._pipeline).process(chunk))
        if chunk or (chunk.table_rows is not None and chunk.position is not None):
            self._saver.position = chunk.position

    def _is_being_asked(self) -> bool:
        return time.monotonic() - self._status.last_asked < _ASKED_LATELY_SECONDS

    def _answer(self) -> None:
        if self._posted_records:
            self._posted_records.release(self._source.prepare, self._status.deliver)

    def _publish(self, outputs: Outputs) -> None:
        while True:
            with self._status.exclusive():
                addressed = next(outputs, None)
            if addressed is None:
                return
            self._sinks.write(addressed.role, addressed.output)
            if addressed.role == "predictions":
                self._status.trouble.note_answers(len(addressed.output), addressed.is_unanswered)
            if addressed.role == "dead_letters" and addressed.positions is not None:
                self._status.trouble.note_rejections(addressed.positions)

    def _restore(self) -> bool:
        """Returns whether the models come from another stream, and have yet to see this one."""
        loaded = self._checkpoints.newest(repair=True) if self._checkpoints else None
        if not (loaded and self._checkpoints):
            return self._seed()
        saved = opened(loaded.state, Checkpoint, self._deployment)
        self._saver.resume(loaded.name, saved)
        counts = saved.pipeline.counts
        # A state that has seen nothing has nothing to protect from a corrected config.
        tables = saved.pipeline.tables
        is_posted = {name for name, table in self._deployment.tables.items() if table.is_posted}
        has_seen_nothing = counts == Counts() and not saved.pipeline.batches
        self._is_new = has_seen_nothing and not is_posted & tables.keys()
        self._choose_the_config_to_replay_under(saved, self._checkpoints.location)
        has_table_rows = any(table.counts.read for table in tables.values())
        if self._is_new and not (has_table_rows and self._source.replays):
            return self._seed()
        self._saved_tables = saved.tables
        self._checkpoints.parts.serial = serial_of(loaded.name)
        compatibility.restore(saved, self._pipeline, self._checkpoints.location)
        log.info("Resuming after %s records.", f"{counts.read:,}")
        return not (counts.read or saved.pipeline.batches)

    def _choose_the_config_to_replay_under(self, saved: Checkpoint, location: str) -> None:
        """What was committed since the checkpoint was answered under the checkpoint's config."""
        sections = saved.sections
        self._config_has_changed = self._source.replays and sections != self._deployment.sections
        if not (self._config_has_changed and sections and self._deployment.with_sections):
            return
        if not self._is_new:
            compatibility.check(saved, self._pipeline, location)
        try:
            self._use(self._pipeline_for(self._deployment.with_sections(sections)))
        except ConfigError as error:
            self._cannot_replay = ConfigError(
                "The last run did not stop cleanly, so its last records have to be replayed under "
                f"its own config, which does not load now:\n{error}\nPut back what it needs, such "
                "as a plugin, for one start."
            )

    def _take_up_the_new_config(self) -> None:
        earlier = self._pipeline
        tables = self._tables.get_state() if self._tables else None
        is_still_new = self._is_new and not (earlier.counts.read or earlier.batches)
        if earlier.deployment is not self._deployment and is_still_new:
            self._use(self._pipeline_for(self._deployment))
            self._seed()
            self._feed_the_tables(None)
        elif earlier.deployment is not self._deployment:
            state = Checkpoint(
                time.time(), compatibility.fingerprint(earlier.deployment), earlier.get_state()
            )
            self._use(self._pipeline_for(self._deployment))
            compatibility.restore(state, self._pipeline, "memory")
            self._feed_the_tables(tables)
        self._pipeline.open()
        self._saver.save_for_good()

    def _load_tables_and_history(self) -> None:
        if self._tables:
            self._process_and_commit(Chunk.of([], self._saver.position), may_be_idle=False)
        build = functools.partial(build_source, self._deployment, self._times)
        position = self._saver.position
        if fill_new_transforms(
            self._pipeline, build, position, self._context, self._times, self._tables
        ):
            self._saver.save_for_good()

    def _seed(self) -> bool:
        if self._options.from_state:
            seed(self._pipeline, self._options.from_state)
        return self._options.from_state is not None

    def _open(self, stack: contextlib.ExitStack) -> None:
        stack.callback(self._source.close)
        try:
            self._source.open(self._context, self._saver.position)
        except StreamlearnError:
            if self._checkpoints and self._saver.saved_read is None and self._checkpoints.names():
                raise Disconnected("Another worker has started this partition.") from None
            raise
        if self._options.elected:
            self._saver.follow()
        self._saver.confirm()
        self._pipeline.open()
        stack.callback(self._close_tables)
        self._feed_the_tables(self._saved_tables)
        self._sinks.open(self._context, self._saver.sink_positions, stack)

    def _catch_up(self) -> None:
        """Pins the start, then silently redoes what was committed since the checkpoint."""
        saver = self._saver
        saved = saver.position
        saver.position = self._source.start() or saved
        sink_positions = saver.sink_positions | self._sinks.prepare()
        is_recorded = saved == saver.position and sink_positions == saver.sink_positions
        has_news = saver.position is not None and not is_recorded
        # The config must be on record before anything is answered under it.
        lacks_config = self._source.replays and saver.saved_read is None
        # A standby has no time to lose, and the journal leads on from the checkpoints there are.
        if (has_news or lacks_config) and not (self._cannot_replay or self._has_followed):
            saver.save(force=True)
        self._status.phase = "restoring"
        for chunk in self._source.replay():
            if self._cannot_replay:
                raise self._cannot_replay
            if self._tables:
                self._tables.replay(chunk)
            self._process(chunk)
            self._answer()
            if self._options.stopping.is_set():
                break
        if self._config_has_changed and not self._options.stopping.is_set():
            self._take_up_the_new_config()
        if not self._options.stopping.is_set():
            self._load_tables_and_history()
        if self._has_followed:
            saver.look_for_a_rollback()
        else:
            saver.save()
        if self._posted_records:
            self._posted_records.note_committed()
        if not self._options.stopping.is_set():
            saver.roll_back_if_asked()
        with self._status.exclusive():
            self._status.pipeline = self._pipeline
            self._status.source = self._source
            self._status.posted_records = self._posted_records
            self._status.tables = self._tables
            if self._status.read_at_start is None:
                self._status.note_start(self._pipeline)
        self._status.phase = None


class BatchSize:
    """Batches grow only while they stay quick, so that signals and requests are still answered."""

    def __init__(self, most: int) -> None:
        self._most = most
        self.limit = min(_FIRST, most)

    def note(
        self, count: int, seconds: float, seconds_per_record_learners: float, is_being_asked: bool
    ) -> None:
        """Prediction requests wait for the batch in hand, so while they come it is much shorter."""
        allowed = _SECONDS_WHILE_ASKED if is_being_asked else _SECONDS
        affordable = int(count * allowed / seconds) + 1
        # Other costs come with each batch's columns, so very small batches would only add to them.
        fewest = min(_FEWEST, int(count * allowed / max(seconds_per_record_learners, 1e-9)) + 1)
        gently = 0 if is_being_asked else self.limit // 2
        self.limit = min(self._most, 8 * self.limit, max(affordable, gently, fewest))
