"""Keeps river's half-space trees from ignoring a column that their first record lacks."""

import collections
import functools
from collections.abc import Callable

from river import anomaly

from streamlearn import X

_MIDDLE = 0.5


class HalfSpaceTrees(anomaly.HalfSpaceTrees):
    """River builds the trees from one record's columns. This builds them from a window's.

    Scores go by the last whole window alone, so nothing is lost by building them again from it,
    as happens when most of its records have a column that the trees lack.
    """

    _columns: frozenset[str] = frozenset()

    @functools.cached_property
    def _window(self) -> list[X]:
        return []

    def learn_one(self, x: X) -> None:
        learn: Callable[[X], None] = super().learn_one
        self._window.append(x)
        if self.trees:
            learn(x)
        if len(self._window) < self.window_size:
            return
        window = self._window
        del self._window
        counts = collections.Counter(name for record in window for name in record)
        common = {name for name, count in counts.items() if 2 * count > len(window)}
        if counts and (not self.trees or common - self._columns):
            self._columns = frozenset(counts)
            self.trees = []
            for record in (dict.fromkeys(counts, _MIDDLE) | window[0], *window[1:]):
                learn(record)
