"""Runs the score stage: publishes the champion's answers, and scores everyone's."""

import bisect
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from streamlearn.aliases import JsonObject
from streamlearn.columnar.arrays import Flags, Floats, Ints
from streamlearn.columnar.steps import Counts, Steps
from streamlearn.config.deployment import Deployment
from streamlearn.config.settings import Settings
from streamlearn.kernels.decorators import inlined, kernel
from streamlearn.pipeline.answers import (
    PUBLISHED,
    AnswerLayout,
    answer_keys,
    answer_layout,
    learner_key,
)
from streamlearn.pipeline.learn import DetectedDrift, Responses
from streamlearn.pipeline.read import Classes, Columns, Rows
from streamlearn.pipeline.recent_values import Alerts, RecentValuesState
from streamlearn.pipeline.schedule import JoinCounts, named_counts
from streamlearn.pipeline.score.action_tallies import ActionTalliesState
from streamlearn.pipeline.score.alert_log import AlertLog, AlertLogState
from streamlearn.pipeline.score.baselines import Baselines, BaselinesState
from streamlearn.pipeline.score.champion import ChampionChoice, ChampionState, Change, Members
from streamlearn.pipeline.score.curves import Curve
from streamlearn.pipeline.score.health import Health, HealthState
from streamlearn.pipeline.score.intervals import Intervals, IntervalsState
from streamlearn.pipeline.score.leak_watch import LeakWatch, LeakWatchState
from streamlearn.pipeline.score.scoreboard import Scoreboard, ScoreboardState
from streamlearn.pipeline.score.timeline import Timeline
from streamlearn.values.event_times import EventTimes


class Scores(msgspec.Struct):
    answers: Floats
    """A table of answers, with a column for each step."""
    layout: AnswerLayout
    champions: Ints
    """For each step, the number of the candidate whose answer is published."""
    speakers: dict[int, Members]
    """Those numbers, each with the learners that it stands for."""
    is_unanswered: Flags | None
    """For each step, whether every learner that could be published has failed on it."""
    bounds: Floats | None = None
    """For each step, the lower and upper bound around a regression's prediction."""
    judged: Floats | None = None
    """A table of the answers that were given for the event of each scored step."""
    records: Sequence[JsonObject] = ()
    """For the metrics sink."""


class ScoresLearned(msgspec.Struct):
    """The part of the stage's state that a rollback takes back."""

    champion: ChampionState
    baselines: BaselinesState
    intervals: IntervalsState | None
    pair_scores: RecentValuesState | None


class ScoreState(msgspec.Struct):
    learned: ScoresLearned
    scoreboard: ScoreboardState
    health: HealthState
    leaks: LeakWatchState
    notices: list[JsonObject]
    timeline: Timeline
    alerts: AlertLogState | None
    actions: ActionTalliesState | None = None


class ScoreSnapshot(msgspec.Struct, frozen=True):
    champion: str
    champion_learners: list[str]
    """Two, if the champion is a pair."""
    events: list[JsonObject]
    """Drifts, changes of champion and rollbacks."""
    events_left_out: int
    unwatched_columns: int


class _Event(NamedTuple):
    example: int
    """Its place among the scored steps."""
    fields: JsonObject


