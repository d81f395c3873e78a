"""Runs the output stage: makes the records for each sink."""

import base64
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.arrays import Codes, Flags, Floats, Ints
from streamlearn.columnar.blobs import pick
from streamlearn.columnar.coded import Coded
from streamlearn.columnar.kinds import BOOL, ITEM, STRING
from streamlearn.columnar.records import Records
from streamlearn.columnar.series import Series
from streamlearn.columnar.steps import Counts, Steps
from streamlearn.config.deployment import Deployment
from streamlearn.config.settings import ALL_FIELDS, PredictionOptions
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.output import Column, Columns, Output
from streamlearn.contracts.transform import Derived
from streamlearn.kernels.decorators import kernel
from streamlearn.pipeline.answers import PUBLISHED, learner_key
from streamlearn.pipeline.decide import Decisions
from streamlearn.pipeline.derive import Additions, as_they_came, published_ids
from streamlearn.pipeline.learn import Responses
from streamlearn.pipeline.output.explanations import Explainer
from streamlearn.pipeline.read import Classes, Rows
from streamlearn.pipeline.score import Scores
from streamlearn.text.folding import fold

Item = TypeVar("Item")
_DEAD_LETTER_HEADER = ("position", "reason", "raw", "raw_base64")
_METRICS_HEADER = (
    *("kind", "partition", *Counts.__struct_fields__),
    *("join", "champion", "learners", "baselines", "published", "health"),
    *("learner", "reset", "errors", "previous", "metric", "value", "previous_value"),
    *("checkpoint", "checkpoint_time", "undo"),
)


class Addressed(NamedTuple):
    role: str
    """Of the sink that it is for."""
    output: Output
    positions: Ints | None = None
    """For predictions and dead letters: how many records the stream had before each."""
    is_unanswered: Flags | None = None
    """For predictions: those on which every learner has failed."""


@kernel
def _class_columns(
    answers: Floats, labels: Floats, steps: Ints, spelling_of: Codes
) -> tuple[Codes, Floats, Codes]:
    """The spelling of each prediction, its probability, and the spelling of each label."""
    predictions = np.empty(len(steps), np.int32)
    probabilities = np.empty(len(steps))
    spelled_labels = np.empty(len(steps), np.int32)
    for number, step in enumerate(steps):
        predictions[number] = spelled_labels[number] = -1
        probabilities[number] = np.nan
        if np.isfinite(answers[0, step]):
            predictions[number] = spelling_of[int(answers[0, step])]
            probabilities[number] = answers[1 + int(answers[0, step]), step]
        if np.isfinite(labels[step]):
            spelled_labels[number] = spelling_of[int(labels[step])]
    return predictions, probabilities, spelled_labels


@kernel
def _learned_before(is_learned: Flags, steps: Ints, learned: int) -> Ints:
    counts = np.empty(len(steps), np.int64)
    counted = 0
    for number, step in enumerate(steps):
        while counted < step:
            learned += is_learned[counted]
            counted += 1
        counts[number] = learned
    return counts


