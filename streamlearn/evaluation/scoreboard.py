"""The scorecards of every learner, of the baselines, and of what was published."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import Floats
from streamlearn.config.settings import Metrics
from streamlearn.evaluation.answers import Answers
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
        # These leave out the events that were predicted before any label was known.
        self._warm_cards = {key: task.scorecard(1) for key in keys if labels_are_late}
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
        # What is published is often one learner's answers, which need preparing only once.
        prepared: dict[int, list[Floats]] = {}
        for key, card in self.cards.items():
            card.make_room(class_count)
            if id(answers[key]) not in prepared:
                prepared[id(answers[key])] = card.prepare(labels, answers[key])
        for card in self._warm_cards.values():
            card.make_room(class_count)
        # The last label is a guess that is missing only until there has been one.
        is_warm = ~np.isnan(answers[baseline_key(self._task.baselines[1])].predicted)
        due = range(self._every - self.scored % self._every, len(labels) + 1, self._every)
        errors = {key: self._task.errors(labels, each.predicted) for key, each in answers.items()}
        counted = {key: self._task.counts(each.predicted) for key, each in answers.items()}
        if self._warm_cards and not is_warm.all():
            errors = {key: own * is_warm for key, own in errors.items()}
            counted = {key: own & is_warm for key, own in counted.items()}
        self.history.extend(errors, counted, len(labels))
        start = 0
        for stop in (*due, None) if pause else (None,):
            for key, card in self.cards.items():
                columns = [column[start:stop] for column in prepared[id(answers[key])]]
                card.update(columns)
                if key in self._warm_cards:
                    warm = is_warm[start:stop]
                    self._warm_cards[key].update(
                        columns if warm.all() else [own[warm] for own in columns]
                    )
            if stop is not None:
                start = stop
                yield stop - 1

    def report(self, class_names: Sequence[str], is_brief: bool) -> Figures:
        report: Figures = {"learners": {}, "baselines": {}}
        for key, card in self.cards.items():
            group, _, name = key.partition("/")
            figures = card.report(class_names, is_brief)
            if self._has_detail or not is_brief:
                figures |= card.tables()
                if key in self._warm_cards:
                    warm = self._warm_cards[key].report(class_names, is_brief=True)
                    figures["after_warm_up"] = {
                        k: v for k, v in warm.items() if not isinstance(v, dict)
                    }
            (report[group] if name else report)[name or group] = figures
        return report

    def after_warm_up(self, class_names: Sequence[str]) -> Figures:
        """All the figures of what was published, which `report` gives only the headlines of."""
        return self._warm_cards[PUBLISHED].report(class_names, is_brief=False)

    def get_state(self) -> State:
        cards = {key: card.get_state() for key, card in self.cards.items()}
        warm = {key: card.get_state() for key, card in self._warm_cards.items()}
        return {"cards": cards, "warm_cards": warm, "history": self.history.get_state()}

    def set_state(self, state: State) -> None:
        self.history.set_state(state["history"])
        self.history.keep_only(list(self.cards))
        for key in self.cards.keys() & state["cards"].keys():
            self.cards[key].set_state(state["cards"][key])
        # Format 1 did not tell the warm-up apart, so all that it scored counts as after it.
        warm = state["warm_cards" if "warm_cards" in state else "cards"]
        for key in self._warm_cards.keys() & warm.keys():
            self._warm_cards[key].set_state(warm[key])
