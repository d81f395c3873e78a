"""A partition's last stage: it scores events by the trainer's model, and holds them for labels."""

import msgspec
import numpy as np

from streamlearn.columnar.arrays import Array, Flags, Floats
from streamlearn.columnar.as_bytes import from_bytes, to_bytes
from streamlearn.columnar.steps import Counts, Steps
from streamlearn.columnar.strings import Strings
from streamlearn.contracts.sharing import TRAINER
from streamlearn.pipeline.derive import Additions, carried_notes, no_notes
from streamlearn.pipeline.encode import EncodeStage
from streamlearn.pipeline.pipeline import Outputs, Pipeline
from streamlearn.pipeline.read import Rows
from streamlearn.pipeline.schedule import Notes, Packer
from streamlearn.pipeline.score import Scores
from streamlearn.pipeline.shared.columns import PLACE, partition_note
from streamlearn.pipeline.shared.messages import (
    EXAMPLE,
    LIVE,
    Examples,
    KnownLabels,
    ModelVersion,
    NewValues,
    Outbox,
    Watermark,
)
from streamlearn.pipeline.shared.sent_records import AT_ONCE, SentRecords

_MOST_IN_A_SAMPLE = 1000
_MOST_LABEL_TIMES = 10_000


class ScorerState(msgspec.Struct):
    counts: Counts
    version: int
    samples_sent: int
    samples_seen: int
    unread: bytes
    label_times: Floats