class OutputStage:
    """Has no state. `wanted` lists the sink roles whose output is worth making."""

    def __init__(
        self,
        deployment: Deployment,
        wanted: Collection[str],
        derived: Mapping[str, Derived],
        candidates: Sequence[str],
    ) -> None:
        self._names = [learner.name for learner in deployment.learners]
        self._has_id = deployment.settings.id is not None
        self._has_classes = deployment.settings.task.has_classes
        self._extras = deployment.extras if "predictions" in wanted else None
        self._has_fixed_fields = deployment.has_fixed_fields
        self._explainer = Explainer(self._names, derived)
        self._candidates = Coded.of(candidates)
        self._spellings = Coded.of([])
        self._spelled_from: tuple[Classes, list[Json]] | None = None
        self.model_version: int | None = None
        """Under `scale: shared`: the trainer's number for the models in use."""

    def run(
        self,
        rows: Rows,
        steps: Steps,
        additions: Additions,
        responses: Responses,
        scores: Scores,
        decisions: Decisions | None,
        extras: PredictionOptions | None = None,
    ) -> list[Addressed]:
        """With `extras`, predictions are made with those in place of the config's."""
        extras = extras or self._extras
        outputs = []
        if rows.faults and steps.is_last:
            positions = steps.before.read + np.array(list(rows.faults), np.int64)
            outputs += [Addressed("dead_letters", dead_letters(rows.chunk, rows.faults), positions)]
        if extras and (shown := steps.predicted_steps).size:
            predictions = self._predictions(
                rows, steps, additions, responses, scores, decisions, extras
            )
            failed = None if scores.is_unanswered is None else scores.is_unanswered[shown]
            outputs += [
                Addressed("predictions", predictions, steps.before.read + steps.row[shown], failed)
            ]
        if additions.ids and scores.judged is not None and (scored := steps.scored_steps).size:
            judged = scores.layout.rows_of(scores.judged, PUBLISHED)
            columns = {
                "id": additions.ids.at(additions.ids.index[scored]),
                **self._answer_columns(
                    judged, steps.labels[scored], np.arange(scored.size), rows.classes
                ),
            }
            if decisions:
                columns |= decisions.columns_at(scored)
            outputs += [Addressed("outcomes", Output(scored.size, columns))]
        if scores.records:
            metrics = Output(len(scores.records), rows=scores.records, header=_METRICS_HEADER)
            outputs += [Addressed("metrics", metrics)]
        return outputs

    def _predictions(
        self,
        rows: Rows,
        steps: Steps,
        additions: Additions,
        responses: Responses,
        scores: Scores,
        decisions: Decisions | None,
        extras: PredictionOptions,
    ) -> Output:
        chunk = rows.chunk
        shown = steps.predicted_steps
        events = steps.row[shown]
        published = scores.layout.rows_of(scores.answers, PUBLISHED)
        columns: dict[str, Column | Columns] = {
            "id": published_ids(rows, steps, self._has_id),
            **self._answer_columns(published, steps.labels, shown, rows.classes),
            "learner": self._candidates.at(self._candidates.index[scores.champions[shown]]),
            "learned": _learned_before(steps.is_learned, shown, steps.before.learned),
        }
        if self.model_version is not None:
            columns["model_version"] = np.full(shown.size, self.model_version)
        if decisions:
            columns |= decisions.columns_at(shown)
        if scores.bounds is not None:
            columns["lower"], columns["upper"] = scores.bounds[shown, 0], scores.bounds[shown, 1]
        if ALL_FIELDS in extras.include:
            columns["fields"] = self._all_fields(chunk.records, additions.columns, events, shown)
        elif extras.include:
            columns["fields"] = {
                **included_fields(chunk.records, extras.include, events),
                **derived_fields(additions.columns, extras.include, shown),
            }
        if extras.top:
            columns["top"] = Coded.of(
                _top(published[1:, shown].T, rows.classes, rows.unnamed, extras.top)
            )
        if extras.explain:
            columns["explain"] = self._explainer.column(
                rows, steps, responses, scores, extras.explain
            )
        if extras.learners == "all":
            columns["learners"] = by_learner = {}
            for name in self._names:
                answers = scores.layout.rows_of(scores.answers, learner_key(name))
                by_learner[name] = self._answer_columns(answers, steps.labels, shown, rows.classes)
                del by_learner[name]["label"]

        def refuse(reasons: Mapping[int, str]) -> Output:
            return dead_letters(chunk, {int(events[row]): reasons[row] for row in sorted(reasons)})

        return Output(
            shown.size,
            columns,
            keys=_pick(chunk.keys, events),
            partitions=_pick(chunk.partitions, events),
            refuse=refuse,
            headers=_pick(chunk.headers, events),
        )

    def _all_fields(
        self, records: Records, derived: Mapping[str, Series], events: Ints, steps: Ints
    ) -> Column | Columns:
        """Where records differ in their fields, each has its own, wherever the batch was cut."""
        made = derived_fields(derived, list(derived), steps)
        if self._has_fixed_fields:
            return {**included_fields(records, records.fields, events), **made}
        rows = records.take(events).dicts()
        for row, values in zip(rows, Output(len(rows), made).dicts(), strict=False):
            row |= {name: value for name, value in values.items() if value is not None}
        return Coded.of(rows)

    def _answer_columns(
        self, answers: Floats, labels: Floats, steps: Ints, classes: Classes
    ) -> dict[str, Column]:
        """`answers` are one learner's rows, or what was published."""
        if not self._has_classes:
            missing = np.full(steps.size, np.nan)
            return {
                "prediction": answers[0, steps],
                "probability": missing,
                "score": missing,
                "label": labels[steps],
            }
        if self._spelled_from != (classes, classes.values):
            self._spelled_from = classes, list(classes.values)
            self._spellings = Coded.of(classes.values)
        spellings = self._spellings
        predictions, probabilities, spelled_labels = _class_columns(
            answers, labels, steps, spellings.index
        )
        return {
            "prediction": spellings.at(predictions),
            "probability": probabilities,
            "score": answers[2][steps] if classes.is_binary else np.full(steps.size, np.nan),
            "label": spellings.at(spelled_labels),
        }


