"""The output stage: predictions, outcomes, metrics and dead letters, shaped for the sinks."""

import base64
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from streamlearn.aliases import JsonObject
from streamlearn.columnar.arrays import Flags, Floats, Ints
from streamlearn.columnar.blobs import pick
from streamlearn.columnar.coded import Coded
from streamlearn.config.deployment import Deployment
from streamlearn.config.settings import PredictionKeys
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.output import Column, Columns, Output
from streamlearn.contracts.transform import Derived
from streamlearn.evaluation.answers import Answers
from streamlearn.evaluation.champion import joined_names
from streamlearn.evaluation.scoreboard import PUBLISHED, learner_key
from streamlearn.features.schema.classes import Classes
from streamlearn.pipeline.counts import Counts
from streamlearn.pipeline.explanations import explanations
from streamlearn.pipeline.ids import published_ids
from streamlearn.pipeline.learn import Responses
from streamlearn.pipeline.passed_fields import derived_fields, included_fields
from streamlearn.pipeline.score import Scores
from streamlearn.pipeline.steps import Steps

Item = TypeVar("Item")
_DEAD_LETTER_HEADER = ("position", "reason", "raw", "raw_base64")
_METRICS_HEADER = (
    *("kind", "partition", *Counts._fields),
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


class OutputStage:
    """Owns nothing. `wanted` lists the sink roles whose output is worth making."""

    def __init__(
        self, deployment: Deployment, wanted: Collection[str], derived: Mapping[str, Derived]
    ) -> None:
        self._derived = derived
        self._names = [learner.name for learner in deployment.learners]
        self._has_id = deployment.settings.id is not None
        self._is_regression = deployment.settings.task == "regression"
        self._extras = deployment.extras if "predictions" in wanted else None

    def run(
        self,
        steps: Steps,
        responses: Responses,
        scores: Scores,
        extras: PredictionKeys | None = None,
    ) -> list[Addressed]:
        """With `extras`, predictions are made with those in place of the config's."""
        rows = steps.rows
        extras = extras or self._extras
        outputs = []
        if rows.faults and steps.is_last:
            positions = steps.before.read + np.array(list(rows.faults), np.int64)
            outputs.append(
                Addressed("dead_letters", dead_letters(rows.chunk, rows.faults), positions)
            )
        if extras and len(steps.predicting):
            predictions = self._predictions(steps, responses, scores, extras)
            failed = (
                None if scores.is_unanswered is None else scores.is_unanswered[steps.predicting]
            )
            positions = steps.before.read + steps.row[steps.predicting]
            outputs.append(Addressed("predictions", predictions, positions, failed))
        if steps.ids and scores.judged and len(steps.learning):
            outputs.append(Addressed("outcomes", self._outcomes(steps, steps.ids, scores.judged)))
        if scores.records:
            metrics = Output(len(scores.records), rows=scores.records, header=_METRICS_HEADER)
            outputs.append(Addressed("metrics", metrics))
        return outputs

    def _predictions(
        self, steps: Steps, responses: Responses, scores: Scores, extras: PredictionKeys
    ) -> Output:
        chunk = steps.rows.chunk
        classes = steps.rows.classes
        shown = steps.predicting
        events = steps.row[shown]
        champions = scores.champions[shown]
        published = scores.answers[PUBLISHED].take(shown)
        columns: dict[str, Column | Columns] = {
            "id": published_ids(steps, self._has_id),
            **self._answer_columns(published, classes),
            "label": self._spelled(steps.labels[shown], classes),
            "learner": Coded.of(
                [joined_names(self._names, members) for members in scores.candidates],
                champions,
            ),
            "learned": (steps.before.learned + np.cumsum(steps.teach) - steps.teach)[shown],
        }
        if scores.margins is not None:
            columns["lower"] = published.predicted + scores.margins[shown, 0]
            columns["upper"] = published.predicted + scores.margins[shown, 1]
        if extras.include:
            columns["fields"] = {
                **included_fields(chunk.records, extras.include, events),
                **derived_fields(steps.derived, extras.include, shown),
            }
        if extras.top:
            columns["top"] = Coded.of(_top(published, classes, steps.rows.unnamed, extras.top))
        if extras.explain:
            columns["explain"] = explanations(
                steps, responses, scores, self._names, self._derived, extras.explain
            )
        if extras.learners == "all":
            columns["learners"] = {
                name: self._answer_columns(scores.answers[learner_key(name)].take(shown), classes)
                for name in self._names
            }

        def refuse(reasons: Mapping[int, str]) -> Output:
            return dead_letters(chunk, {int(events[row]): reasons[row] for row in sorted(reasons)})

        return Output(
            len(shown),
            columns,
            keys=_pick(chunk.keys, events),
            partitions=_pick(chunk.partitions, events),
            refuse=refuse,
            headers=_pick(chunk.headers, events),
        )

    def _outcomes(self, steps: Steps, ids: Coded, judged: Answers) -> Output:
        classes = steps.rows.classes
        columns: dict[str, Column | Columns] = {
            "id": replace(ids, index=ids.index[steps.learning]),
            **self._answer_columns(judged, classes),
            "label": self._spelled(steps.labels[steps.learning], classes),
        }
        return Output(len(steps.learning), columns)

    def _spelled(self, labels: Floats, classes: Classes) -> Column:
        return labels if self._is_regression else Coded.of(classes.values, _class_numbers(labels))

    def _answer_columns(self, answers: Answers, classes: Classes) -> dict[str, Column]:
        count = len(answers.predicted)
        probability = score = np.full(count, np.nan)
        if len(classes):
            numbers = _class_numbers(answers.predicted)
            cells = np.where(numbers < 0, -1, np.arange(count) * len(classes) + numbers)
            probability = np.append(answers.probabilities, np.nan).take(cells)
        if classes.is_binary:
            score = answers.probabilities[:, 1]
        return {
            "prediction": self._spelled(answers.predicted, classes),
            "probability": probability,
            "score": score,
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


def _class_numbers(labels: Floats) -> Ints:
    return np.where(np.isfinite(labels), labels, -1).astype(np.int64)


def _pick(items: Sequence[Item] | None, rows: Ints) -> Sequence[Item] | None:
    return pick(items, rows) if items else None


def _top(
    answers: Answers, classes: Classes, unnamed: tuple[int, ...], count: int
) -> list[list[JsonObject]]:
    named = [number for number in range(len(classes)) if number not in unnamed]
    values = [classes.values[n] for n in named]
    chances = answers.probabilities[:, named]
    order = np.argsort(-chances, axis=1, kind="stable")[:, :count]
    rows = zip(order.tolist(), np.take_along_axis(chances, order, axis=1).tolist(), strict=True)
    return [
        [{"class": values[n], "probability": p} for n, p in zip(*row, strict=True) if p == p]
        for row in rows
    ]
