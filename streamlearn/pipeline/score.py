"""The score stage: who speaks for each step, and how well everyone has done."""

import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamlearn.aliases import JsonObject, State
from streamlearn.columnar.arrays import Flags, Floats, Ints
from streamlearn.config.deployment import Deployment
from streamlearn.evaluation.answers import Answers, averaged
from streamlearn.evaluation.baselines import Baselines
from streamlearn.evaluation.champion import Champion, Change, Members
from streamlearn.evaluation.drift import Drift
from streamlearn.evaluation.health import Health
from streamlearn.evaluation.leak_watch import LeakWatch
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
from streamlearn.labels.waiting_scheduler import named_counts
from streamlearn.learners.alerts import Alerts
from streamlearn.pipeline.counts import Counts
from streamlearn.pipeline.learn import Responses
from streamlearn.pipeline.steps import Steps

_ERRORS_REMEMBERED = 2000


@dataclass(frozen=True)
class Scores:
    champions: Ints
    """For each step, which of `candidates` is published."""
    candidates: Sequence[Members]
    answers: Mapping[str, Answers]
    """For each step, by scoreboard key."""
    records: Sequence[JsonObject] = ()
    """For the metrics sink."""
    judged: Answers | None = None
    """For each step that learns, what was published for its event."""
    margins: Floats | None = None
    """For each step, what to add to a regression's prediction for its lower and upper bound."""
    is_unanswered: Flags | None = None
    """For each step, whether every learner that could be published has failed on it."""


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
        self._alerts = Alerts(settings)
        """For a pair. Each learner has its own."""
        self.baselines = Baselines()
        is_late = bool(settings.label.delay or settings.label.join) and settings.task != "anomaly"
        self.scoreboard = Scoreboard(self._task, self.keys, settings.metrics, is_late)
        self._interval = deployment.extras.interval
        self.health = Health(settings)
        self.leaks = LeakWatch(settings.task == "regression")
        self.recent_errors = RecentValues(_ERRORS_REMEMBERED)
        self.notices: list[JsonObject] = []
        """Metrics records that go out with the next steps."""

    @property
    def champion_name(self) -> str:
        return self.champion.name_of(self.champion.current)

    @property
    def champion_learners(self) -> list[str]:
        return [self._names[number] for number in self.champion.current]

    def run(self, steps: Steps, responses: Responses) -> Scores:
        labels = steps.labels.take(steps.learning)
        if self._settings.task != "anomaly":
            self.leaks.observe(steps.table, steps.learning, labels, steps.rows.columns)
        answers = {learner_key(name): response.answers for name, response in responses.items()}
        judged = {key: steps.as_predicted(key, own) for key, own in answers.items()}

        guesses = self.baselines.run(steps.labels, steps.learn, len(steps.rows.classes))
        guessed = dict(zip(map(baseline_key, self._task.baselines), guesses, strict=True))
        judged_guesses = {key: steps.as_predicted(key, guess) for key, guess in guessed.items()}
        candidates = self.champion.candidates
        champions = np.full(len(steps), candidates.index(self.champion.current))
        changes = self._follow(labels, judged, self.scoreboard.is_before_labels(judged_guesses))
        for change in changes:
            champions[steps.learning[change.row] + 1 :] = candidates.index(change.champion)
        elected = champions
        champions, is_unanswered = self._with_stand_ins(responses, champions)
        answers[PUBLISHED] = self._published(responses, champions, steps.predict)
        same = [key for key in judged if answers[key] is answers[PUBLISHED] and not steps.recalled]
        judged[PUBLISHED] = (
            judged[same[0]] if same else steps.as_predicted(PUBLISHED, answers[PUBLISHED])
        )
        answers |= guessed
        judged |= judged_guesses

        records = [self._stamped(steps, event) for event in self._events(responses, changes)]
        self.scoreboard.history.note(records)
        records += self._reports(steps, responses, elected, answers[PUBLISHED], judged)
        records = self.notices + sorted(records, key=lambda record: record["scored"])
        self.notices = []
        margins = self._margins(steps, labels - judged[PUBLISHED].predicted)
        return Scores(
            champions, candidates, answers, records, judged[PUBLISHED], margins, is_unanswered
        )

    def _with_stand_ins(self, responses: Responses, champions: Ints) -> tuple[Ints, Flags | None]:
        """Where the champion fails, the first learner that does not speaks, unless it is pinned."""
        if not any(response.failures for response in responses.values()):
            return champions, None
        failed = np.ones((len(self._names), len(champions)), np.bool_)
        for name, response in responses.items():
            failed[self._names.index(name)] = response.failed_to_answer()
        by_candidate = np.array(
            [failed[list(each)].any(axis=0) for each in self.champion.candidates]
        )
        has_failed = by_candidate[champions, np.arange(len(champions))]
        is_replaced = has_failed & ~failed.all(axis=0) & (self._settings.champion.pin is None)
        return np.where(is_replaced, failed.argmin(axis=0), champions), has_failed & ~is_replaced

    def _published(self, responses: Responses, champions: Ints, is_event: Flags) -> Answers:
        """At each step, the answer of that step's champion."""
        candidates = self.champion.candidates
        speakers = np.flatnonzero(np.bincount(champions)).tolist()
        speakers = speakers or [candidates.index(self.champion.current)]
        each = []
        for speaker in speakers:
            members = [responses[self._names[number]].answers for number in candidates[speaker]]
            each.append(averaged(*members) if len(members) > 1 else members[0])
        published = each[0]
        for speaker, answers in zip(speakers[1:], each[1:], strict=True):
            speaks = champions == speaker
            published = Answers(
                np.where(speaks, answers.predicted, published.predicted),
                np.where(speaks[:, None], answers.probabilities, published.probabilities),
            )
        if not self.champion.allows_pairs:
            return published
        alerts = self._alerts.decide(published.predicted, published.probabilities, is_event)
        if not (is_pair := champions >= len(self._names)).any():
            return published
        return Answers(np.where(is_pair, alerts, published.predicted), published.probabilities)

    def _follow(
        self, labels: Floats, judged: Mapping[str, Answers], is_early: Flags
    ) -> list[Change]:
        """No learner can be judged on what it said before any label was known."""
        if not self._settings.learn:
            return []
        if not is_early.any():
            return self.champion.follow(labels, list(judged.values()))
        rows = np.flatnonzero(~is_early)
        changes = self.champion.follow(labels[rows], [each.take(rows) for each in judged.values()])
        return [change._replace(row=int(rows[change.row])) for change in changes]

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
            join = None
            if self._settings.label.join and steps.waiting_counts is not None:
                join = named_counts(steps.waiting_counts[lesson])
            champion = self.champion.name_of(self.champion.candidates[champions[step]])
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
        candidates = self.champion.candidates
        champions = np.full(len(steps), candidates.index(self.champion.current))
        champions, is_unanswered = self._with_stand_ins(responses, champions)
        answers[PUBLISHED] = self._published(responses, champions, np.zeros(len(steps), np.bool_))
        margins = None
        if self._interval is not None:
            margins = np.full((len(steps), 2), self.recent_errors.middle(self._interval))
        return Scores(champions, candidates, answers, margins=margins, is_unanswered=is_unanswered)

    def learned_state(self) -> State:
        return {
            "champion": self.champion.get_state(),
            "baselines": self.baselines.get_state(),
            "errors": self.recent_errors.get_state(),
            "scores": self._alerts.recent and self._alerts.recent.get_state(),
        }

    def set_learned_state(self, state: State) -> None:
        self.champion = Champion(self._settings, self._task, self._names)
        self.champion.set_state(state["champion"])
        self.baselines.set_state(state["baselines"])
        if self._alerts.recent and state.get("scores"):
            self._alerts.recent.set_state(state["scores"])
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
                "learner": self.champion.name_of(change.champion),
                "previous": self.champion.name_of(change.previous),
                "metric": change.metric,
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
