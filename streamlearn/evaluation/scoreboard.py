"""The scorecards of every learner, of the baselines, and of what was published."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import Flags, Floats
from streamlearn.config.settings import Metrics
from streamlearn.evaluation.answers import BEFORE_LABELS, NOT_ASKED, Answers
from streamlearn.evaluation.history import History
from streamlearn.evaluation.scorecards import (
    Figures,
)
from streamlearn.evaluation.tasks import Task

PUBLISHED = "published"


def learner_key(name: str) -> str:
    return f"learners/{name}"


def baseline_key(name: str) -> str:
    return f"baselines/{name}"


def answer_keys(task: Task, learners: Sequence[str]) -> list[str]:
    """Everyone who is scored."""
    return [*map(learner_key, learners), PUBLISHED, *map(baseline_key, task.baselines)]


def gives_probabilities(key: str) -> bool:
    return not key.startswith(baseline_key(""))


class Scoreboard:
    def __init__(
        self, task: Task, keys: Sequence[str], metrics: Metrics, labels_are_late: bool
    ) -> None:
        self._task = task
        self._every = metrics.every
        self.cards = {key: task.scorecard(metrics.window) for key in keys}
        self._labels_are_late = labels_are_late
        self._has_detail = metrics.detail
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
        is_early = self.is_before_labels(answers)
        # What is published is often one learner's answers, which need preparing only once.
        prepared: dict[int, list[Floats]] = {}
        errors, counted = {}, {}
        for key, card in self.cards.items():
            judged = self._judged(answers[key], is_early)
            card.make_room(class_count)
            if id(answers[key]) not in prepared:
                prepared[id(answers[key])] = card.prepare(labels, judged)
            errors[key] = self._task.errors(labels, judged.predicted)
            counted[key] = self._task.counts(judged.predicted)
        due = range(self._every - self.scored % self._every, len(labels) + 1, self._every)
        self.history.extend(errors, counted, len(labels))
        start = 0
        for stop in (*due, None) if pause else (None,):
            for key, card in self.cards.items():
                card.update([column[start:stop] for column in prepared[id(answers[key])]])
            if stop is not None:
                start = stop
                yield stop - 1

    def is_before_labels(self, answers: Mapping[str, Answers]) -> Flags:
        """The last label is a guess that is missing only until there has been one."""
        return np.isnan(answers[baseline_key(self._task.baselines[1])].predicted)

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

    def report(self, class_names: Sequence[str], is_brief: bool) -> Figures:
        report: Figures = {"learners": {}, "baselines": {}}
        for key, card in self.cards.items():
            group, _, name = key.partition("/")
            figures = card.report(class_names, is_brief)
            if self._has_detail or not is_brief:
                figures |= card.tables()
            (report[group] if name else report)[name or group] = figures
        return report

    def get_state(self) -> State:
        cards = {key: card.get_state() for key, card in self.cards.items()}
        return {"cards": cards, "history": self.history.get_state()}

    def set_state(self, state: State) -> None:
        self.history.set_state(state["history"])
        self.history.keep_only(list(self.cards))
        for key in self.cards.keys() & state["cards"].keys():
            self.cards[key].set_state(state["cards"][key])
