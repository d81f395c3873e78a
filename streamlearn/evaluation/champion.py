"""Chooses which learner's predictions are published."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import Floats
from streamlearn.config.settings import Settings
from streamlearn.evaluation.answers import Answers
from streamlearn.evaluation.merits import (
    LOG_LOSS,
    METRICS,
    RMSE,
    ROC_AUC,
    jackknifed,
    merit,
    standard_error,
)
from streamlearn.evaluation.ranking import bins_of
from streamlearn.evaluation.tasks import Task
from streamlearn.kernels.decorators import inlined, kernel

# A row with no answer costs this much, so that abstaining never wins on a loss.
_WORST_LOG_LOSS = 34.5
_WORST_ERROR = 1e100
_WINDOW = 1000
_RANKING_WINDOW = 50_000
_RANKING_EVIDENCE = 2.0


class Change(NamedTuple):
    row: int
    """Among the scored rows given to `follow`."""
    previous: int
    champion: int
    previous_value: float
    value: float


@inlined
def _count(ring: Floats, slot: int, tallies: Floats, sign: int) -> None:
    """`tallies[learner]` counts, for each class: its rows, its predictions, and its hits."""
    label = int(ring[0, slot])
    for learner in range(len(tallies)):
        tallies[learner, 0, label] += sign
        if ring[learner + 1, slot] >= 0:
            predicted = int(ring[learner + 1, slot])
            tallies[learner, 1, predicted] += sign
            tallies[learner, 2, label] += sign * (predicted == label)


@kernel
def _follow(
    rows: Floats,
    ring: Floats,
    tallies: Floats,
    seen: int,
    champion: int,
    metric: int,
    has_positive: bool,
    margin: float,
    changes: Floats,
) -> int:
    """`rows` and `ring` hold the labels, then each learner's predictions, or else its losses."""
    size = ring.shape[1]
    count = 0
    merits = np.empty(len(ring) - 1)
    # A loss is summed afresh, since subtracting a huge one would leave its rounding behind.
    every = 1 if metric < LOG_LOSS else max(1, size // 50)
    for row in range(rows.shape[1]):
        slot = seen % size
        if metric < LOG_LOSS and seen >= size:
            _count(ring, slot, tallies, -1)
        for line in range(len(ring)):
            ring[line, slot] = rows[line, row]
        if metric < LOG_LOSS:
            _count(ring, slot, tallies, 1)
        seen += 1
        if seen % every:
            continue
        best = champion
        filled = min(seen, size)
        for learner in range(len(merits)):
            if metric < LOG_LOSS:
                merits[learner] = merit(tallies[learner], metric, has_positive)
            else:
                loss = 0.0
                for own in ring[learner + 1, :filled]:
                    loss += own
                loss /= filled
                merits[learner] = -np.sqrt(loss) if metric == RMSE else -loss
        for learner in range(len(merits)):
            best = learner if merits[learner] > merits[best] else best
        # One record moves kappa by about 2 / filled, and one record is never enough.
        needed = (margin + 2 / filled) * (1 if metric < LOG_LOSS else -merits[champion])
        if merits[best] - merits[champion] > needed:
            changes[count, 0] = row
            changes[count, 1] = champion
            changes[count, 2] = best
            changes[count, 3] = merits[champion]
            changes[count, 4] = merits[best]
            champion = best
            count += 1
    return count


class Champion:
    def __init__(self, settings: Settings, task: Task, names: Sequence[str]) -> None:
        self._names = list(names)
        self._rules = settings.champion
        self._has_positive = settings.label.positive is not None
        self.metric = self._rules.metric or task.default_metric
        self._code = METRICS.index(self.metric)
        self._is_contested = len(names) > 1 and self._rules.pin is None
        ranks = self._code >= ROC_AUC
        self._is_loss = self._code >= LOG_LOSS and not ranks
        self._evidence = (
            _RANKING_EVIDENCE
            if ranks and self._rules.evidence is None
            else self._rules.evidence or 0
        )
        window = self._rules.window or (_RANKING_WINDOW if ranks else _WINDOW)
        self._ring = np.zeros((len(names) + 1, window if self._is_contested else 1))
        self._tallies = np.zeros((len(names), 3, 0))
        self._seen = 0
        self.current = self._names.index(self._rules.pin or names[0])

    def follow(self, labels: Floats, answers: Sequence[Answers]) -> list[Change]:
        """Takes in scored rows. A change holds from just after its row."""
        if not self._is_contested or not len(labels):
            return []
        return self._take(np.stack([labels, *(self._line(labels, each) for each in answers)]))

    def _line(self, labels: Floats, answers: Answers) -> Floats:
        if self._code < LOG_LOSS:
            return np.where(answers.predicted >= 0, answers.predicted, -1)
        if self._code >= ROC_AUC:
            return np.nan_to_num(bins_of(answers.probabilities[:, 1]))
        if self._code == LOG_LOSS:
            return np.fmin(answers.losses(labels), _WORST_LOG_LOSS)
        errors = np.fmin(np.abs(labels - answers.predicted), _WORST_ERROR)
        return errors * errors if self._code == RMSE else errors

    def _take(self, rows: Floats) -> list[Change]:
        is_weighed = self._evidence or self._code >= ROC_AUC
        return self._take_with_evidence(rows) if is_weighed else self._take_each(rows)

    def _take_with_evidence(self, rows: Floats) -> list[Change]:
        """Looks ten times in a window, and more often at the start."""
        size = self._ring.shape[1]
        changes = []
        done = 0
        while done < rows.shape[1]:
            every = max(1, min(size // 10, 1 << max(4, self._seen.bit_length() - 3)))
            count = min(every - self._seen % every, rows.shape[1] - done)
            self._ring[:, (self._seen + np.arange(count)) % size] = rows[:, done : done + count]
            self._seen += count
            done += count
            if not self._seen % every and (change := self._challenge(done - 1)):
                self.current = change.champion
                changes.append(change)
        return changes

    def _challenge(self, row: int) -> Change | None:
        """The best of the learners whose lead is both large enough and sure enough."""
        labels, *lines = self._ring[:, : self._seen]
        merits = [jackknifed(labels, line, self._code, self._has_positive) for line in lines]
        held = merits[self.current]
        margin = self._rules.margin * (-held[0] if self._is_loss else 1)
        leaders = [
            number
            for number, own in enumerate(merits)
            if own[0] - held[0] > max(margin, self._evidence * standard_error(own - held))
        ]
        if not leaders:
            return None
        best = max(leaders, key=lambda number: merits[number][0])
        sign = -1 if self._is_loss else 1
        return Change(row, self.current, best, sign * float(held[0]), sign * float(merits[best][0]))

    def _take_each(self, rows: Floats) -> list[Change]:
        if self._code < LOG_LOSS and (extra := int(rows.max()) + 1 - self._tallies.shape[2]) > 0:
            self._tallies = np.pad(self._tallies, ((0, 0), (0, 0), (0, extra)))
        changes = np.empty((rows.shape[1], 5))
        count = _follow(
            rows,
            self._ring,
            self._tallies,
            self._seen,
            self.current,
            self._code,
            self._has_positive,
            self._rules.margin,
            changes,
        )
        self._seen += rows.shape[1]
        if count:
            self.current = int(changes[count - 1, 2])
        sign = 1 if self._code < LOG_LOSS else -1
        return [
            Change(int(row), int(previous), int(new), sign * was, sign * now)
            for row, previous, new, was, now in changes[:count].tolist()
        ]

    def get_state(self) -> State:
        return {
            "champion": self._names[self.current],
            "metric": self.metric,
            "learners": self._names,
            "seen": self._seen,
            "ring": self._ring,
        }

    def set_state(self, state: State) -> None:
        """A new metric or window restarts the contest. A new learner starts it from behind."""
        size = self._ring.shape[1]
        if self._is_contested and (state["metric"], state["ring"].shape[1]) == (self.metric, size):
            saved = dict(zip(state["learners"], state["ring"][1:], strict=True))
            worst = _WORST_ERROR if self._is_loss else -1 if self._code < LOG_LOSS else 0
            lines = [saved.get(name, np.full(size, worst)) for name in self._names]
            if filled := min(state["seen"], size):
                self._take(np.stack([state["ring"][0], *lines])[:, :filled].copy())
            self._seen = state["seen"]
            self.current = 0
        if self._rules.pin is None and state["champion"] in self._names:
            self.current = self._names.index(state["champion"])
