"""The stages in order, and all that the rest of the program may ask of them."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.arrays import Ints
from streamlearn.columnar.steps import Counts, Steps
from streamlearn.config.bandit import Bandit
from streamlearn.config.deployment import Deployment
from streamlearn.config.settings import Features, PredictionOptions, Settings
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.description import Description
from streamlearn.contracts.estimator import Estimator
from streamlearn.parts import PartFolder
from streamlearn.pipeline.bandit import Acted, BanditStages
from streamlearn.pipeline.decide import DecideSnapshot, DecideStage, DecideState
from streamlearn.pipeline.derive import (
    Additions,
    DeriveSnapshot,
    DeriveStage,
    DeriveState,
    TableState,
    TransformState,
)
from streamlearn.pipeline.encode import EncodeStage, EncodeState
from streamlearn.pipeline.learn import LearnerSnapshot, LearnStage, LearnState, raise_if_unanswered
from streamlearn.pipeline.offer import Offers, OfferState
from streamlearn.pipeline.output import Addressed as Addressed
from streamlearn.pipeline.output import OutputStage
from streamlearn.pipeline.output import dead_letters as dead_letters
from streamlearn.pipeline.read import (
    Classes,
    Columns,
    ReadSnapshot,
    ReadStage,
    ReadState,
    Rows,
    with_repeats,
)
from streamlearn.pipeline.saved_model import SavedModel
from streamlearn.pipeline.schedule import (
    ScheduleSnapshot,
    ScheduleStage,
    ScheduleState,
    merged_schedules,
)
from streamlearn.pipeline.score import (
    Curve,
    Scores,
    ScoresLearned,
    ScoreSnapshot,
    ScoreStage,
    ScoreState,
    recent_figures,
)
from streamlearn.pipeline.two_cores import both

Outputs = Iterator[Addressed]


class Seen(NamedTuple):
    rows: Rows
    steps: Steps
    """With their derived values."""
    offers: Offers | None = None
    drawn: Ints | None = None
    """A bandit's row for each step."""


class PipelineState(msgspec.Struct):
    counts: Counts
    read: ReadState
    schedule: ScheduleState
    derive: DeriveState
    encode: EncodeState
    learn: LearnState
    score: ScoreState
    tables: dict[str, TableState] = {}
    decide: DecideState | None = None
    offer: OfferState | None = None
    batches: int = 0
    shared: Json = None
    """With `batches`, what a partition or the trainer of `scale: shared` has besides."""

    def take_back(self, learned: "LearnedState") -> None:
        self.derive |= learned.derive
        self.encode, self.learn, self.score.learned = learned.encode, learned.learn, learned.score

    def take_from_partitions(self, states: Sequence["PipelineState"]) -> None:
        """Completes a trainer's state. Any partition's tables and thresholds stand for all."""
        first = states[0]
        self.derive = {
            identity: TransformState(
                SavedModel(None), 0, [each.derive[identity] for each in states]
            )
            for identity in first.derive
        }
        self.tables = first.tables
        self.score.learned.pair_scores = first.score.learned.pair_scores
        self.score.learned.intervals = first.score.learned.intervals
        for name in self.learn.keys() & first.learn.keys():
            self.learn[name].scores = first.learn[name].scores

    def take_waiting_from(self, states: Sequence["PipelineState"]) -> None:
        """After `take_from_partitions`, for a stream that is to go on from it."""
        if states[1:]:
            self.schedule = merged_schedules([each.schedule for each in states])
        else:
            self.derive, self.schedule = states[0].derive, states[0].schedule

    def recent_figures(self, settings: Settings) -> JsonObject:
        """Of what was published, over its last window."""
        return recent_figures(self.score.scoreboard, settings)


class LearnedState(msgspec.Struct):
    """The part of the state that comes of labels, and that a rollback takes back."""

    derive: DeriveState
    encode: EncodeState
    learn: LearnState
    score: ScoresLearned


