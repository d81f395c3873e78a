"""A bandit's scorecards: what was earned, and what each other policy would have."""

from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from streamlearn.columnar.arrays import Floats, Ints
from streamlearn.config.settings import Settings
from streamlearn.pipeline.answers import (
    PROBABILITY,
    PUBLISHED,
    AnswerLayout,
    chance_key,
    value_key,
)
from streamlearn.pipeline.score import curves
from streamlearn.pipeline.score.comparisons import Comparison
from streamlearn.pipeline.score.history import History
from streamlearn.pipeline.score.off_policy import (
    LARGEST,
    NORMAL_95,
    SUMS,
    RewardEstimate,
    estimate_from,
    terms_of,
)
from streamlearn.pipeline.score.scoreboard import Scoreboard
from streamlearn.pipeline.score.scorecards import Figures, RewardCard

LOGGED = "baselines/logged"
_RIVALS = ("logged", "random", "best_fixed")
_WIDEST_LEAD = 1000.0
# Rewards are noisy, so the verdict and each point of the chart go by these shares of the stream.
_RECENT_SHARE = 4
_CHARTED_SHARE = 16


def judged(key: str, rewards: Floats, answers: Floats, layout: AnswerLayout) -> list[Floats]:
    """For each reward: a policy's weight, the reward, its error, and its doubly robust value.

    The weight is NaN for an event that came before the policy did.
    """

    def row(key: str) -> Floats:
        values = answers[layout.starts[key]]
        return np.where(np.isinf(values), np.nan, np.clip(values, -LARGEST, LARGEST))

    rewards = np.clip(rewards, -LARGEST, LARGEST)
    nothing = np.full(rewards.size, np.nan)
    if key == LOGGED:
        return [np.ones(rewards.size), rewards, nothing, rewards]
    weights = row(chance_key(key)) / np.maximum(row(PROBABILITY), 1 / LARGEST)
    values = row(value_key(key))
    if key.startswith("baselines/"):
        is_sure = ~np.isnan(values)
        return [
            np.where(is_sure, 1.0, weights),
            np.where(is_sure, values, rewards),
            nothing,
            nothing,
        ]
    surprises = rewards - np.nan_to_num(row(PUBLISHED))
    return [weights, rewards, rewards - row(key), values + weights * surprises]


class RewardBoard(Scoreboard):
    def __init__(self, settings: Settings, keys: Sequence[str]) -> None:
        keys = [*keys, *[LOGGED] * bool(settings.bandit and settings.bandit.logged)]
        super().__init__(settings, keys)
        self._history = History([curves.line_name(name, key) for key in keys for name in SUMS])

    def _add_up(
        self,
        labels: Floats,
        answers: Floats,
        layout: AnswerLayout,
        times: Floats,
        pauses: Sequence[int],
        repeats: Ints | None = None,
    ) -> Iterator[int]:
        by_key = {key: judged(key, labels, answers, layout) for key in self._cards}
        lines = [
            line for weights, rewards, *_ in by_key.values() for line in terms_of(weights, rewards)
        ]
        self._history.extend(np.array(lines), times)
        start = 0
        for stop in sorted({*pauses, len(labels)}):
            for key, card in self._cards.items():
                card.update([column[start:stop] for column in by_key[key]])
            start = stop
            if stop in pauses:
                yield stop - 1

    def off_policy(self) -> Figures:
        """What the published policy would have earned on the log's events."""
        published, logged = (cast(RewardCard, self.cards()[key]) for key in (PUBLISHED, LOGGED))
        figures = published.report((), is_brief=True)
        rows = figures["scored"]
        return {
            "estimate": figures["reward"],
            **{key: figures[key] for key in ("lower", "upper", "effective_rows", "can_tell")},
            "ips": published.sum_of("wr") / rows if rows else None,
            "doubly_robust": published.sum_of("values") / rows if rows else None,
            "logged": logged.report((), is_brief=True)["reward"],
        }

    def comparisons(self) -> list[Comparison]:
        """Over a whole log. On a stream, over the recent rewards, or more if those cannot tell."""
        is_a_log = LOGGED in self.cards()
        rows = self._history.rows
        recent = rows if is_a_log else max(self._metrics.window, rows // _RECENT_SHARE)
        for count in (recent, 2 * recent, rows):
            points = -(-count // self._history.stride)
            events, ours = self._estimate(PUBLISHED, points)
            comparisons = [
                _compared(events, ours, name, theirs)
                for name in _RIVALS
                if ours.can_tell and f"baselines/{name}" in self._cards
                if (theirs := self._estimate(f"baselines/{name}", points)[1]).can_tell
            ]
            if comparisons:
                return sorted(comparisons, key=lambda each: (each.baseline != "logged", each.lead))
        return [Comparison("reward", events)]

    def _estimate(self, key: str, points: int) -> tuple[int, RewardEstimate]:
        """Over the history's last points, with the rows that those hold."""
        sums = [self._history.sums(curves.line_name(name, key))[-points:].sum() for name in SUMS]
        card = cast(RewardCard, self._cards[key])
        bounds = card.sum_of("lowest"), card.sum_of("highest")
        return int(sums[0]), estimate_from(np.array(sums), *bounds)

    def curves(self) -> list[curves.Curve]:
        keys = list(self.cards())
        window = max(self._metrics.window, self._history.rows // _CHARTED_SHARE)
        return [curves.of_rewards(self._history, keys, window)] if self._history.rows else []


def _compared(events: int, ours: RewardEstimate, name: str, theirs: RewardEstimate) -> Comparison:
    """The lead goes by the sides of the two intervals that face each other."""
    value, lower, upper = cast(tuple[float, float, float], ours[:3])
    other, other_lower, other_upper = cast(tuple[float, float, float], theirs[:3])
    gain = value - other
    sides = (
        (value - lower, other_upper - other) if gain > 0 else (upper - value, other - other_lower)
    )
    error = float(np.hypot(*sides)) / NORMAL_95
    lead = gain / max(error, abs(gain) / _WIDEST_LEAD) if gain else 0.0
    return Comparison("reward", events, None, value, (upper - lower) / 2, name, other, lead)
