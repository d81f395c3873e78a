"""The scorecards of every learner, of the baselines, and of what was published."""

from collections.abc import Iterator, Mapping, Sequence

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
    def __init__(self, task: Task, keys: Sequence[str], metrics: Metrics) -> None:
        self._task = task
        self._every = metrics.every
        self.cards = {key: task.scorecard(metrics.window) for key in keys}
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
        errors = {key: self._task.errors(labels, each.predicted) for key, each in answers.items()}
        self.history.extend(errors, len(labels))
        start = 0
        for stop in (*due, None) if pause else (None,):
            for key, card in self.cards.items():
                card.update([column[start:stop] for column in prepared[id(answers[key])]])
            if stop is not None:
                start = stop
                yield stop - 1

    def report(self, class_names: Sequence[str], is_brief: bool) -> Figures:
        report: Figures = {"learners": {}, "baselines": {}}
        for key, card in self.cards.items():
            group, _, name = key.partition("/")
            (report[group] if name else report)[name or group] = card.report(class_names, is_brief)
        return report

    def get_state(self) -> State:
        cards = {key: card.get_state() for key, card in self.cards.items()}
        return {"cards": cards, "history": self.history.get_state()}

    def set_state(self, state: State) -> None:
        self.history.set_state(state["history"])
        for key in self.cards.keys() & state["cards"].keys():
            self.cards[key].set_state(state["cards"][key])
