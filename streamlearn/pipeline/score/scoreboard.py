"""The scorecards of every learner, of the baselines, and of what was published."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import cast

import msgspec
import numpy as np

from streamlearn.columnar.arrays import Flags, Floats, Ints
from streamlearn.config.settings import Settings
from streamlearn.pipeline.answers import BEFORE_LABELS, NOT_ASKED, PUBLISHED, AnswerLayout, Answers
from streamlearn.pipeline.score import comparisons, curves
from streamlearn.pipeline.score.backlog import Backlog
from streamlearn.pipeline.score.history import History, HistoryState
from streamlearn.pipeline.score.periods import Periods, Tallies
from streamlearn.pipeline.score.ranking import calibration, thresholds
from streamlearn.pipeline.score.scorecards import (
    AnswerCard,
    ClassificationCard,
    Figures,
    Scorecard,
    ScorecardState,
    scorecard_for,
)

_LONGEST_BACKLOG = 1024
_RARE = 0.1


class ScoreboardState(msgspec.Struct):
    cards: dict[str, ScorecardState]
    history: HistoryState
    periods: Periods


class Scoreboard:
    def __init__(self, settings: Settings, keys: Sequence[str]) -> None:
        self._task = task = settings.task
        self._metrics = settings.metrics
        self._has_positive = settings.has_score
        self._cards = {key: scorecard_for(settings) for key in keys}
        self._labels_are_late = (
            bool(settings.label.delay or settings.label.join) and task.is_supervised
        )
        self._backlog = Backlog()
        self._backlog_times: list[Floats] = []
        self._catching_up = threading.Lock()
        """Any thread that asks for a figure adds the backlog up first."""
        self._charted = ("accuracy",) if task.has_classes else (task.headline_metric, "mae")
        lines = curves.ANSWERED, *self._charted
        self._history = History([curves.line_name(line, key) for key in keys for line in lines])
        self._periods = Periods()

    def cards(self) -> dict[str, Scorecard]:
        with self._catching_up:
            if self._backlog.size:
                times, self._backlog_times = np.concatenate(self._backlog_times), []
                list(self._add_up(*self._backlog.take(), times, pauses=()))
        return self._cards

    def add_up_if_long(self) -> None:
        if self._backlog.size >= _LONGEST_BACKLOG:
            self.cards()

    def _answer_cards(self) -> dict[str, AnswerCard]:
        """A bandit's are of another kind, and it replaces the methods that use these."""
        return cast(dict[str, AnswerCard], self._cards)

    def update(
        self,
        labels: Floats,
        answers: Floats,
        layout: AnswerLayout,
        times: Floats,
        pauses: bool,
        repeats: Ints | None,
    ) -> Iterable[int]:
        """Scores rows. With `pauses`, yields each row at which a report is due, once it is in.

        A row counts in the scorecards as often as `repeats` says.
        """
        every = self._metrics.every
        until_report = every - (self._history.rows + self._backlog.size) % every
        is_due = pauses and labels.size >= until_report
        cannot_wait = is_due or repeats is not None
        if (
            cannot_wait
            or layout is not self._backlog.layout
            or self._backlog.size >= _LONGEST_BACKLOG
        ):
            self.cards()
        if cannot_wait:
            stops = range(until_report, labels.size + 1, every) if is_due else ()
            return self._add_up(labels, answers, layout, times, stops, repeats)
        self._backlog.add(labels, answers, layout)
        self._backlog_times += [times]
        return ()

    def _add_up(
        self,
        labels: Floats,
        answers: Floats,
        layout: AnswerLayout,
        times: Floats,
        pauses: Sequence[int],
        repeats: Ints | None = None,
    ) -> Iterator[int]:
        # The last label is a guess that is missing only until there has been one.
        is_early = np.isnan(answers[-1])
        published = layout.rows_of(answers, PUBLISHED).view(np.int64)
        prepared: dict[str, list[Floats]] = {}
        lines = []
        for key, card in self._answer_cards().items():
            judged = self._judged(layout.read(answers, key), is_early)
            card.make_room(layout.class_count)
            prepared[key] = prepared.get(key) or card.prepare(labels, judged)
            # What is published is often one learner's answers, which need preparing only once.
            if PUBLISHED not in prepared and np.array_equal(
                layout.rows_of(answers, key).view(np.int64), published
            ):
                prepared[PUBLISHED] = prepared[key]
            lines += self._lines(labels, judged.predicted)
        before = self._history.rows
        self._history.extend(np.array(lines, np.float64), times)
        # They are counted even while only one class is known, or batching would move their ends.
        ends = self._periods.find_ends(labels, is_early, before) if layout.class_count else []
        start = 0
        for stop in sorted({*pauses, *ends, len(labels)}):
            for key, card in self._answer_cards().items():
                columns = [column[start:stop] for column in prepared[key]]
                if repeats is not None:
                    columns = [column.repeat(repeats[start:stop]) for column in columns]
                card.update(columns)
            start = stop
            if stop in ends and (tallies := self._tallies()):
                self._periods.close(before + stop, tallies)
            if stop in pauses:
                yield stop - 1

    def _lines(self, labels: Floats, predicted: Floats) -> list[Flags | Floats]:
        """One card's part of the history."""
        has_error = self._task.has_error(predicted)
        if self._task.has_classes:
            return [has_error, labels == predicted]
        losses = (self._task.losses(metric, labels, predicted) for metric in self._charted)
        return [has_error, *(np.where(has_error, line, 0) for line in losses)]

    def _tallies(self) -> Tallies:
        """Empty unless the labels so far are of two classes at most."""
        return {
            key: tally
            for key, card in self._cards.items()
            if isinstance(card, ClassificationCard)
            and not key.startswith("baselines/")
            and (tally := card.tally())
        }

    def _judged(self, answers: Answers, is_early: Flags) -> Answers:
        """With labels on time, only the first event is early. An answer to it counts."""
        if not is_early.any():
            return answers
        is_left_out = is_early & (answers.predicted != NOT_ASKED)
        if not self._labels_are_late:
            is_left_out &= np.isnan(answers.predicted)
        return Answers(
            np.where(is_left_out, BEFORE_LABELS, answers.predicted), answers.probabilities
        )

    def rare_class(self) -> int | None:
        """The one of two classes that has been at most a tenth of the labels after the start."""
        self.cards()
        if not (tally := self._periods.after_warm_up(self._tallies()).get(PUBLISHED)):
            return None
        counts = tally.confusion.sum(axis=1)
        rarer = int(counts[1] <= counts[0])
        exists = counts[rarer] or (self._has_positive and rarer == 1 and counts[0])
        return rarer if exists and counts[rarer] <= _RARE * counts.sum() else None

    def report(
        self, class_names: Sequence[str], is_brief: bool, threshold: float | None = None
    ) -> Figures:
        """`threshold` is the one in force for what is published."""
        report: Figures = {"learners": {}, "baselines": {}}
        cards = self.cards()
        tables = self._tables(threshold) if self._metrics.detail or not is_brief else {}
        for key, card in cards.items():
            group, _, name = key.partition("/")
            figures = card.report(class_names, is_brief) | tables.get(key, {})
            (report[group] if name else report)[name or group] = figures
        return report

    def _tables(self, threshold: float | None) -> dict[str, Figures]:
        positive = 1 if self._has_positive else self.rare_class()
        tables = {}
        for key, tally in self._periods.after_warm_up(self._tallies()).items():
            if positive is not None and tally.histogram.any():
                histogram = tally.ranked_for(positive)
                tables[key] = {
                    "thresholds": thresholds(histogram, threshold if key == PUBLISHED else None),
                    "calibration": calibration(histogram),
                }
        return tables

    def comparisons(self) -> list[comparisons.Comparison]:
        """The first is the one to go by."""
        if (rare := self.rare_class()) is not None:
            return [comparisons.by_ranking(self._periods.recent(self._tallies())[PUBLISHED], rare)]
        cards = self._answer_cards()
        published, last_label = cards[PUBLISHED].recent, list(cards.values())[-1].recent
        count = min(len(published), len(last_label))
        labels, predicted, *_ = published[len(published) - count :].T
        last = last_label[len(last_label) - count :, 1]
        if self._task.has_classes:
            return [comparisons.by_accuracy(labels, predicted, last)]
        return comparisons.by_errors(self._task, labels, predicted, last)

    def curves(self) -> list[curves.Curve]:
        """The one that says most comes first."""
        keys = list(self.cards())
        if not self._history.rows:
            return []
        window = self._metrics.window
        of_rows = [curves.of_history(self._history, name, keys, window) for name in self._charted]
        rare = self.rare_class()
        if not (tallies := self._tallies()) or (rare is None and not self._has_positive):
            return of_rows
        positive = 1 if rare is None else rare
        of_class = curves.of_periods(self._periods, self._history, list(tallies), positive)
        return of_rows + of_class if rare is None else of_class

    def get_state(self) -> ScoreboardState:
        cards = {key: card.get_state() for key, card in self.cards().items()}
        return ScoreboardState(cards, self._history.get_state(), self._periods)

    def set_state(self, state: ScoreboardState) -> None:
        self._history.set_state(state.history)
        self._periods = state.periods
        self._periods.open = state.periods.open.copy()
        self._periods.keep_only(list(self._cards))
        for key in self._cards.keys() & state.cards.keys():
            self._cards[key].set_state(state.cards[key])


def recent_figures(state: ScoreboardState, settings: Settings) -> Figures:
    """Of what was published, over the window that ends at a checkpoint."""
    card = scorecard_for(settings)
    card.set_state(state.cards[PUBLISHED])
    class_names = list(map(str, range(len(state.cards[PUBLISHED].confusion))))
    figures: Figures = card.report(class_names, is_brief=True)["window"]
    return figures
