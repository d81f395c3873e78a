"""Cuts a stream of two classes into periods, each with enough of both to be judged on."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import msgspec
import numpy as np

from streamlearn.columnar.arrays import Flags, Floats, Ints
from streamlearn.kernels.decorators import kernel
from streamlearn.pipeline.score.ranking import ranking, with_first

_OF_EACH_CLASS = 50
_FEWEST_ROWS, _MOST_ROWS = 200, 10_000
_MOST_PERIODS = 500
_RECENT_PERIODS = 3
_ENOUGH_PERIODS = 100
"""For a table of thresholds."""
ROWS, POSITIVES, ALERTS, CAUGHT, PRECISION_SUM, WIDTH = range(6)
"""A period's figures for one class. They can be added: the last is average precision times rows."""


class ScoreTally(NamedTuple):
    """Both have a row for each class. The confusion's first column counts abstentions."""

    confusion: Ints
    histogram: Ints

    def since(self, earlier: "ScoreTally") -> "ScoreTally":
        return ScoreTally(self.confusion - earlier.confusion, self.histogram - earlier.histogram)

    def ranked_for(self, positive: int) -> Ints:
        return self.histogram if positive else with_first(self.histogram)

    def figures(self, positive: int) -> Floats:
        precision = ranking(*self.ranked_for(positive))[1]
        rows, positives = self.confusion.sum(), self.confusion[positive].sum()
        flagged = self.confusion[:, 1 + positive]
        return np.array(
            [rows, positives, flagged.sum(), flagged[positive], precision * rows if rows else 0]
        )


Tallies = dict[str, ScoreTally]
"""From the start of the stream, for each learner and for what was published."""


class Periods(msgspec.Struct):
    open: Ints = msgspec.field(default_factory=lambda: np.zeros(2, np.int64))
    """How many of each class have come since the last period ended."""
    ends: list[int] = []
    """The scored rows that there had been at the end of each."""
    figures: dict[str, Floats] = {}
    """By period, then by the class that is taken as positive. NaN before a learner was added."""
    latest: list[Tallies] = []
    """At the ends of the last few."""
    ended: int = 0
    next_milestone: int = 1
    milestones: list[Tallies] = []
    """At two ends: the older is between a quarter and half of the way through the stream."""

    def find_ends(self, labels: Floats, is_early: Flags, scored: int) -> list[int]:
        """After how many of these rows a period ends. Call `close` at each."""
        return list(_ends(labels, is_early, self.open, scored).tolist())

    def close(self, scored: int, tallies: Tallies) -> None:
        for key, figures in self._of_open_period(tallies).items():
            self.figures[key] = np.concatenate((self._closed(key), figures[None]))
        self.ends = [*self.ends, scored]
        self.latest = [*self.latest, tallies][-_RECENT_PERIODS:]
        self.ended += 1
        if self.ended == self.next_milestone:
            self.milestones = [*self.milestones[-1:], tallies]
            self.next_milestone += min(self.ended, _ENOUGH_PERIODS)
        if len(self.ends) == _MOST_PERIODS:
            self._merge_the_shortest()

    def keep_only(self, keys: Collection[str]) -> None:
        """Forgets the learners that were taken out."""
        self.figures = {key: figures for key, figures in self.figures.items() if key in keys}
        for tallies in (*self.latest, *self.milestones):
            for key in tallies.keys() - keys:
                del tallies[key]

    def _merge_the_shortest(self) -> None:
        first = int(np.argmin(np.subtract(self.ends[1:], [0, *self.ends[:-2]])))
        del self.ends[first]
        for key, figures in self.figures.items():
            self.figures[key] = np.delete(figures, first, axis=0)
            self.figures[key][first] += figures[first]

    def _closed(self, key: str) -> Floats:
        return self.figures.get(key, np.full((len(self.ends), 2, WIDTH), np.nan))

    def _of_open_period(self, tallies: Tallies) -> dict[str, Floats]:
        since = _since(tallies, self.latest[-1] if self.latest else {})
        return {key: np.stack([each.figures(0), each.figures(1)]) for key, each in since.items()}

    def trailing(self, key: str, positive: int) -> Floats:
        """At each end, the figures of the last few periods together."""
        figures = self._closed(key)[:, positive]
        padded = np.concatenate((np.zeros((_RECENT_PERIODS - 1, WIDTH)), figures))
        sums: Floats = sum(
            (padded[back : back + len(figures)] for back in range(_RECENT_PERIODS)), 0 * figures
        )
        return sums

    def recent(self, tallies: Tallies) -> Tallies:
        return _since(tallies, self.latest[0] if len(self.latest) == _RECENT_PERIODS else {})

    def after_warm_up(self, tallies: Tallies) -> Tallies:
        """All of them, until two periods have ended."""
        return _since(tallies, self.milestones[0] if self.milestones[1:] else {})


def _since(tallies: Tallies, earlier: Mapping[str, ScoreTally]) -> Tallies:
    return {
        key: tally.since(earlier[key]) if key in earlier else tally
        for key, tally in tallies.items()
    }


@kernel
def _ends(labels: Floats, is_early: Flags, counts: Ints, scored: int) -> Ints:
    ends = np.empty(len(labels) // _FEWEST_ROWS + 1, np.int64)
    found = 0
    for row in range(len(labels)):
        if is_early[row] or labels[row] > 1:
            continue
        counts[int(labels[row])] += 1
        fewest = min(max((scored + row) // 100, _FEWEST_ROWS), _MOST_ROWS)
        if min(counts[0], counts[1]) >= _OF_EACH_CLASS and counts[0] + counts[1] >= fewest:
            counts[0] = counts[1] = 0
            ends[found] = row + 1
            found += 1
    return ends[:found]