class Scorer:
    """Runs a pipeline's stages from schedule to output, and learns nothing.

    A record with a class that the trainer has not numbered waits until a version has it. So does
    one with a new column, on a backlog. On live traffic, that column is left out until then.
    """

    def __init__(self, stages: Pipeline, partition: int, partitions: int, outbox: Outbox) -> None:
        self._stages = stages
        self._partition = partition
        self._partitions = partitions
        self._outbox = outbox
        self.counts = Counts()
        """Of what has been scored here. `learned` is the model's."""
        self._samples_sent = self._samples_seen = 0
        self._unread: list[SentRecords] = []
        self._label_times = np.zeros((0, 2))
        """The turn and the time of some labels, to whichever partition they went."""
        stages.output.model_version = 0
        self.stop_learning()

    def stop_learning(self) -> None:
        self._stages.score.elects_champions = False
        for learner in self._stages.learn.learners.values():
            learner.watch = None

    def start_from(self, learned: int) -> None:
        self.counts = Counts(learned=learned)

    def take_up(self, content: bytes) -> None:
        stages = self._stages
        version = ModelVersion.from_bytes(content)
        stages.read.reader.set_state(version.reader)
        stages.encode = EncodeStage(stages.deployment)
        stages.encode.set_state(version.encode, stages.columns)
        for name in version.models.keys() & stages.learn.learners.keys():
            stages.learn.learners[name].take_model(version.models[name])
        stages.score.champion.set_state(version.champion)
        stages.output.model_version = version.number
        self.counts = msgspec.structs.replace(self.counts, learned=version.learned)
        self._samples_seen = version.samples[self._partition]

    def note_label_times(self, pairs: list[tuple[float, float]]) -> None:
        if pairs:
            both = np.concatenate([self._label_times, pairs])
            self._label_times = both[np.argsort(both[:, 0], kind="stable")][-_MOST_LABEL_TIMES:]

    def _pass_on_label_times(self, turns: Floats, watermark: Watermark) -> None:
        """Not before every reader is past them, or a wait could end ahead of its own label."""
        is_held = self._label_times[:, 0] > watermark.time
        due, self._label_times = self._label_times[~is_held], self._label_times[is_held]
        if join := self._stages.schedule.join:
            places = np.maximum.accumulate(turns).searchsorted(due[:, 0], "right")
            join.note_labels_elsewhere(places, due[:, 1].copy())

    def passed(self, watermark: Watermark) -> Watermark:
        """Its own, given that of what it has been handed."""
        turns = np.concatenate([[np.inf], *(part.facts["turn"] for part in self._unread)])
        earliest = float(turns[turns > AT_ONCE].min())
        return watermark._replace(time=min(watermark.time, earliest))

    def run(self, due: SentRecords | None, watermark: Watermark) -> Outputs:
        if not (parts := self._unread + ([due] if due else [])):
            return
        sent = SentRecords.concat(parts)
        rows, must_wait = self._read(sent)
        self._unread = []
        if must_wait.any():
            self._unread = [sent.take(np.flatnonzero(must_wait))]
            if must_wait.all():
                return
            sent = sent.take(np.flatnonzero(~must_wait))
            rows = self._stages.read.as_far_as_known(sent.chunk())
        if rows.faults:
            self._count_as_rejected(rows, sent)
        watermark = self.passed(watermark)
        if rows.accepted.size:
            self._pass_on_label_times(sent.facts["turn"][rows.accepted], watermark)
        yield from self._score(rows, sent, watermark)

    def _read(self, sent: SentRecords) -> tuple[Rows, Flags]:
        """With which of them have to wait for the trainer. It is sent a sample of what is new."""
        read, columns = self._stages.read, self._stages.columns
        chunk, samples = sent.chunk(), sent.facts["sample"]
        known = read.what_is_new(chunk)
        types = {name: columns.types[number] for name, number in columns.derived.items()}
        is_derived_anew = any(types.get(name) != each.kind for name, each in sent.derived.items())
        is_backlog = sent.facts["turn"] > AT_ONCE
        has_new_column = known.has_new_column | is_derived_anew
        was_seen = (samples > 0) & (samples <= self._samples_seen)
        waits_for_columns = is_backlog | (not columns.in_use())
        must_wait = (known.has_new_class | (has_new_column & waits_for_columns)) & ~was_seen
        is_news = (must_wait | has_new_column | known.has_open_column) & (samples == 0)
        if is_news.any() and self._samples_sent <= self._samples_seen:
            first = np.argsort(~must_wait[is_news], kind="stable")[:_MOST_IN_A_SAMPLE]
            shown = np.sort(np.flatnonzero(is_news)[first])
            self._samples_sent += 1
            samples[shown] = self._samples_sent
            self._outbox.parcels[TRAINER].sample = NewValues(self._samples_sent, sent.take(shown))
            self._outbox.urgent.add(TRAINER)
        # A backlog keeps its order.
        must_wait |= is_backlog & np.logical_or.accumulate(must_wait & is_backlog)
        is_settled = not (known.has_new_class.any() or must_wait.any())
        return known.rows if is_settled else read.as_far_as_known(chunk), must_wait

    def _count_as_rejected(self, rows: Rows, sent: SentRecords) -> None:
        """The partition that read them took them for good, and counted them so."""
        stages = self._stages
        stages.read.note_rejections(rows, self.counts)
        labels = int(np.count_nonzero(sent.facts["is_label"][list(rows.faults)]))
        stages.counts = msgspec.structs.replace(
            stages.counts,
            predicted=stages.counts.predicted - len(rows.faults) + labels,
            joined=stages.counts.joined - labels,
            rejected=stages.counts.rejected + len(rows.faults),
        )

    def _score(self, rows: Rows, sent: SentRecords, watermark: Watermark) -> Outputs:
        stages = self._stages
        derived = sent.series()
        for settled in stages.schedule.run(rows, self.counts, is_last=False):
            stages.schedule.label_checks.check(rows, settled, stages.score.baselines.class_counts)
            events = np.where(settled.is_predicted, settled.row, -1)
            columns = {name: series.take(events) for name, series in derived.items()}
            notes = [
                Notes(rows.columns.derived[name], texts.take(settled.row).strings())
                for name, texts in sent.notes.items()
            ]
            steps = msgspec.structs.replace(settled, is_learned=settled.is_learned & False)
            steps, additions = stages.derive.with_given(rows, steps, Additions(columns, notes))
            responses = stages.learn.run(rows, steps, stages.encode.run(steps, rows.columns))
            scores = stages.score.run(rows, steps, responses)
            decisions = stages.decide.run(rows, steps, additions, scores) if stages.decide else None
            outputs = stages.output.run(rows, steps, additions, responses, scores, decisions)
            stages.schedule.hold(steps, additions.notes, scores.answers, scores.layout)
            self._send_examples(steps, settled.is_learned, scores, watermark)
            self._send_labels(rows, steps, notes)
            self.counts = rows.counts_after(steps.before, 0, steps.scored_steps.size)
            stages.counts = msgspec.structs.replace(stages.counts, scored=self.counts.scored)
            yield from outputs

    def _send_examples(
        self, steps: Steps, is_learned: Flags, scores: Scores, watermark: Watermark
    ) -> None:
        if not (chosen := np.flatnonzero(steps.is_scored | is_learned)).size:
            return
        facts = np.ones(steps.size, EXAMPLE)
        facts["label"], facts["time"] = steps.labels, steps.times
        facts["is_scored"], facts["is_learned"] = steps.is_scored, is_learned
        if steps.repeats is not None:
            facts["repeats"][steps.scored_steps] = steps.repeats
        given = scores.answers.copy()
        given[:, steps.scored_steps] = scores.judged
        packed = Packer().pack(chosen, steps.table, (), given, scores.layout)
        examples = Examples(watermark.time, facts[chosen], packed, scores.layout.widths)
        self._outbox.parcels[TRAINER].examples.append(examples)
        if watermark == LIVE:
            self._outbox.urgent.add(TRAINER)

    def _send_labels(self, rows: Rows, steps: Steps, notes: list[Notes]) -> None:
        """Each goes to the partitions whose windows its event passed through."""
        derive = self._stages.derive
        is_known = steps.is_scored & self._stages.deployment.settings.learn
        known = np.flatnonzero(
            is_known if steps.is_withheld is None else is_known & ~steps.is_withheld
        )
        made = {note.column: note.texts for note in notes}

        def carried(name: str) -> Strings:
            column = rows.columns.derived[name]
            return carried_notes(made.get(column, no_notes(steps)), steps, column)

        for stage in derive.stops_that_learn if known.size else ():
            noted = carried(partition_note(derive.stops[stage]))
            places = _places_in(noted, self._partitions)[known]
            by_name = {name: carried(name) for name in derive.note_names(stage)}
            for partition in range(self._partitions):
                its = known[partition % places["among"] == places["partition"]]
                if its.size:
                    texts = {name: each.take(its) for name, each in by_name.items()}
                    labels = KnownLabels(steps.labels[its], steps.times[its], texts)
                    self._outbox.parcels[partition].labels.setdefault(stage, []).append(labels)

    def get_state(self) -> ScorerState:
        version = self._stages.output.model_version or 0
        unread = to_bytes(self._unread)
        return ScorerState(
            self.counts, version, self._samples_sent, self._samples_seen, unread, self._label_times
        )

    def set_state(self, state: ScorerState) -> None:
        self.counts, self._label_times = state.counts, state.label_times
        self._stages.output.model_version = state.version
        self._samples_sent, self._samples_seen = state.samples_sent, state.samples_seen
        self._unread = from_bytes(state.unread, list[SentRecords])


def _places_in(notes: Strings, partitions: int) -> Array:
    """The label of a seeded event goes to every partition that may now have its key."""
    places = np.empty(len(notes), PLACE)
    places[:] = 0, 1
    places[np.diff(notes.offsets) > 0] = notes.data.view(PLACE)
    places[partitions % places["among"] > 0] = 0, 1
    return places
