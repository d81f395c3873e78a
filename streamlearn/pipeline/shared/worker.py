"""One partition of a shared deployment: it reads, runs windows and scores, each for its share.

Its stages are numbered. Stage 0 reads the input, each repartition has the next, and the last
scores. Whatever leaves a stage goes through the source, even to the same partition.
"""

import contextlib
from collections.abc import Collection, Iterator, Mapping

import msgspec
import numpy as np

from streamlearn.aliases import JsonObject, State
from streamlearn.columnar.arrays import Flags, Floats, Ints
from streamlearn.columnar.as_bytes import from_bytes, to_bytes
from streamlearn.columnar.blobs import Blobs
from streamlearn.columnar.steps import Steps
from streamlearn.columnar.strings import Strings
from streamlearn.config.deployment import Deployment
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.description import Description
from streamlearn.contracts.sharing import TRAINER, Plan, Sharing, Unread
from streamlearn.parts import PartFolder
from streamlearn.pipeline.derive import NO_KEY, Additions, ByPartition, notes_table
from streamlearn.pipeline.output import Addressed, dead_letters
from streamlearn.pipeline.pipeline import LearnedState, Outputs, Pipeline, PipelineState, Snapshot
from streamlearn.pipeline.read import ReadStage, ReadState, Rows
from streamlearn.pipeline.recent_digests import digests_of
from streamlearn.pipeline.schedule import Waiting
from streamlearn.pipeline.shared.columns import PLACE, declare_shared, partition_note
from streamlearn.pipeline.shared.messages import (
    LIVE,
    Inbox,
    InboxState,
    KnownLabels,
    Outbox,
    Parcel,
    PartitionReport,
    Watermark,
)
from streamlearn.pipeline.shared.pace import InputPace
from streamlearn.pipeline.shared.scorer import Scorer, ScorerState
from streamlearn.pipeline.shared.sent_records import AT_ONCE, SentRecords, due_and_held
from streamlearn.pipeline.shared.trainer import Trainer
from streamlearn.toolkit.clock import DAY, Clock

_LABEL_TIMES_SENT = 64


class SharedPartitionState(msgspec.Struct):
    inbox: InboxState
    input: ReadState
    held: bytes
    clocks: list[State]
    records_sent: int
    finished: list[int] | None
    scorer: ScorerState


