"""The score stage: who speaks for each step, and how well everyone has done."""

import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamlearn.aliases import JsonObject, State
from streamlearn.columnar.arrays import Floats, Ints
from streamlearn.config.deployment import Deployment
from streamlearn.evaluation.answers import Answers
from streamlearn.evaluation.baselines import Baselines
from streamlearn.evaluation.champion import Champion, Change
from streamlearn.evaluation.drift import Drift
from streamlearn.evaluation.health import Health
from streamlearn.evaluation.recent_values import RecentValues
from streamlearn.evaluation.scoreboard import (
    PUBLISHED,
    Scoreboard,
    answer_keys,
    baseline_key,
    learner_key,
)
from streamlearn.evaluation.tasks import task_of
from streamlearn.features.schema.classes import Classes
from streamlearn.labels.schedule import JoinCounts
from streamlearn.pipeline.counts import Counts
from streamlearn.pipeline.learn import Responses
from streamlearn.pipeline.steps import Steps

_ERRORS_REMEMBERED = 2000


@dataclass(frozen=True)
class Scores:
    champions: Ints
    """For each step, the learner whose answer is published."""
    answers: Mapping[str, Answers]
    """For each step, by scoreboard key."""
    records: Sequence[JsonObject] = ()
    """For the metrics sink."""
    judged: Answers | None = None
    """For each step that learns, what was published for its event."""
    margins: Floats | None = None
    """For each step, what to add to a regression's prediction for its lower and upper bound."""


class _Event(NamedTuple):
    lesson: int
    """Among the steps that learn."""
    fields: JsonObject