class Snapshot(msgspec.Struct, frozen=True):
    """How each stage stands, for the dashboard, Prometheus and the commands."""

    read: ReadSnapshot
    schedule: ScheduleSnapshot
    derive: DeriveSnapshot
    learn: dict[str, LearnerSnapshot]
    score: ScoreSnapshot
    decide: DecideSnapshot | None


class Pipeline:
    """`wanted` lists the sink roles whose output is worth making.

    Only modules of this package use the stages themselves.
    """

    reads_input = True

    def __init__(
        self,
        deployment: Deployment,
        wanted: Collection[str],
        partition: int | None = None,
        parts: PartFolder | None = None,
    ) -> None:
        self.deployment = deployment
        self.partition = partition
        self.names = [learner.name for learner in deployment.learners]
        self.counts = Counts()
        self.batches = 0
        """Under `scale: shared`, where a batch need not read a record."""
        self.read = ReadStage(deployment)
        self.schedule = ScheduleStage(deployment, parts or PartFolder())
        self.derive = DeriveStage(deployment, keeps_ids="outcomes" in wanted)
        settings = deployment.settings
        self.encode = EncodeStage(deployment)
        self.decide: DecideStage | None = None
        self.bandit: BanditStages | None = None
        self.learn: LearnStage
        self.score: ScoreStage
        self.output: OutputStage
        if settings.bandit:
            self._add_bandit_stages(settings.bandit, wanted)
        else:
            self._add_stages(wanted)
        self._declare_columns()
        brings_columns = bool(settings.bandit and settings.bandit.field)
        self.read.reader.adopts_in_bulk = self.derive.knows_its_columns and not brings_columns
        self.runs_in_batches = self.derive.knows_its_columns and all(
            learner.takes_batches for learner in self.learn.learners.values()
        )
        """Whether no plugin is called for each record."""
        self.seen: list[Seen] | None = None
        """If it is a list, the events that the learners are given are added to it."""

    def _add_stages(self, wanted: Collection[str]) -> None:
        deployment = self.deployment
        explain = deployment.extras.explain if "predictions" in wanted else 0
        self.learn = LearnStage(deployment, explain)
        self.score = ScoreStage(deployment, "metrics" in wanted, self.partition)
        self.output = OutputStage(deployment, wanted, self.derive.gives, self.score.candidate_names)
        if decide := deployment.settings.decide:
            self.decide = DecideStage(deployment.settings, decide)
            if decide.hides_outcome:
                self.schedule.go_by_decisions(self.decide.heed)

    def _add_bandit_stages(self, bandit: Bandit, wanted: Collection[str]) -> None:
        stages = BanditStages(self.deployment, bandit, self.derive, wanted, self.partition)
        self.bandit = stages
        self.learn, self.score, self.output = stages.learn, stages.score, stages.output
        if bandit.simulate and self.derive.learns_from_labels:
            # Transforms run before the draw, when such a reward is not yet known.
            self.schedule.delay_by_one()
        if self.schedule.waits:
            self.schedule.go_by_decisions(stages.offer.heed)

    def _declare_columns(self) -> None:
        self.derive.declare(self.columns)
        if stage := self.decide or self.bandit:
            stage.declare(self.columns)

    def process(
        self, chunk: Chunk, repeats: frozenset[int] = frozenset(), is_last: bool = False
    ) -> Outputs:
        """`repeats` are rows that the caller knows to have come before."""
        chunk = with_repeats(chunk, repeats) if repeats else chunk
        read = partial(self._read_in_parts, self.bandit) if self.bandit else self.read.run
        for rows in read(chunk, self.counts):
            for steps in self.schedule.run(rows, self.counts, is_last):
                self.schedule.label_checks.check(rows, steps, self.score.baselines.class_counts)
                steps, additions = self.derive.run(rows, steps)
                if self.bandit:
                    acted = self.bandit.run(rows, steps, additions, self.encode)
                    self._note_seen(rows, acted)
                    self._commit(rows, acted.steps, additions, acted.scores)
                    yield from acted.outputs
                    continue
                if self.seen is not None:
                    self.seen.append(Seen(rows, steps))
                batches = self.encode.run(steps, rows.columns)
                responses = self.learn.run(rows, steps, batches)
                scores = self.score.run(rows, steps, responses)
                decisions = self.decide.run(rows, steps, additions, scores) if self.decide else None
                output = partial(
                    self.output.run, rows, steps, additions, responses, scores, decisions
                )
                commit = partial(self._commit, rows, steps, additions, scores)
                yield from both(output, commit, steps.row.size)
        if self.derive.tables:
            self.derive.take_rows_before(self.counts.read)

    def _read_in_parts(self, bandit: BanditStages, chunk: Chunk, before: Counts) -> Iterator[Rows]:
        for part in bandit.parts_of(chunk, before.read):
            if len(part):
                bandit.score.look_if_due(self.counts)
            yield from self.read.run(part, self.counts)

    def _note_seen(self, rows: Rows, acted: Acted) -> None:
        if self.seen is not None:
            self.seen.append(Seen(rows, acted.steps, acted.offers, acted.drawn))

    def take_table_rows(self, table: str, chunk: Chunk, positions: Ints) -> dict[int, str]:
        """Each comes before the stream's record at its position. Returns why any is rejected.

        All of those records must be processed before the table is given more.
        """
        faults = self.derive.tables[table].take_in(chunk, positions)
        self._declare_columns()
        self.derive.take_rows_before(self.counts.read)
        return faults

    def look_ahead_in_table(self, table: str, chunk: Chunk) -> None:
        """Settles its columns' types from the first rows of its file."""
        self.derive.tables[table].look_ahead(chunk.records)
        self._declare_columns()

    def clear_table(self, table: str) -> None:
        self.derive.clear_table(table)

    def table_style(self, table: str) -> Features:
        return self.derive.tables[table].columns.style

    def has_read_table(self, table: str) -> bool:
        return self.derive.tables[table].counts.read > 0

    def _commit(self, rows: Rows, steps: Steps, additions: Additions, scores: Scores) -> None:
        self.schedule.hold(steps, additions.notes, scores.answers, scores.layout)
        learned = int(np.count_nonzero(steps.is_learned))
        self.counts = rows.counts_after(steps.before, learned, steps.scored_steps.size)

    def predict(self, chunk: Chunk, extras: PredictionOptions, first_id: int = 0) -> Outputs:
        """Answers records that are not part of the stream, by each stage's read-only method."""
        names = self.names if extras.learners == "all" else self.score.champion_learners
        counts = Counts(read=first_id, learned=self.counts.learned)
        parts = self.bandit.parts_of(chunk, None) if self.bandit else [chunk]
        for rows in itertools.chain.from_iterable(map(self.read.peek, parts)):
            steps = self.schedule.peek(rows, counts)
            steps, additions = self.derive.peek(rows, steps)
            counts = rows.counts_after(counts)
            if self.bandit:
                acted = self.bandit.peek(rows, steps, additions, self.encode, extras)
                self._note_seen(rows, acted)
                yield from acted.outputs
                continue
            if self.seen is not None:
                self.seen.append(Seen(rows, steps))
            batches = self.encode.peek(steps, rows.columns, names)
            responses = self.learn.peek(rows, steps, batches, names, extras.explain)
            if any(response.failures for response in responses.values()):
                batches = self.encode.peek(steps, rows.columns, self.names)
                responses = self.learn.peek(rows, steps, batches, self.names, extras.explain)
            scores = self.score.peek(rows, steps, responses)
            raise_if_unanswered(rows, steps, responses, scores.is_unanswered)
            decisions = self.decide.peek(rows, steps, additions, scores) if self.decide else None
            yield from self.output.run(rows, steps, additions, responses, scores, decisions, extras)

    def look_ahead(self, chunk: Chunk) -> None:
        """Settles the columns' types from the first records, before any of them is run."""
        self.read.look_ahead(chunk)

    def check_fields(self, chunks: Iterable[Chunk]) -> None:
        """Raises ConfigError if an input that starts so lacks a field that the config reads."""
        self.read.check_fields(chunks)

    def open(self) -> None:
        """Reads what a restored state left on disk. Otherwise the first use does."""
        if self.schedule.waits:
            self.schedule.waits.open()

    def finish(self) -> Outputs:
        """The input has ended, and no later run will continue it. So every wait ends."""
        return self.process(Chunk.of([]), is_last=True)

    def stop_if_nothing_came_of_it(self) -> None:
        """At the end of the input, which may have been too short for the stages to tell."""
        self.read.stop_if_all_rejected(self.counts)
        self.read.filter.finish(self.counts.read)
        self.read.stop_if_labels_are_not_classes(self.counts)
        self.schedule.label_checks.finish(
            self.counts, self.classes, self.score.baselines.class_counts
        )
        self.learn.stop_if_none_has_worked(self.counts)

    @property
    def columns(self) -> Columns:
        return self.read.reader.columns

    @property
    def classes(self) -> Classes:
        return self.read.reader.classes

    @property
    def style(self) -> Features:
        """How the input writes numbers and dates."""
        return self.columns.dates.style

    @property
    def none_learns(self) -> bool:
        return self.learn.none_learns

    def per_record_seconds(self) -> float:
        """The time spent so far in models that have no batch method."""
        return self.learn.per_record_seconds()

    def models(self) -> dict[str, Estimator]:
        """After changing one, call `forget_copies`."""
        learners = self.learn.learners.values()
        return {name: model for each in learners for name, model in each.models().items()}

    def forget_copies(self) -> None:
        for learner in self.learn.learners.values():
            learner.forget_copies()

    def adjust(self, learner: str, previous: Mapping[str, Json]) -> None:
        """Its model was saved when these options had these values."""
        self.learn.learners[learner].adjust(previous)

    def announce(self, notice: JsonObject) -> None:
        """Sends a metrics record out with the next steps."""
        self.score.announce(notice, self.counts)

    def snapshot(self) -> Snapshot:
        return Snapshot(
            self.read.snapshot(),
            self.schedule.snapshot(),
            self.derive.snapshot(),
            self.learn.snapshot(),
            self.score.snapshot(self.columns),
            self.decide.snapshot() if self.decide else None,
        )

    def curves(self) -> list[Curve]:
        return self.score.curves()

    def summary(self) -> JsonObject:
        snapshot = self.snapshot()
        failures = {name: learner.failures for name, learner in snapshot.learn.items()}
        threshold = self.score.threshold(
            {name: learner.threshold for name, learner in snapshot.learn.items()}
        )
        figures = self.score.figures(
            self.classes,
            snapshot.score.champion,
            snapshot.schedule.join,
            failures,
            False,
            threshold,
        )
        figures |= self.score.assessment(self.classes, threshold)
        if snapshot.schedule.waiting is not None:
            figures["waiting"] = snapshot.schedule.waiting
        if behind := snapshot.schedule.labels_behind:
            figures["labels_behind"] = {"seconds" if behind.in_time else "events": behind.amount}
        if self.deployment.transforms:
            figures["transforms"] = snapshot.derive.counts
        if snapshot.derive.tables:
            figures["tables"] = snapshot.derive.tables
        if snapshot.decide:
            figures["decide"] = msgspec.to_builtins(snapshot.decide)
        if self.bandit:
            figures["bandit"]["excluded"] = dict(self.bandit.offer.excluded)
        return {
            **self.counts.as_dict(),
            **figures,
            "health": self.score.health.report(self.columns),
            "rejections": msgspec.to_builtins(snapshot.read.rejections),
            "leaks": self.score.leaks.report(self.columns),
        }

    def totals(self) -> dict[str, int]:
        """Every count that only grows. The names of a group's counts start with `group/`."""
        join = self.schedule.snapshot().join or {}
        totals = self.counts.as_dict()
        totals |= {f"join/{name}": join[name] for name in join.keys() - {"pending", "early_labels"}}
        if decided := self.decide and self.decide.snapshot():
            totals |= {f"rules/{name}": each.events for name, each in decided.rules.items()}
            totals |= {f"decisions/{name}": each.events for name, each in decided.decisions.items()}
        features = self.score.health.report(self.columns)["features"]
        totals |= {f"changes/{feature['name']}": feature["changes"] for feature in features}
        return totals | {
            f"failures/{name}": learner.failures for name, learner in self.learn.snapshot().items()
        }

    def describe(self, top: int) -> dict[str, Description]:
        """The models that can describe themselves."""
        return {
            name: description
            for name, learner in self.learn.learners.items()
            if (description := learner.describe(self.classes, self.columns.names, top))
        }

    def get_state(self) -> PipelineState:
        return PipelineState(
            self.counts,
            self.read.get_state(),
            self.schedule.get_state(),
            self.derive.get_state(),
            self.encode.get_state(),
            self.learn.get_state(),
            self.score.get_state(),
            {name: table.get_state() for name, table in self.derive.tables.items()},
            self.decide.get_state() if self.decide else None,
            self.bandit.offer.get_state() if self.bandit else None,
            self.batches,
        )

    def state_for_export(self) -> PipelineState:
        """Of a pipeline that was given `models_only`, and is not used again."""
        self.read.reader.first_values.close()
        state = self.get_state()
        state.encode = self.encode.state_for_export()
        state.learn = self.learn.state_for_export()
        state.batches, state.shared = 0, None
        learned = state.score.learned
        learned.champion.contests = {}
        learned.baselines.labels = None
        if learned.intervals:
            learned.intervals.recent = learned.intervals.recent[:0]
        state.tables = {name: each.state_for_export() for name, each in self.derive.tables.items()}
        return state

    def type_conflicts(self, state: PipelineState) -> list[str]:
        """How the config contradicts the column types in a saved state."""
        return self.columns.conflicts(state.read.reader.columns)

    def set_state(self, state: PipelineState, models_only: bool = False) -> None:
        """With `models_only`, what was learned seeds a new stream."""
        self.read.set_state(state.read, is_same_stream=not models_only)
        self.derive.set_state(state.derive, state.tables)
        self._declare_columns()
        if self.decide and state.decide:
            self.decide.set_state(state.decide, is_same_stream=not models_only)
        if self.bandit and state.offer:
            self.bandit.offer.set_state(state.offer, is_same_stream=not models_only)
        self.encode.set_state(state.encode, self.columns)
        self.learn.set_state(state.learn, is_same_stream=not models_only)
        if models_only:
            self.score.take_back(state.score.learned)
            self.counts = Counts(learned=state.counts.learned)
        else:
            self.score.set_state(state.score, state.counts.predicted)
            self.schedule.set_state(state.schedule)
            self.counts, self.batches = state.counts, state.batches

    def take_over_waiting(self, state: PipelineState) -> None:
        """After `set_state` with `models_only`: this stream goes on where that one stopped."""
        self.derive.merge_partitions()
        self.read.repeats.set_state(state.read.repeats)
        if self.schedule.seed(state.schedule):
            list(self.finish())
            self.schedule.waits = None

    def learned_state(self) -> LearnedState:
        return LearnedState(
            self.derive.learned_state(),
            self.encode.get_state(),
            self.learn.get_state(),
            self.score.learned_state(),
        )

    def take_back(self, learned: LearnedState) -> None:
        """Returns to an earlier `learned_state` of this stream. All else stays."""
        self.derive.take_back(learned.derive)
        self.encode = EncodeStage(self.deployment)
        self.encode.set_state(learned.encode, self.columns)
        self.learn.take_back(learned.learn)
        self.score.take_back(learned.score)