class SharedPartition(Pipeline):
    """It counts the records of its own input, and scores the events whose ids fall to it.

    It has two read stages. One finds the faults in its input. `read` has the trainer's columns and
    classes, and types the events again where they are scored.
    """

    def __init__(
        self,
        deployment: Deployment,
        wanted: Collection[str],
        partition: int,
        sharing: Sharing,
        parts: PartFolder | None = None,
    ) -> None:
        self._input = ReadStage(deployment)
        super().__init__(deployment, set(wanted) - {"metrics"}, partition, parts)
        self._declare_shared_columns()
        self._number = partition
        self.sharing = sharing
        self._last_stage = len(self.derive.stops)
        first_to_use_labels = min(self.derive.stops_that_learn, default=self._last_stage)
        self._inbox = Inbox(self._last_stage, sharing.partitions, first_to_use_labels - 1)
        self._outbox = Outbox(partition)
        self._scorer = Scorer(self, partition, sharing.partitions, self._outbox)
        has_label_windows = bool(self.derive.stops_that_learn)
        self._pace = InputPace(deployment.settings, sharing.partitions, has_label_windows)
        self._held: list[list[SentRecords]] = [[] for _ in range(self._last_stage + 1)]
        waits = self.schedule.waits
        span = waits.wait.amount if waits and waits.wait.in_time else DAY
        self._clocks = [Clock(span) for _ in self.derive.stops]
        self._records_sent = 0
        self._finished: list[int] | None = None
        self._input_offsets: int | None = None
        self._reported: PartitionReport | None = None

    def _declare_columns(self) -> None:
        declare_shared(self._input.reader.columns, self.derive)

    def _declare_shared_columns(self) -> None:
        """Only at the start, when the trainer declares the same. Later ones are its to number."""
        declare_shared(self.columns, self.derive)
        if self.decide:
            self.decide.declare(self.columns)

    def plan(self, unread: Unread) -> Plan | None:
        """None if there is nothing to do yet."""
        preview = self._inbox.preview(unread)
        count = self._pace.admit(unread, preview.trainer, self.counts.read, self._last_heard())
        is_all_read = self.sharing.input_ends is not None and count == unread.lag
        self._input_offsets = unread.input_offsets if is_all_read else None
        has_news = (
            self._reported is None
            or self._reported.input_offsets != self._input_offsets
            or not self._outbox.has_sent(self._number, [self._input_watermark()])
        )
        if count or has_news or preview.is_due:
            return Plan(count)
        return Plan(is_end=True) if self.sharing.is_reached_by(self._finished) else None

    def _last_heard(self) -> Watermark:
        return self._inbox.watermark_of(0, self._number)

    def _input_watermark(self) -> Watermark:
        return self._pace.watermark or self._last_heard()

    def process(
        self, chunk: Chunk, repeats: frozenset[int] = frozenset(), is_last: bool = False
    ) -> Outputs:
        if (exchange := chunk.exchange) is None:
            return
        self.batches += 1
        self._take_in([parcel for _, parcel in self._inbox.open(exchange)])
        watermarks = [self._input_watermark(), *map(self._inbox.watermark, range(self._last_stage))]
        if len(chunk):
            yield from self._read(chunk, watermarks[0])
        if self.derive.tables:
            self.derive.take_rows_before(self.counts.read)
        for stage in range(1, self._last_stage):
            due, self._held[stage] = due_and_held(self._held[stage], watermarks[stage].time)
            if due:
                self._run_windows(stage, due, watermarks[stage])
        due, self._held[-1] = due_and_held(self._held[-1], watermarks[-1].time)
        yield from self._scorer.run(due, watermarks[-1])
        if not exchange.is_replayed:
            self._report()
        by_receiver = dict.fromkeys(range(self.sharing.partitions), watermarks[:-1])
        self._outbox.send(exchange, by_receiver | {TRAINER: [self._scorer.passed(watermarks[-1])]})

    def _take_in(self, parcels: list[Parcel]) -> None:
        for parcel in parcels:
            for stage, parts in parcel.records.items():
                self._held[stage] += parts
            self._finished = parcel.finished or self._finished
            self._scorer.note_label_times(parcel.label_times)
        if versions := [parcel.version for parcel in parcels if parcel.version]:
            self._scorer.take_up(versions[-1])
        for stage in self.derive.stops_that_learn:
            if known := [each for parcel in parcels for each in parcel.labels.get(stage, ())]:
                self._learn_labels(stage, known)

    def _report(self) -> None:
        waiting = self.schedule.snapshot()
        report = PartitionReport(
            self.counts,
            waiting.join,
            waiting.waiting,
            self._records_sent,
            self._scorer.counts.read,
            self._input_offsets,
        )
        if report != self._reported:
            self._reported = self._outbox.parcels[TRAINER].report = report
            is_live = self._inbox.watermark(self._last_stage - 1) == LIVE
            if report.input_offsets is not None and is_live:
                self._outbox.urgent.add(TRAINER)

    def _read(self, chunk: Chunk, watermark: Watermark) -> Outputs:
        turns, first = self._pace.turns(len(chunk)), self.counts.read
        for rows in self._input.run(chunk, self.counts):
            read = self.counts.read
            if rows.faults:
                positions = read + np.array(list(rows.faults), np.int64)
                yield Addressed("dead_letters", dead_letters(rows.chunk, rows.faults), positions)
            if rows.accepted.size:
                self._pass_on(rows, turns[read - first :][: len(rows.chunk)], watermark)
            self.counts = rows.counts_after(self.counts)
            self._records_sent += rows.accepted.size

    def _pass_on(self, rows: Rows, turns: Floats, watermark: Watermark) -> None:
        """Labels go straight to where their events are scored."""
        sent = SentRecords.of(rows)
        facts = sent.facts
        facts["turn"], facts["reader"], facts["scorer"] = turns, self._number, self._number
        facts["position"] = self.counts.read + np.arange(facts.size)
        if self.schedule.join:
            facts["scorer"][rows.accepted] = self._scorers_of(rows.keys_of(rows.accepted))
        if rows.event_count:
            events = np.flatnonzero(rows.is_event)
            steps = Steps.of_events(self.counts, events, rows.times[events])
            additions = self.derive.run_stop(0, rows, steps, {})
            self._send_on(0, self._with(additions, sent.take(events)), watermark)
        if rows.label_count:
            labels = sent.take(np.flatnonzero(rows.is_label))
            self._send(0, self._last_stage, labels, labels.facts["scorer"], watermark)
            # Each partition must know how far the labels have got, though few are its own.
            some = labels.facts[:: -max(1, len(labels) // _LABEL_TIMES_SENT)][::-1]
            turns = np.where(some["turn"] > AT_ONCE, some["turn"], some["time"])
            pairs = list(zip(turns.tolist(), some["time"].tolist(), strict=True))
            for partition in range(self.sharing.partitions):
                self._outbox.parcels[partition].label_times += pairs

    def _scorers_of(self, ids: Strings) -> Ints:
        """Saved events depend on it, so it must never change."""
        return (digests_of(ids) >> 32) % self.sharing.partitions

    def _with(self, additions: Additions, events: SentRecords) -> SentRecords:
        columns = self._input.reader.columns
        kinds = {name: columns.types[columns.derived[name]] for name in additions.columns}
        notes = {columns.names[note.column]: Blobs.of(note.texts) for note in additions.notes}
        return events.with_more(additions.columns, kinds, notes)

    def _rows_of(self, chunk: Chunk) -> Rows:
        """As much of them as transforms need."""
        return msgspec.structs.replace(self._input.no_rows(), chunk=chunk, classes=self.classes)

    def _run_windows(self, stage: int, events: SentRecords, watermark: Watermark) -> None:
        times = events.facts["time"].copy()
        steps = Steps.of_events(self.counts, np.arange(len(events)), times)
        if stage in self.derive.stops_that_learn:
            here = np.empty(len(events), PLACE)
            here[:] = self._number, self.sharing.partitions
            offsets = PLACE.itemsize * np.arange(len(events) + 1)
            note = Blobs.of(Strings(here.view(np.uint8), offsets))
            events = events.with_more({}, {}, {partition_note(self.derive.stops[stage]): note})
            if self.schedule.waits:
                lateness = np.fmax(self._clocks[stage].advance(times).now - times, 0.0)
                steps = msgspec.structs.replace(steps, lateness=lateness)
        rows = self._rows_of(events.chunk())
        additions = self.derive.run_stop(stage, rows, steps, events.series())
        self._send_on(stage, self._with(additions, events), watermark)

    def _learn_labels(self, stage: int, known: list[KnownLabels]) -> None:
        times = np.concatenate([each.times for each in known])
        order = np.argsort(times, kind="stable")
        labels = np.concatenate([each.labels for each in known])[order]
        rows = self._rows_of(Chunk.of([]))
        notes = {
            rows.columns.derived[name]: Strings.concat([e.notes[name] for e in known]).take(order)
            for name in known[0].notes
        }
        steps = Steps.of_labels(self.counts, labels, times[order])
        steps = msgspec.structs.replace(steps, recalled_notes=notes_table(notes, order.size))
        self.derive.run_stop(stage, rows, steps, {})

    def _send_on(self, stage: int, events: SentRecords, watermark: Watermark) -> None:
        partitions = events.facts["scorer"]
        if stage + 1 < self._last_stage:
            rows = self._rows_of(events.chunk())
            count = self.sharing.partitions
            by_key = self.derive.partitions_at(stage + 1, rows, events.series(), count)
            partitions = np.where(by_key == NO_KEY, partitions, by_key)
        self._send(stage, stage + 1, events, partitions, watermark)

    def _send(
        self, sent_from: int, stage: int, sent: SentRecords, partitions: Ints, watermark: Watermark
    ) -> None:
        # A backlog's last records need no haste, since the change of watermark starts a batch.
        stays_live = watermark == LIVE == self._inbox.watermark_of(sent_from, self._number)
        for partition, part in sent.by_partition(partitions):
            self._outbox.parcels[partition].records.setdefault(stage, []).append(part)
            if stays_live or part.facts["turn"].min() == AT_ONCE:
                self._outbox.urgent.add(partition)

    @contextlib.contextmanager
    def asking(self, others: Mapping[int, "SharedPartition"]) -> Iterator[dict[str, ByPartition]]:
        """Meanwhile `predict` reads the windows of those partitions. Gives them by their places."""
        own = self.derive
        stages = [others.get(partition) for partition in range(self.sharing.partitions)]
        self.derive, windows = own.across([each.derive if each else None for each in stages])
        counts = self.counts
        self.counts = msgspec.structs.replace(counts, learned=self._scorer.counts.learned)
        try:
            yield windows
        finally:
            self.derive, self.counts = own, counts

    def stop_if_nothing_came_of_it(self) -> None:
        self._input.stop_if_all_rejected(self.counts)
        self._input.filter.finish(self.counts.read)

    def announce(self, notice: JsonObject) -> None:
        """Only the trainer writes metrics."""

    def describe(self, top: int) -> dict[str, Description]:
        """Only the trainer can. A version of the model has digests for names, and no rows."""
        return {}

    def snapshot(self) -> Snapshot:
        snapshot = super().snapshot()
        rejections = self._input.snapshot().rejections + snapshot.read.rejections
        read = msgspec.structs.replace(snapshot.read, rejections=rejections)
        return msgspec.structs.replace(snapshot, read=read)

    def get_state(self) -> PipelineState:
        state = super().get_state()
        state.shared = SharedPartitionState(
            self._inbox.get_state(),
            self._input.get_state(),
            to_bytes(self._held),
            [clock.get_state() for clock in self._clocks],
            self._records_sent,
            self._finished,
            self._scorer.get_state(),
        )
        return state

    def set_state(self, state: PipelineState, models_only: bool = False) -> None:
        own = None if models_only else msgspec.convert(state.shared, SharedPartitionState)
        self._input.set_state(own.input if own else state.read, is_same_stream=own is not None)
        super().set_state(state, models_only)
        self._scorer.stop_learning()
        if own is None:
            self._declare_shared_columns()
            self._scorer.start_from(self.counts.learned)
            self.counts = msgspec.structs.replace(self.counts, learned=0)
            return
        if self.decide:
            self.decide.declare(self.columns)
        self._inbox.set_state(own.inbox)
        self._held = from_bytes(own.held, list[list[SentRecords]])
        for clock, saved in zip(self._clocks, own.clocks, strict=True):
            clock.set_state(saved)
        self._records_sent, self._finished = own.records_sent, own.finished
        self._scorer.set_state(own.scorer)

    def take_over_waiting(self, state: PipelineState) -> None:
        """It keeps its share of the events of the whole stream, or of one of fewer partitions."""
        self.derive.merge_partitions()
        self.derive.leave_unfilled()
        self._input.repeats.set_state(state.read.repeats)
        if self.schedule.waits is None:
            return
        self.schedule.seed(state.schedule)
        before = 1 if state.shared is None else Trainer.partitions_in(state)
        before = 1 if self.sharing.partitions % before else before
        heirs = self.sharing.partitions // before

        def is_kept(waiting: Waiting) -> Flags:
            if self.schedule.join:
                return np.equal(self._scorers_of(waiting.ids), self._number)
            return np.equal(waiting.counts % heirs, self._number // before)

        if heirs > 1:
            self.schedule.waits.keep_only(is_kept)

    @staticmethod
    def input_in(state: PipelineState) -> ReadState:
        return msgspec.convert(state.shared, SharedPartitionState).input

    def take_back(self, learned: LearnedState) -> None:
        """Only its windows over labels. The model comes from the trainer."""
        self.derive.take_back(learned.derive)