class ScoreStage:
    """Owns the scorecards, the baselines, the choice of champion, and the model's health."""

    def __init__(self, deployment: Deployment, makes_reports: bool, partition: int | None) -> None:
        settings = self._settings = deployment.settings
        self._names = [learner.name for learner in deployment.learners]
        self._key_of = {name: learner_key(name) for name in self._names}
        self._makes_reports = makes_reports
        self.partition = partition
        self._keys = answer_keys(deployment)
        self.champion = ChampionChoice(settings, self._names)
        if self.champion.allows_pairs:
            # Now, so that the stream does not wait for the compiler when a pair first wins.
            _averaged(np.zeros((3, 0)), np.zeros((3, 0)))
        self.elects_champions = settings.learn
        self._alerts = Alerts(settings)
        """For a pair. Each learner has its own."""
        self.baselines = Baselines(settings.task)
        self.scoreboard = Scoreboard(settings, self._keys)
        interval = deployment.extras.interval
        self._intervals = None if interval is None else Intervals(interval)
        self._timeline = Timeline()
        self._alert_log = AlertLog(settings) if settings.has_score else None
        self._label_wait = _known_wait(settings)
        self._lacks_times = not settings.reads_times and bool(settings.time or settings.has_score)
        """Whether charts want the times that no earlier stage has read."""
        self.health = Health(settings)
        self.leaks = LeakWatch(not settings.task.has_classes)
        self._notices: list[JsonObject] = []
        """Metrics records that go out with the next steps."""

    @property
    def champion_learners(self) -> list[str]:
        return [self._names[number] for number in self.champion.current]

    @property
    def candidate_names(self) -> list[str]:
        return list(map(self.champion.name_of, self.champion.candidates))

    def run(self, rows: Rows, steps: Steps, responses: Responses) -> Scores:
        labels = steps.labels[steps.scored_steps]
        if self._settings.task.is_supervised:
            self.leaks.observe(steps.table, steps.scored_steps, labels, rows.columns)
        scores = self._with_the_champion(rows, steps, responses)
        answers, layout = scores.answers, scores.layout
        self.baselines.guess(steps.labels, steps.is_scored, layout.class_count, answers)
        changes = []
        if self.elects_champions:
            changes = self.champion.follow(labels, steps.as_predicted(answers), layout)
        for change in changes:
            later_steps = slice(steps.scored_steps[change.row] + 1, None)
            scores.champions[later_steps] = self.champion.candidates.index(change.champion)
        elected = scores.champions
        self._publish(scores, responses, steps.is_predicted, has_changed=bool(changes))
        judged = scores.judged = steps.as_predicted(answers)
        self._add_records(rows, steps, responses, scores, changes, elected)
        if self._intervals:
            published = layout.starts[PUBLISHED]
            scores.bounds = self._intervals.run(steps, answers[published], judged[published])
        return scores

    def _add_records(
        self,
        rows: Rows,
        steps: Steps,
        responses: Responses,
        scores: Scores,
        changes: Sequence[Change],
        elected: Ints,
    ) -> None:
        """Scores the steps, and makes what is due for the metrics sink."""
        records = self._notices
        self._notices = []
        events = [
            _Event(drift.row, _drift_fields(name, drift))
            for name, response in responses.items()
            for drift in response.drifts
        ]
        stamped = []
        if events or changes:
            events += [_Event(change.row, self._change_fields(change)) for change in changes]
            events.sort(key=lambda event: event.example)
            stamped = [self._stamped(rows, steps, event) for event in events]
            self._timeline.note(stamped)
        if stamped := stamped + self._reports(rows, steps, responses, scores, elected):
            records += sorted(stamped, key=lambda record: record["scored"])
        scores.records = records

    def peek(self, rows: Rows, steps: Steps, responses: Responses) -> Scores:
        scores = self._with_the_champion(rows, steps, responses)
        self._publish(scores, responses, is_event=steps.is_predicted & False, has_changed=False)
        if self._intervals:
            predicted = scores.answers[scores.layout.starts[PUBLISHED]]
            scores.bounds = self._intervals.peek(steps, predicted)
        return scores

    def _with_the_champion(self, rows: Rows, steps: Steps, responses: Responses) -> Scores:
        """With these learners' answers filled in, and the present champion at every step."""
        layout = answer_layout(self._keys, len(rows.classes.values))
        answers = np.empty((layout.height, steps.row.size))
        for name, response in responses.items():
            start = layout.starts[self._key_of[name]]
            answers[start] = response.answers.predicted
            answers[start + 1 : start + 1 + layout.class_count] = response.answers.probabilities.T
        current = self.champion.current
        number = self.champion.candidates.index(current)
        champions = np.empty(steps.row.size, np.int64)
        champions.fill(number)
        return Scores(answers, layout, champions, {number: current}, None)

    def _publish(
        self, scores: Scores, responses: Responses, is_event: Flags, has_changed: bool
    ) -> None:
        """Fills in what is published: at each step, the answer of that step's champion."""
        if [response for response in responses.values() if response.failures]:
            scores.champions, scores.is_unanswered = self._with_stand_ins(
                responses, scores.champions
            )
            has_changed = True
        if has_changed:
            numbers = np.unique(scores.champions).tolist()
            scores.speakers = {number: self.champion.candidates[number] for number in numbers}
        layout, answers = scores.layout, scores.answers
        published = layout.rows_of(answers, PUBLISHED)
        for number, members in scores.speakers.items():
            given = layout.rows_of(answers, self._keys[members[0]])
            if members[1:]:
                given = _averaged(given, layout.rows_of(answers, self._keys[members[1]]))
            if has_changed:
                np.copyto(published, given, where=scores.champions == number)
            else:
                published[...] = given
        if self.champion.allows_pairs and self._alerts.are_on:
            alerts = self._alerts.decide(published[0], published[1:].T, is_event)
            published[0] = np.where(scores.champions >= len(self._names), alerts, published[0])

    def _with_stand_ins(self, responses: Responses, champions: Ints) -> tuple[Ints, Flags]:
        """Where the champion fails, the first learner that does not speaks, unless it is pinned."""
        failed = np.ones((len(self._names), len(champions)), np.bool_)
        for name, response in responses.items():
            failed[self._names.index(name)] = response.failed_to_answer()
        by_candidate = np.array(
            [failed[list(each)].any(axis=0) for each in self.champion.candidates]
        )
        has_failed = by_candidate[champions, np.arange(len(champions))]
        is_replaced = has_failed & ~failed.all(axis=0) & (self._settings.champion.pin is None)
        return np.where(is_replaced, failed.argmin(axis=0), champions), has_failed & ~is_replaced

    def _reports(
        self,
        rows: Rows,
        steps: Steps,
        responses: Responses,
        scores: Scores,
        elected: Ints,
    ) -> list[JsonObject]:
        """Takes in the steps, and pauses at each one where a report is due."""
        published = scores.layout.read(scores.answers, PUBLISHED)
        unseen = steps.predicted_steps
        times = steps.times
        if self._lacks_times and steps.row.size:
            # The end of the input, as a row, is the last.
            by_row = EventTimes(self._settings, rows.columns.dates.style)(rows.chunk)
            times = np.append(by_row, np.nan)[steps.row]
        if self._alert_log and unseen.size:
            self._alert_log.observe(rows, steps, published, times)
        reports = []
        for example in self._add_to_the_scoreboard(steps, scores, times):
            step = steps.scored_steps[example]
            failures = {
                name: response.failures_before
                + bisect.bisect_right(response.failures, step, key=lambda failure: failure.step)
                for name, response in responses.items()
            }
            join = None
            if self._settings.label.join and steps.join_counts is not None:
                join = named_counts(steps.join_counts[example])
            champion = self.champion.name_of(self.champion.candidates[elected[step]])
            report = self.figures(rows.classes, champion, join, failures, is_brief=True)
            if self._settings.metrics.detail:
                seen, unseen = np.split(unseen, [np.searchsorted(unseen, step, "right")])
                self.health.observe(steps.table, seen, rows.columns, published)
                report["health"] = self.health.report(rows.columns)
            reports.append(
                self._stamped(rows, steps, _Event(example, {"kind": "report", **report}))
            )
        self.health.observe(steps.table, unseen, rows.columns, published)
        return reports

    def _add_to_the_scoreboard(self, steps: Steps, scores: Scores, times: Floats) -> Iterable[int]:
        """Pauses at each example where a report is due."""
        if not (scored := steps.scored_steps).size:
            return ()
        assert scores.judged is not None
        return self.scoreboard.update(
            steps.labels[scored],
            scores.judged,
            scores.layout,
            times[scored] - self._label_wait,
            self._makes_reports,
            steps.repeats,
        )

    def snapshot(self, columns: Columns) -> ScoreSnapshot:
        return ScoreSnapshot(
            self.champion.name_of(self.champion.current),
            self.champion_learners,
            list(self._timeline.events),
            self._timeline.left_out,
            self.health.unwatched_columns(columns),
        )

    def learned_state(self) -> ScoresLearned:
        recent = self._alerts.recent
        return ScoresLearned(
            self.champion.get_state(),
            self.baselines.get_state(),
            self._intervals.get_state() if self._intervals else None,
            recent.get_state() if recent else None,
        )

    def take_back(self, state: ScoresLearned) -> None:
        self.champion = type(self.champion)(self._settings, self._names)
        self.champion.set_state(state.champion)
        self.baselines.set_state(state.baselines)
        if self._intervals and state.intervals:
            self._intervals.set_state(state.intervals)
        if self._alerts.recent and state.pair_scores:
            self._alerts.recent.set_state(state.pair_scores)

    def get_state(self) -> ScoreState:
        return ScoreState(
            self.learned_state(),
            self.scoreboard.get_state(),
            self.health.get_state(),
            self.leaks.get_state(),
            list(self._notices),
            self._timeline,
            self._alert_log.get_state() if self._alert_log else None,
        )

    def set_state(self, state: ScoreState, predicted: int) -> None:
        self.take_back(state.learned)
        self.scoreboard.set_state(state.scoreboard)
        self.health.set_state(state.health, predicted)
        self.leaks.set_state(state.leaks)
        self._notices = list(state.notices)
        self._timeline = state.timeline
        if self._alert_log and state.alerts:
            self._alert_log.set_state(state.alerts)

    def announce(self, fields: JsonObject, counts: Counts) -> None:
        record = self._record(fields, counts)
        self._notices.append(record)
        self._timeline.note([record])

    def figures(
        self,
        classes: Classes,
        champion: str,
        join: JoinCounts | None,
        failures: Mapping[str, int],
        is_brief: bool = False,
        threshold: float | None = None,
    ) -> JsonObject:
        figures: JsonObject = {
            "champion": champion,
            **self.scoreboard.report(classes.names, is_brief, threshold),
        }
        for name, count in failures.items():
            if count:
                figures["learners"][name]["failures"] = count
        return figures if join is None else {"join": join, **figures}

    def threshold(self, by_learner: Mapping[str, float]) -> float | None:
        """The score from which an event is now published as positive."""
        if not self._settings.has_score:
            return None
        first, *others = self.champion_learners
        return self._alerts.threshold if others else by_learner[first]

    def assessment(self, classes: Classes, threshold: float | None) -> JsonObject:
        """What the summary has besides `figures`, for a person to judge the model by."""
        rare = self.scoreboard.rare_class()
        figures: JsonObject = {
            "recent": msgspec.to_builtins(self.scoreboard.comparisons()),
            "rare_class": None if rare is None else classes.names[rare],
        }
        if log := self._alert_log:
            figures["alerts"] = {
                "count": log.count,
                "events": log.events,
                "threshold": threshold,
                "events_a_day": log.events_a_day(),
                "latest": msgspec.to_builtins(log.latest[::-1]),
            }
        return figures

    def curves(self) -> list[Curve]:
        curves = self.scoreboard.curves()
        if self._alert_log and self._alert_log.events:
            # This one does not wait for the labels.
            curves = [curve for curve in curves if curve.metric != "alert_rate"]
            curves.append(self._alert_log.curve())
        return curves

    def _change_fields(self, change: Change) -> JsonObject:
        return {
            "kind": "champion",
            "learner": self.champion.name_of(change.champion),
            "previous": self.champion.name_of(change.previous),
            "metric": change.metric,
            "value": change.value,
            "previous_value": change.previous_value,
        }

    def _stamped(self, rows: Rows, steps: Steps, event: _Event) -> JsonObject:
        return self._record(event.fields, rows.counts_at(steps, event.example))

    def _record(self, fields: JsonObject, counts: Counts) -> JsonObject:
        where = {} if self.partition is None else {"partition": self.partition}
        return {"kind": fields["kind"], **where, **counts.as_dict(), **fields}


