"""Chooses whose predictions are published: one learner's, or for ranking a pair's."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from streamlearn.columnar.arrays import Floats
from streamlearn.config.settings import Settings
from streamlearn.config.tasks import RARE_SHARE
from streamlearn.pipeline.answers import AnswerLayout, Answers, learner_key
from streamlearn.pipeline.score.backlog import Backlog
from streamlearn.pipeline.score.merits import (
    LOG_LOSS,
    METRICS,
    ROC_AUC,
    jackknifed,
    standard_error,
)
from streamlearn.pipeline.score.ranking import bins_of

# A row with no answer costs this much, so that abstaining never wins on a loss.
_WORST_LOG_LOSS = 34.5
_WORST_ERROR = 1e100
_WINDOW = 1000
_RANKING_WINDOW = 50_000
_LOOKS_IN_A_WINDOW = 10


Members = tuple[int, ...]
"""A learner's number, or those of two whose log odds are averaged."""


class Change(NamedTuple):
    row: int
    """Among the scored rows given to `follow`."""
    previous: Members
    champion: Members
    metric: str
    previous_value: float
    value: float


class ContestState(msgspec.Struct):
    learners: list[str]
    size: int
    seen: int
    ring: Floats


class ChampionState(msgspec.Struct):
    members: list[str]
    contests: dict[str, ContestState]
    """By metric."""


