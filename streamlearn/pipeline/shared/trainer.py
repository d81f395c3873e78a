"""The trainer: learns every partition's examples, and publishes versions of the model."""

import itertools
import logging
import time
from collections.abc import Collection, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from streamlearn.aliases import JsonObject
from streamlearn.columnar.arrays import Array, Floats
from streamlearn.columnar.as_bytes import from_bytes, to_bytes
from streamlearn.columnar.steps import Counts, Steps
from streamlearn.columnar.strings import Strings
from streamlearn.config.deployment import Deployment
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.estimator import takes_weights
from streamlearn.contracts.sharing import TRAINER, Exchange, Plan, Sharing, Unread
from streamlearn.parts import PartFolder
from streamlearn.pipeline.answers import answer_keys, answer_layout
from streamlearn.pipeline.derive import Additions, DeriveStage
from streamlearn.pipeline.pipeline import LearnedState, Outputs, Pipeline, PipelineState, Snapshot
from streamlearn.pipeline.schedule import Packer, ScheduleSnapshot
from streamlearn.pipeline.shared.columns import declare_shared
from streamlearn.pipeline.shared.messages import (
    EXAMPLE,
    LIVE,
    Examples,
    Inbox,
    InboxState,
    ModelVersion,
    NewValues,
    Outbox,
    PartitionReport,
    Watermark,
)
from streamlearn.pipeline.shared.pace import TrainerPace

log = logging.getLogger("streamlearn")
_RECORD_COUNTS = ("read", "predicted", "joined", "skipped", "rejected", "repeated")
_MOST_EXAMPLES_UNPUBLISHED = 4000
_LEARNED_FOR_EACH_UNPUBLISHED = 20
_MOST_SECONDS_UNPUBLISHED = 1.0
_REST_FOR_EACH_SECOND_PUBLISHING = 10
_COMMON = 0.8


class TrainerState(msgspec.Struct):
    inbox: InboxState
    held: bytes
    reports: list[PartitionReport]
    samples: list[int]
    reached: tuple[float, int]
    left_out: int
    seconds_an_example: float
    """So that after a restart it knows at once whether it can keep up."""


class RunProgress(NamedTuple):
    """Of the whole deployment, as far as the trainer had heard."""

    has_ended: bool
    """Whether it was run to the end of its input."""
    unscored: int
    """The records that had been read, and were still on their way between partitions."""


