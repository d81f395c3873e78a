"""The spread of a stream's recent values, for alert rates, anomaly scores and intervals."""

from collections.abc import Iterator

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import Floats
from streamlearn.evaluation.recent_rows import RecentRows

_SORTS_A_WINDOW = 10


class RecentValues:
    """`ordered` holds the last `size` values. It is remade at counts that batching cannot move."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.clear()

    def clear(self) -> None:
        self._recent = RecentRows(self._size, 1)
        self._until_sort = 1
        self.ordered = np.zeros(0)

    def take_in(self, values: Floats) -> Iterator[slice]:
        """Yields each run of steps while `ordered` is as they must see it. NaN is left out."""
        given = np.flatnonzero(~np.isnan(values))
        start = 0
        while start < len(values):
            taken = given[: self._until_sort]
            given = given[len(taken) :]
            self._until_sort -= len(taken)
            stop = len(values) if self._until_sort else int(taken[-1]) + 1
            yield slice(start, stop)
            start = stop
            self._recent.extend(values[taken])
            if not self._until_sort:
                self.ordered = np.sort(self._recent.rows[:, 0])
                self._until_sort = 1 + len(self.ordered) // _SORTS_A_WINDOW

    def ranks(self, values: Floats) -> Floats:
        """The share that lies below each, with ties halved. It is never quite 0 or 1."""
        below = np.searchsorted(self.ordered, values) + np.searchsorted(
            self.ordered, values, "right"
        )
        return np.where(np.isnan(values), np.nan, (below + 1) / (2 * len(self.ordered) + 2))

    def lowest_of_top(self, share: float) -> float:
        """The value from which the top `share` starts, as nearly as ties allow."""
        count = len(self.ordered)
        if not count:
            return np.inf
        cut = self.ordered[min(count - 1, int(count * (1 - share)))]
        tied = np.searchsorted(self.ordered, cut) + np.searchsorted(self.ordered, cut, "right")
        return float(cut if tied / 2 >= count * (1 - share) else np.nextafter(cut, np.inf))

    def middle(self, share: float) -> tuple[float, float]:
        """The bounds that a new value falls within with that chance. NaN until there are enough."""
        outside = int((len(self.ordered) + 1) * (1 - share) / 2 + 1e-9)
        if not outside:
            return np.nan, np.nan
        return float(self.ordered[outside - 1]), float(self.ordered[-outside])

    def get_state(self) -> State:
        return {
            "recent": self._recent.rows[:, 0],
            "ordered": self.ordered,
            "until_sort": self._until_sort,
        }

    def set_state(self, state: State) -> None:
        self.clear()
        self._recent.extend(state["recent"])
        self.ordered = state["ordered"].copy()
        self._until_sort = state["until_sort"]