class _Contest:
    """The recent labels, and how each learner did on them by one metric."""

    def __init__(self, metric: str, names: Sequence[str], settings: Settings) -> None:
        self.metric = metric
        self._code = METRICS.index(metric)
        self._names = list(names)
        self._rules = rules = settings.champion
        self._task = settings.task
        self._has_positive = settings.label.positive is not None
        self.ranks = ranks = self._code >= ROC_AUC
        self._is_loss = self._code >= LOG_LOSS and not ranks
        self._size = rules.window or (_RANKING_WINDOW if ranks else _WINDOW)
        self._ring = np.zeros((len(names) + 1, self._size))
        self._seen = 0
        self._label_sum = 0.0

    def rows_of(self, labels: Floats, answers: Sequence[Answers]) -> Floats:
        """The labels, then each learner's predictions, its losses or the bins of its scores."""
        return np.stack([labels, *(self._line(labels, each) for each in answers)])

    def _line(self, labels: Floats, answers: Answers) -> Floats:
        if self._code < LOG_LOSS:
            return np.where(answers.predicted >= 0, answers.predicted, -1)
        if self._code >= ROC_AUC:
            return np.nan_to_num(bins_of(answers.probabilities[:, 1]))
        if self._code == LOG_LOSS:
            return np.fmin(answers.losses(labels), _WORST_LOG_LOSS)
        return np.fmin(self._task.losses(self.metric, labels, answers.predicted), _WORST_ERROR)

    def rows_until_a_look(self) -> int:
        """Ten times in a window, and more often at the start."""
        every = min(self._size // _LOOKS_IN_A_WINDOW, 1 << max(4, self._seen.bit_length() - 3))
        return max(1, every) - self._seen % max(1, every)

    def add(self, rows: Floats) -> None:
        places = (self._seen + np.arange(rows.shape[1]))[-self._size :] % self._size
        rows_kept = rows[:, -self._size :]
        self._label_sum += rows_kept[0].sum() - self._ring[0, places].sum()
        self._ring[:, places] = rows_kept
        self._seen += rows.shape[1]

    @property
    def positive_is_rare(self) -> bool:
        return self._label_sum <= RARE_SHARE * min(self._seen, self._size)

    def challenge(self, row: int, champion: Members, allows_pairs: bool) -> Change | None:
        """The best of the challengers whose lead is both large enough and sure enough."""
        labels, *lines = self._ring[:, : self._seen]

        def merit_of(members: Members) -> Floats:
            # A score's bin rises with its log odds. Other metrics go by a pair's first.
            is_pair = len(members) > 1 and self.ranks
            line = lines[members[0]]
            line = np.floor((line + lines[members[1]]) / 2) if is_pair else line
            return jackknifed(labels, line, self._code, self._has_positive)

        merits: dict[Members, Floats] = {
            (number,): merit_of((number,)) for number in range(len(lines))
        }
        held = merits[champion] if champion in merits else merit_of(champion)
        margin = self._rules.margin * (-held[0] if self._is_loss else 1)
        if allows_pairs and self.ranks:
            best = max(merits, key=lambda members: merits[members][0])
            pairs = {tuple(sorted({*best, *other})) for other in merits if other != best}
            # Two learners cost more than one, so they must also lead the better of them.
            merits |= {
                pair: merit
                for pair in sorted(pairs)
                if (merit := merit_of(pair))[0] > merits[best][0] + margin
            }
        leaders = [
            members
            for members, merit in merits.items()
            if merit[0] - held[0] > margin
            and merit[0] - held[0] > self._rules.evidence * standard_error(merit - held)
        ]
        if not leaders:
            return None
        best = max(leaders, key=lambda members: merits[members][0])
        sign = -1 if self._is_loss else 1
        values = sign * float(held[0]), sign * float(merits[best][0])
        return Change(row, champion, best, self.metric, *values)

    def get_state(self) -> ContestState:
        return ContestState(self._names, self._size, self._seen, self._ring[:, : self._seen].copy())

    def set_state(self, state: ContestState) -> None:
        """A new window restarts the contest. A new learner starts it from behind."""
        if state.size != self._size:
            return
        labels, *lines = state.ring
        saved = dict(zip(state.learners, lines, strict=True))
        worst = _WORST_ERROR if self._is_loss else -1 if self._code < LOG_LOSS else 0
        lines = [saved.get(name, np.full(len(labels), worst)) for name in self._names]
        self.add(np.stack([labels, *lines]))
        self._seen = state.seen


class ChampionChoice:
    """With no metric named, a positive class that proves rare is judged by average precision."""

    def __init__(self, settings: Settings, names: Sequence[str]) -> None:
        self._names = list(names)
        self._rules = rules = settings.champion
        has_positive = settings.label.positive is not None
        metrics = [rules.metric or settings.task.metrics[0]]
        if rules.metric is None and has_positive and settings.task.gives_probabilities:
            metrics.append("average_precision")
        is_contested = len(names) > 1 and rules.pin is None and not settings.task.has_actions
        self._contests = [_Contest(metric, names, settings) for metric in metrics if is_contested]
        self.allows_pairs = settings.task.gives_probabilities and any(
            contest.ranks for contest in self._contests
        )
        numbers = range(len(names))
        self.candidates: list[Members] = [(number,) for number in numbers]
        self.candidates += itertools.combinations(numbers, 2) if self.allows_pairs else ()
        self.current: Members = (self._names.index(rules.pin or names[0]),)
        self._backlog = Backlog()
        self._rows_until_a_look = 0

    def name_of(self, members: Members) -> str:
        return "+".join(self._names[number] for number in members)

    def follow(self, labels: Floats, answers: Floats, layout: AnswerLayout) -> list[Change]:
        """Takes in scored rows and their answers. A change holds from just after its row."""
        if not (self._contests and labels.size):
            return []
        if layout is not self._backlog.layout:
            self._catch_up()
        earlier = self._backlog.size
        self._backlog.add(labels, answers, layout)
        if self._backlog.size < self._rows_until_a_look:
            return []
        return [change._replace(row=change.row - earlier) for change in self._catch_up()]

    def _catch_up(self) -> list[Change]:
        if not self._backlog.size:
            return []
        labels, answers, layout = self._backlog.take()
        # No learner can be judged on what it said before any label was known.
        rows = np.flatnonzero(~np.isnan(answers[-1]))
        if len(rows) < len(labels):
            labels, answers = labels[rows], answers[:, rows]
        changes = self._compare(
            labels, [layout.read(answers, learner_key(name)) for name in self._names]
        )
        self._rows_until_a_look = min(contest.rows_until_a_look() for contest in self._contests)
        return [change._replace(row=int(rows[change.row])) for change in changes]

    def _compare(self, labels: Floats, answers: Sequence[Answers]) -> list[Change]:
        contests = self._contests
        rows = [contest.rows_of(labels, answers) for contest in contests] if len(labels) else []
        changes = []
        done = 0
        while rows and done < len(labels):
            until_looks = [contest.rows_until_a_look() for contest in contests]
            count = min(*until_looks, len(labels) - done)
            for contest, contest_rows in zip(contests, rows, strict=True):
                contest.add(contest_rows[:, done : done + count])
            done += count
            deciding = -1 if contests[-1].positive_is_rare else 0
            if count == until_looks[deciding] and (
                change := contests[deciding].challenge(done - 1, self.current, self.allows_pairs)
            ):
                self.current = change.champion
                changes.append(change)
        return changes

    def get_state(self) -> ChampionState:
        self._catch_up()
        contests = {contest.metric: contest.get_state() for contest in self._contests}
        return ChampionState([self._names[number] for number in self.current], contests)

    def state_without_contests(self) -> ChampionState:
        return ChampionState(self.get_state().members, {})

    def set_state(self, state: ChampionState) -> None:
        for contest in self._contests:
            if contest.metric in state.contests:
                contest.set_state(state.contests[contest.metric])
        members = sorted(self._names.index(name) for name in state.members if name in self._names)
        if self._rules.pin is None and members:
            self.current = tuple(members if self.allows_pairs else members[:1])