def dead_letters(chunk: Chunk, reasons: Mapping[int, str]) -> Output:
    letters = []
    for row, reason in reasons.items():
        letter = {"position": chunk.origin(row), "reason": reason}
        raw = chunk.raw(row)
        try:
            letter["raw"] = raw.decode()
        except UnicodeDecodeError:
            letter["raw_base64"] = base64.b64encode(raw).decode()
        letters.append(letter)
    rows = np.array(list(reasons), np.int64)
    return Output(
        len(letters),
        rows=letters,
        header=_DEAD_LETTER_HEADER,
        keys=_pick(chunk.keys, rows),
        partitions=_pick(chunk.partitions, rows),
        headers=_pick(chunk.headers, rows),
    )


def _pick(items: Sequence[Item] | None, rows: Ints) -> Sequence[Item] | None:
    return pick(items, rows) if items else None


def _top(
    probabilities: Floats, classes: Classes, unnamed: tuple[int, ...], count: int
) -> list[list[JsonObject]]:
    named = [number for number in range(len(classes)) if number not in unnamed]
    values = [classes.values[n] for n in named]
    chances = probabilities[:, named]
    order = np.argsort(-chances, axis=1, kind="stable")[:, :count]
    rows = zip(order.tolist(), np.take_along_axis(chances, order, axis=1).tolist(), strict=True)
    return [
        [{"class": values[n], "probability": p} for n, p in zip(*row, strict=True) if p == p]
        for row in rows
    ]


def included_fields(records: Records, wanted: list[str], events: Ints) -> Columns:
    columns = {}
    flat = None
    for name in wanted:
        same = [field for field in records.fields if fold(field) == fold(name)]
        inner = [field for field in records.fields if fold(field).startswith(fold(name) + ".")]
        marked = np.array([field in same for field in records.fields], bool)[records.entry_field]
        if len(same) < 2 and not inner and not (records.entry_kind[marked] == ITEM).any():
            columns[name] = as_they_came(records, records.find(marked)[events])
            continue
        flat = flat or records.take(events).dicts()
        spellings = [name, *same]
        columns[name] = Coded.of(
            [
                next((row[field] for field in spellings if field in row), None)
                if any(field in row for field in same)
                else {f[len(name) + 1 :]: row[f] for f in sorted(inner) if f in row} or None
                for row in flat
            ]
        )
    return columns


def derived_fields(derived: Mapping[str, Series], wanted: list[str], steps: Ints) -> Columns:
    columns: dict[str, Column] = {}
    for name in filter(derived.__contains__, wanted):
        series = derived[name]
        if series.type == "number" and series.large():
            columns[name] = Coded.of(series.tolist(), steps)
        elif series.type == "number":
            columns[name] = series.numbers()[steps]
        else:
            texts, index = series.coded()
            kinds = np.full(len(texts), BOOL if series.type == "flag" else STRING, np.int32)
            columns[name] = Coded(texts, kinds, index[steps].astype(np.int32))
    return columns