def _known_wait(settings: Settings) -> float:
    """The seconds from an event to its label, if that is the same for all."""
    label = settings.label
    wait = (
        (label.join.wait if label.join.settles_at_expiry else None) if label.join else label.delay
    )
    return float(wait.amount) if wait and wait.in_time else 0.0


def _drift_fields(learner: str, drift: DetectedDrift) -> JsonObject:
    errors = "rose" if drift.errors_rose else "fell"
    return {"kind": "drift", "learner": learner, "reset": drift.resets, "errors": errors}


@inlined
def _log_odds(score: float) -> float:
    score = min(max(score, 1e-15), 1 - 1e-15)
    return math.log(score / (1 - score))


@kernel
def _averaged(one: Floats, other: Floats) -> Floats:
    """By the mean of two learners' log odds. If one has no score, the other's stands."""
    answers = np.full(one.shape, np.nan)
    for step in range(one.shape[1]):
        first = other[2, step] if np.isnan(one[2, step]) else one[2, step]
        second = first if np.isnan(other[2, step]) else other[2, step]
        if not np.isnan(first):
            score = 1 / (1 + math.exp(-(_log_odds(first) + _log_odds(second)) / 2))
            answers[0, step], answers[1, step], answers[2, step] = score > 0.5, 1 - score, score
    return answers
