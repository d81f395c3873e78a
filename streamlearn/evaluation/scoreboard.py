"""The scorecards of every learner, of the baselines, and of what was published."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from streamlearn.contracts.arrays import Floats, State
from streamlearn.evaluation.answers import NOT_ASKED, Answers
from streamlearn.evaluation.history import History
from streamlearn.evaluation.scorecards import (
    ClassificationCard,
    Figures,
    RegressionCard,
    Scorecard,
)
from streamlearn.settings import Settings

PUBLISHED = "published"


def learner_key(name: str) -> str:
    return f"learners/{name}"


def baseline_key(name: str) -> str:
    return f"baselines/{name}"


class Scoreboard:
    def __init__(self, settings: Settings, keys: Sequence[str]) -> None:
        self._every, self._is_regression = settings.metrics.every, settings.task == "regression"
        window, has_positive = settings.metrics.window, settings.label.positive is not None
        self.cards: dict[str, Scorecard] = {
            key: RegressionCard(window)
            if self._is_regression
            else ClassificationCard(window, has_positive)
            for key in keys
        }
        self.history = History()

    @property
    def scored(self) -> int:
        return self.history.scored

    def update(
        self, labels: Floats, answers: Mapping[str, Answers], class_count: int, pause: bool
    ) -> Iterator[int]:
        """Scores rows. With `pause`, yields each row at which a report is due, once it is in."""
        if not len(labels):
            return
        # What is published is often one learner's answers, which need preparing only once.
        prepared: dict[int, list[Floats]] = {}
        for key, card in self.cards.items():
            card.make_room(class_count)
            if id(answers[key]) not in prepared:
                prepared[id(answers[key])] = card.prepare(labels, answers[key])
        due = range(self._every - self.scored % self._every, len(labels) + 1, self._every)
        self.history.extend(
            {key: self._errors(labels, answers[key]) for key in answers}, len(labels)
        )
        start = 0
        for stop in (*due, None) if pause else (None,):
            for key, card in self.cards.items():
                card.update([column[start:stop] for column in prepared[id(answers[key])]])
            if stop is not None:
                start = stop
                yield stop - 1

    def _errors(self, labels: Floats, answers: Answers) -> Any:
        asked = answers.predicted != NOT_ASKED
        if self._is_regression:
            return np.nan_to_num(np.minimum(np.abs(labels - answers.predicted), 1e100) * asked)
        return (labels != answers.predicted) & asked

    def report(self, class_names: Sequence[str]) -> Figures:
        report: Figures = {"learners": {}, "baselines": {}}
        for key, card in self.cards.items():
            group, _, name = key.partition("/")
            (report[group] if name else report)[name or group] = card.report(class_names)
        return report

    def get_state(self) -> State:
        cards = {key: card.get_state() for key, card in self.cards.items()}
        return {"cards": cards, "history": self.history.get_state()}

    def set_state(self, state: State) -> None:
        self.history.set_state(state["history"])
        for key in self.cards.keys() & state["cards"].keys():
            self.cards[key].set_state(state["cards"][key])
