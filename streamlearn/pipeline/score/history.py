"""Sums along the whole stream, in a bounded number of points, for charts."""

from collections.abc import Sequence

import msgspec
import numpy as np

from streamlearn.columnar.arrays import Floats, Ints
from streamlearn.kernels.decorators import kernel

_MOST_POINTS = 1000
_FIRST_STRIDE = 5
# Before 1980, a time is more likely a count of seconds from some start of its own.
_EARLIEST_DATE = 3e8
_LATEST_DATE = 3e10


class HistoryState(msgspec.Struct):
    stride: int
    rows: int
    sums: dict[str, Floats]
    times: Floats


@kernel
def _add(
    lines: Floats, times: Floats, sums: Floats, point_times: Floats, rows: int, stride: int
) -> int:
    """Row by row, so that batching moves no digit. Returns the stride."""
    point, filled = divmod(rows, stride)
    for row in range(len(times)):
        if point == _MOST_POINTS:
            point, stride = _MOST_POINTS // 2, 2 * stride
            for merged in range(_MOST_POINTS):
                is_used = merged < point
                first, second = (2 * merged, 2 * merged + 1) if is_used else (0, 0)
                point_times[merged] = point_times[second] if is_used else np.nan
                for line in range(len(sums)):
                    sums[line, merged] = sums[line, first] + sums[line, second] if is_used else 0
        for line in range(len(sums)):
            sums[line, point] += lines[line, row]
        if np.isfinite(times[row]):
            point_times[point] = times[row]
        filled += 1
        if filled == stride:
            point, filled = point + 1, 0
    return stride


class History:
    """Each point has a sum for each line over `stride` rows. When full, it merges them in pairs."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = list(names)
        self._sums = np.zeros((len(names), _MOST_POINTS))
        self._times = np.full(_MOST_POINTS, np.nan)
        self.stride = _FIRST_STRIDE
        self.rows = 0

    def extend(self, lines: Floats, times: Floats) -> None:
        """The lines are in the order of their names, with a column for each row."""
        self.stride = _add(lines, times, self._sums, self._times, self.rows, self.stride)
        self.rows += times.size

    def ends(self) -> Ints:
        """How many rows there had been at the end of each point."""
        return np.minimum(np.arange(0, self.rows, self.stride) + self.stride, self.rows)

    def sums(self, name: str) -> Floats:
        return self._sums[self._names.index(name), : len(self.ends())]

    def dates(self) -> Floats | None:
        """Of each point's last row, in Unix seconds, if the rows have dates and are in order."""
        times = self._times[: len(self.ends())]
        known = np.flatnonzero((times > _EARLIEST_DATE) & (times < _LATEST_DATE))
        if len(known) < max(3, 0.9 * len(times)):
            return None
        # The middle of five, so that a record with a wrong date does not bend the axis.
        padded = np.pad(times[known], 2, mode="edge")
        steady = np.median(np.lib.stride_tricks.sliding_window_view(padded, 5), axis=1)
        if np.mean(np.diff(steady) < 0) > 0.1:
            return None
        # The padding has let the ends through, whatever they are.
        leap = 10 * np.diff(steady[1:-1]).max(initial=0)
        steady[0] = max(steady[0], steady[1] - leap) if steady[0] <= steady[1] else steady[1]
        steady[-1] = min(steady[-1], steady[-2] + leap)
        dates: Floats = np.interp(np.arange(len(times)), known, np.maximum.accumulate(steady))
        return dates if dates[-1] > dates[0] else None

    def get_state(self) -> HistoryState:
        sums = {name: self.sums(name).copy() for name in self._names}
        return HistoryState(self.stride, self.rows, sums, self._times[: len(self.ends())].copy())

    def set_state(self, state: HistoryState) -> None:
        """A line that is new has had nothing so far."""
        self.stride, self.rows = state.stride, state.rows
        self._times[: len(state.times)] = state.times
        for name in state.sums.keys() & self._names:
            self.sums(name)[:] = state.sums[name]
