"""Chooses which of a bandit's learners acts, from the log of the one that does."""

import math
from collections.abc import Sequence

import numpy as np

from streamlearn.columnar.arrays import Floats
from streamlearn.columnar.recent_rows import RecentRows
from streamlearn.config.settings import Settings
from streamlearn.pipeline.answers import AnswerLayout, learner_key
from streamlearn.pipeline.score.champion import ChampionChoice, ChampionState, Change, ContestState
from streamlearn.pipeline.score.off_policy import FEWEST_EFFECTIVE_ROWS
from streamlearn.pipeline.score.rewards import judged

_WINDOW = 50_000
_WEIGHT, _ERROR, _VALUE = _COLUMNS = range(3)


class RewardContest(ChampionChoice):
    """A challenger takes over when it would clearly have earned more, by doubly robust estimates.

    That takes long to show when it would often choose what the champion seldom does. So it also
    takes over when its estimates of the rewards are clearly closer, and it is not behind.
    """

    def __init__(self, settings: Settings, names: Sequence[str]) -> None:
        super().__init__(settings, names)
        self._size = settings.champion.window or _WINDOW
        self._recent = RecentRows(self._size, len(names) * len(_COLUMNS))
        self.is_contested = len(names) > 1 and settings.champion.pin is None

    def follow(self, labels: Floats, answers: Floats, layout: AnswerLayout) -> list[Change]:
        """The champion changes only at a `look`, since it must be known before each draw."""
        if self.is_contested and labels.size:
            columns = []
            for name in self._names:
                weights, _, errors, values = judged(learner_key(name), labels, answers, layout)
                columns += [weights, errors, values]
            self._recent.extend(*columns)
        return []

    def look(self) -> Change | None:
        rows = self._recent.rows.reshape(-1, len(self._names), len(_COLUMNS))
        [held] = self.current
        changes = [
            change
            for number in range(len(self._names))
            if number != held
            and (change := self._challenge(number, rows[:, number], rows[:, held]))
        ]
        if not changes:
            return None
        best = max(changes, key=lambda change: change.value - change.previous_value)
        self.current = best.champion
        return best

    def _challenge(self, number: int, its: Floats, champions: Floats) -> Change | None:
        has_both = ~np.isnan(its[:, _VALUE] + champions[:, _VALUE])
        its, champions = its[has_both], champions[has_both]
        weights = its[:, _WEIGHT]
        if not weights.any() or weights.sum() ** 2 < FEWEST_EFFECTIVE_ROWS * (weights**2).sum():
            return None
        value, held_value = float(its[:, _VALUE].mean()), float(champions[:, _VALUE].mean())
        earns_more = self._is_clear(its[:, _VALUE] - champions[:, _VALUE])
        earns_more &= value - held_value > self._rules.margin * abs(held_value)
        closer = champions[:, _ERROR] ** 2 - its[:, _ERROR] ** 2
        is_closer = value >= held_value and self._is_clear(closer[~np.isnan(closer)])
        if not (earns_more or is_closer):
            return None
        return Change(0, self.current, (number,), "reward", held_value, value)

    def _is_clear(self, gains: Floats) -> bool:
        if gains.size < FEWEST_EFFECTIVE_ROWS or not gains.any():
            return False
        gains = gains / np.abs(gains).max()
        return bool(gains.mean() > self._rules.evidence * gains.std() / math.sqrt(gains.size))

    def get_state(self) -> ChampionState:
        rows = self._recent.rows
        contest = ContestState(self._names, self._size, len(rows), rows.T.copy())
        return ChampionState([self.name_of(self.current)], {"reward": contest})

    def set_state(self, state: ChampionState) -> None:
        super().set_state(state)
        if contest := state.contests.get("reward"):
            by_learner = np.split(contest.ring, len(contest.learners))
            saved = dict(zip(contest.learners, by_learner, strict=True))
            unknown = np.full((len(_COLUMNS), contest.seen), np.nan)
            self._recent.extend(*np.concatenate([saved.get(name, unknown) for name in self._names]))