class Trainer(Pipeline):
    """It runs the stages from encode to score. Its counts are those of the whole deployment."""

    reads_input = False

    def __init__(
        self,
        deployment: Deployment,
        wanted: Collection[str],
        sharing: Sharing,
        parts: PartFolder | None = None,
    ) -> None:
        super().__init__(deployment, {"metrics"} & set(wanted), TRAINER, parts)
        self.score.partition = None
        self.sharing = sharing
        self._inbox = Inbox(1, sharing.partitions)
        self._outbox = Outbox(TRAINER)
        self._pace = TrainerPace()
        self._held: list[Examples] = []
        """Until every partition has scored as far, so that none sees a label before its time."""
        self._reports = [PartitionReport()] * sharing.partitions
        self._samples = [0] * sharing.partitions
        self._reached = Watermark()
        self._left_out = 0
        self._can_weigh = all(map(takes_weights, self.models().values()))
        self._published: tuple[int, list[int]] | None = None
        """The examples learned and the samples seen by the latest version that it has sent."""
        self._published_at = self._rests_until = 0.0
        self._announced_end: list[int] | None = None

    def _declare_columns(self) -> None:
        declare_shared(self.columns, self.derive)

    def plan(self, unread: Unread) -> Plan | None:
        """None if there is nothing to do yet."""
        preview = self._inbox.preview(unread)
        if preview.is_due or self._is_version_awaited() or self._finished() != self._announced_end:
            return Plan(0, self._pace.one_in(unread, preview.examples, self._inbox.watermark(0)))
        return Plan(is_end=True) if self.sharing.is_reached_by(self._announced_end) else None

    def process(
        self, chunk: Chunk, repeats: frozenset[int] = frozenset(), is_last: bool = False
    ) -> Outputs:
        if (exchange := chunk.exchange) is None:
            yield from super().process(chunk, repeats, is_last)
            return
        self.batches += 1
        for sender, parcel in self._inbox.open(exchange):
            self._held += parcel.examples
            self._reports[sender] = parcel.report or self._reports[sender]
            if parcel.sample:
                self._take_in(parcel.sample)
                self._samples[sender] = parcel.sample.number
        counts = [report.counts for report in self._reports]
        totals = {name: sum(getattr(each, name) for each in counts) for name in _RECORD_COUNTS}
        self.counts = msgspec.structs.replace(self.counts, **totals)
        lowest = self._inbox.watermark(0)
        due = [examples for examples in self._held if examples.turn <= lowest.time]
        self._held = [examples for examples in self._held if examples.turn > lowest.time]
        for _, alike in itertools.groupby(due, lambda examples: examples.layout):
            yield from self._learn(list(alike), exchange.one_in)
        if lowest != LIVE:
            examples = sum(each.facts.size for each in due)
            self._pace.note_progress(examples, lowest.time - self._reached.time)
        is_round_over = lowest.round >= self._reached.round or lowest.time != self._reached.time
        if lowest != LIVE and lowest.round >= 0 and is_round_over:
            self._reached = Watermark(lowest.time, self._reached.round + 1)
        self._send(exchange)

    def _take_in(self, sample: NewValues) -> None:
        self.read.take_in(sample.records.chunk())
        for name, column in sample.records.derived.items():
            self.columns.derive(name, column.kind)

    def _learn(self, parts: Sequence[Examples], one_in: int) -> Outputs:
        began = time.perf_counter()
        facts = np.concatenate([part.facts for part in parts], dtype=EXAMPLE)
        order = np.argsort(facts["time"], kind="stable")
        facts, weights = facts[order], None
        if one_in > 1:
            kept, weights = self._sampled(facts, one_in)
            facts, order = facts[kept], order[kept]
        rows = self.read.no_rows()
        layout = answer_layout(answer_keys(self.deployment), len(rows.classes))
        packed = Strings.concat([part.packed for part in parts]).take(order)
        table, _, answers = Packer([parts[0].layout]).unpack(packed, layout)
        repeats = (facts["repeats"] * (1 if weights is None else weights))[facts["is_scored"]]
        steps = msgspec.structs.replace(
            Steps.of_labels(self.counts, facts["label"].copy(), facts["time"].copy()),
            table=table,
            is_learned=facts["is_learned"].copy(),
            recalled_answers=answers,
            repeats=repeats.astype(np.int64) if (repeats > 1).any() else None,
            weights=weights,
        )
        responses = self.learn.run(rows, steps, self.encode.run(steps, rows.columns))
        scores = self.score.run(rows, steps, responses)
        self._commit(rows, steps, Additions(), scores)
        self._pace.note_batch(steps.size, time.perf_counter() - began)
        yield from self.output.run(rows, steps, Additions(), responses, scores, None)

    def _sampled(self, facts: Array, one_in: int) -> tuple[Array, Floats | None]:
        """The common class is thinned and weighed back. Where that cannot be, all are thinned."""
        is_thinned = np.ones(facts.size, np.bool_)
        if self._can_weigh and self.deployment.settings.task.has_classes:
            labels, counts = np.unique(facts["label"], return_counts=True)
            is_common = facts["label"] == labels[counts.argmax()]
            is_thinned = is_common if is_common.mean() >= _COMMON else is_thinned
        kept = np.flatnonzero(~is_thinned | (is_thinned.cumsum() % one_in == 1))
        self._left_out += facts.size - kept.size
        log.warning(
            "The trainer cannot keep up, so it learns one in %d of %s.",
            one_in,
            "the examples" if is_thinned.all() else "the common class, and weighs those back",
        )
        return kept, None if is_thinned.all() else np.where(is_thinned[kept], float(one_in), 1.0)

    def _finished(self) -> list[int] | None:
        offsets = [each.input_offsets for each in self._reports if each.input_offsets is not None]
        is_all = _progress(self._reports).has_ended and not self._held
        return offsets if is_all else self._announced_end

    def _is_version_awaited(self) -> bool:
        """On a backlog, one that is only newer goes with the next round."""
        is_asked_for = self._published is None or self._published[1] != self._samples
        return (is_asked_for or self._inbox.watermark(0) == LIVE) and self._is_version_due()

    def _is_version_due(self, is_final: bool = False) -> bool:
        if self._published is None:
            return True
        learned, samples = self._published
        new = self.counts.learned - learned
        if is_final:
            return bool(new) or samples != self._samples
        if time.monotonic() < self._rests_until:
            return False
        enough = min(_MOST_EXAMPLES_UNPUBLISHED, learned // _LEARNED_FOR_EACH_UNPUBLISHED)
        is_stale = time.monotonic() - self._published_at > _MOST_SECONDS_UNPUBLISHED
        is_live = self._inbox.watermark(0) == LIVE
        return samples != self._samples or new > (0 if is_stale and is_live else enough)

    def _send(self, exchange: Exchange) -> None:
        if exchange.is_replayed:
            return
        finished = self._finished()
        has_ended = finished != self._announced_end
        self._announced_end = finished
        is_awaited = has_ended or self._is_version_awaited()
        version = self._next_version() if self._is_version_due(has_ended) else None
        partitions = range(self.sharing.partitions)
        for partition in partitions if version or has_ended else ():
            parcel = self._outbox.parcels[partition]
            parcel.version, parcel.finished = version, finished
            if is_awaited:
                self._outbox.urgent.add(partition)
        self._outbox.send(exchange, {partition: [self._reached] for partition in partitions})

    def _next_version(self) -> bytes:
        """It is numbered by the batch, so that no number comes twice, whenever it is sent."""
        began = time.thread_time()
        version = ModelVersion(
            self.batches,
            self.counts.learned,
            self._samples,
            self.read.reader.get_state(),
            self.encode.get_state(),
            {name: each.model_for_export() for name, each in self.learn.learners.items()},
            self.score.champion.state_without_contests(),
        ).to_bytes()
        self._published = self.counts.learned, list(self._samples)
        self._published_at = time.monotonic()
        rest = _REST_FOR_EACH_SECOND_PUBLISHING * (time.thread_time() - began)
        self._rests_until = self._published_at + rest
        return version

    def stop_if_nothing_came_of_it(self) -> None:
        self.read.stop_if_labels_are_not_classes(self.counts)
        self.learn.stop_if_none_has_worked(self.counts)

    def snapshot(self) -> Snapshot:
        joins = [report.join for report in self._reports if report.join]
        join = {name: sum(each[name] for each in joins) for name in joins[0]} if joins else None
        waiting = sum(each.waiting or 0 for each in self._reports) if self.schedule.waits else None
        return msgspec.structs.replace(
            super().snapshot(), schedule=ScheduleSnapshot(join, None, waiting)
        )

    def summary(self) -> JsonObject:
        """Without what only the partitions see."""
        summary = super().summary()
        for name in ("alerts", "decide", "tables", "transforms"):
            summary.pop(name, None)
        return summary | {"trainer": {"model_version": self.batches, "left_out": self._left_out}}

    def totals(self) -> dict[str, int]:
        """Each partition counts its own records, so that sums over all of them are right."""
        own = {*Counts.__struct_fields__, *(f"join/{name}" for name in self._join_counts())}
        return super().totals() | dict.fromkeys(own - {"learned"}, 0) | {"left_out": self._left_out}

    def _join_counts(self) -> Collection[str]:
        return self.schedule.snapshot().join or ()

    def get_state(self) -> PipelineState:
        state = super().get_state()
        state.derive, state.tables = {}, {}
        state.shared = TrainerState(
            self._inbox.get_state(),
            to_bytes(self._held),
            list(self._reports),
            list(self._samples),
            (self._reached.time, self._reached.round),
            self._left_out,
            self._pace.seconds_an_example,
        )
        return state

    def set_state(self, state: PipelineState, models_only: bool = False) -> None:
        super().set_state(state, models_only)
        self.derive = DeriveStage(self.deployment, keeps_ids=False)
        if not models_only:
            own = msgspec.convert(state.shared, TrainerState)
            self._inbox.set_state(own.inbox)
            self._held = from_bytes(own.held, list[Examples])
            self._reports, self._samples = list(own.reports), list(own.samples)
            self._reached, self._left_out = Watermark(*own.reached), own.left_out
            self._pace = TrainerPace(own.seconds_an_example)

    def take_over_waiting(self, state: PipelineState) -> None:
        """The partitions do, unless nothing waits here. Then their labels are learned at once."""
        if self.schedule.waits is None:
            super().take_over_waiting(state)

    def take_back(self, learned: LearnedState) -> None:
        super().take_back(learned)
        self._published = None

    @staticmethod
    def partitions_in(state: PipelineState) -> int:
        return len(msgspec.convert(state.shared, TrainerState).reports)

    @staticmethod
    def progress_in(state: PipelineState) -> RunProgress:
        return _progress(msgspec.convert(state.shared, TrainerState).reports)


def _progress(reports: Sequence[PartitionReport]) -> RunProgress:
    unscored = sum(each.records_sent - each.records_scored for each in reports)
    has_ended = not unscored and all(each.input_offsets is not None for each in reports)
    return RunProgress(has_ended, unscored)