class ScoreStage:
    """Owns the scorecards, the baselines, the choice of champion, and the model's health."""

    def __init__(self, deployment: Deployment, makes_reports: bool, partition: int | None) -> None:
        settings = deployment.settings
        names = [learner.name for learner in deployment.learners]
        self._settings = settings
        self._task = task_of(settings)
        self._names = names
        self._makes_reports = makes_reports
        self.partition = partition
        self.keys = answer_keys(self._task, names)
        self.champion = Champion(settings, self._task, names)
        self.baselines = Baselines()
        is_late = bool(settings.label.delay or settings.label.join) and settings.task != "anomaly"
        self.scoreboard = Scoreboard(self._task, self.keys, settings.metrics, is_late)
        self._interval = deployment.extras.interval
        self.health = Health(settings)
        self.recent_errors = RecentValues(_ERRORS_REMEMBERED)
        self.notices: list[JsonObject] = []
        """Metrics records that go out with the next steps."""

    @property
    def champion_name(self) -> str:
        return self._names[self.champion.current]

    def run(self, steps: Steps, responses: Responses) -> Scores:
        labels = steps.labels.take(steps.learning)
        answers = {learner_key(name): response.answers for name, response in responses.items()}
        judged = {key: steps.as_predicted(key, own) for key, own in answers.items()}

        champions = np.full(len(steps), self.champion.current)
        changes = (
            self.champion.follow(labels, list(judged.values())) if self._settings.learn else []
        )
        for change in changes:
            champions[steps.learning[change.row] + 1 :] = change.champion
        key = learner_key(self.champion_name)
        answers[PUBLISHED] = _mixed(list(answers.values()), champions) if changes else answers[key]
        is_same = not changes and not steps.recalled
        judged[PUBLISHED] = (
            judged[key] if is_same else steps.as_predicted(PUBLISHED, answers[PUBLISHED])
        )

        guesses = self.baselines.run(steps.labels, steps.learn, len(steps.rows.classes))
        for key, guess in zip(map(baseline_key, self._task.baselines), guesses, strict=True):
            answers[key] = guess
            judged[key] = steps.as_predicted(key, guess)

        records = [self._stamped(steps, event) for event in self._events(responses, changes)]
        self.scoreboard.history.note(records)
        records += self._reports(steps, responses, champions, answers[PUBLISHED], judged)
        records = self.notices + sorted(records, key=lambda record: record["scored"])
        self.notices = []
        margins = self._margins(steps, labels - judged[PUBLISHED].predicted)
        return Scores(champions, answers, records, judged[PUBLISHED], margins)

    def _reports(
        self,
        steps: Steps,
        responses: Responses,
        champions: Ints,
        published: Answers,
        judged: Mapping[str, Answers],
    ) -> list[JsonObject]:
        """Takes in the steps, and pauses at each one where a report is due."""
        labels = steps.labels.take(steps.learning)
        classes = steps.rows.classes
        columns = steps.rows.columns
        unseen = steps.predicting
        reports = []
        for lesson in self.scoreboard.update(labels, judged, len(classes), self._makes_reports):
            step = steps.learning[lesson]
            failures = {
                name: own.failures_before
                + bisect.bisect_right(own.failures, step, key=lambda f: f.step)
                for name, own in responses.items()
            }
            join = steps.join_counts.get(steps.before.scored + lesson + 1)
            champion = self._names[champions[step]]
            report = self.figures(classes, champion, join, failures, is_brief=True)
            if self._settings.metrics.detail:
                seen, unseen = np.split(unseen, [np.searchsorted(unseen, step, "right")])
                self.health.observe(steps.table, seen, columns, published)
                report["health"] = self.health.report(columns)
            reports.append(self._stamped(steps, _Event(lesson, {"kind": "report", **report})))
        self.health.observe(steps.table, unseen, columns, published)
        return reports

    def _margins(self, steps: Steps, errors: Floats) -> Floats | None:
        if self._interval is None:
            return None
        by_step = np.full(len(steps), np.nan)
        by_step[steps.learning] = np.where(np.isfinite(errors), errors, np.nan)
        margins = np.empty((len(steps), 2))
        for run in self.recent_errors.take_in(by_step):
            margins[run] = self.recent_errors.middle(self._interval)
        return margins

    def peek(self, steps: Steps, responses: Responses) -> Scores:
        answers = {learner_key(name): response.answers for name, response in responses.items()}
        answers[PUBLISHED] = responses[self.champion_name].answers
        margins = None
        if self._interval is not None:
            margins = np.full((len(steps), 2), self.recent_errors.middle(self._interval))
        return Scores(np.full(len(steps), self.champion.current), answers, margins=margins)

    def learned_state(self) -> State:
        return {
            "champion": self.champion.get_state(),
            "baselines": self.baselines.get_state(),
            "errors": self.recent_errors.get_state(),
        }

    def set_learned_state(self, state: State) -> None:
        self.champion = Champion(self._settings, self._task, self._names)
        self.champion.set_state(state["champion"])
        self.baselines.set_state(state["baselines"])
        if "errors" in state:
            self.recent_errors.set_state(state["errors"])

    def announce(self, fields: JsonObject, counts: Counts) -> None:
        record = self._record(fields, counts)
        self.notices.append(record)
        self.scoreboard.history.note([record])

    def figures(
        self,
        classes: Classes,
        champion: str,
        join: JoinCounts | None,
        failures: Mapping[str, int],
        is_brief: bool = False,
    ) -> JsonObject:
        figures: JsonObject = {
            "champion": champion,
            **self.scoreboard.report(classes.names, is_brief),
        }
        for name, count in failures.items():
            if count:
                figures["learners"][name]["failures"] = count
        return figures if join is None else {"join": join, **figures}

    def _events(self, responses: Responses, changes: Sequence[Change]) -> list[_Event]:
        events = [
            _Event(drift.row, _drift_fields(name, drift))
            for name, response in responses.items()
            for drift in response.drifts
        ]
        for change in changes:
            fields = {
                "kind": "champion",
                "learner": self._names[change.champion],
                "previous": self._names[change.previous],
                "metric": self.champion.metric,
                "value": change.value,
                "previous_value": change.previous_value,
            }
            events.append(_Event(change.row, fields))
        return sorted(events, key=lambda event: event.lesson)

    def _stamped(self, steps: Steps, event: _Event) -> JsonObject:
        return self._record(event.fields, steps.counts_at(event.lesson))

    def _record(self, fields: JsonObject, counts: Counts) -> JsonObject:
        where = {} if self.partition is None else {"partition": self.partition}
        return {"kind": fields["kind"], **where, **counts._asdict(), **fields}


def _drift_fields(learner: str, drift: Drift) -> JsonObject:
    errors = "rose" if drift.errors_rose else "fell"
    return {"kind": "drift", "learner": learner, "reset": drift.resets, "errors": errors}


def _mixed(answers: Sequence[Answers], champions: Ints) -> Answers:
    """At each step, the answer of that step's champion."""
    mixed = Answers(answers[0].predicted.copy(), answers[0].probabilities.copy())
    for number, own in enumerate(answers[1:], 1):
        steps = np.flatnonzero(champions == number)
        mixed.predicted[steps] = own.predicted[steps]
        mixed.probabilities[steps] = own.probabilities[steps]
    return mixed
