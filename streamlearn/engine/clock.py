"""The stream's own clock, by which waits end."""

import numpy as np

from streamlearn.contracts.arrays import Flags, Floats
from streamlearn.contracts.jit import kernel
from streamlearn.features.reading import Rows
from streamlearn.settings import Settings, Span

_LATEST, _SHIFT, _AHEAD, _BEHIND, _NEAREST_AHEAD = range(5)
_DAY = 86400.0
_TO_BELIEVE_A_LEAP, _TO_UNDO_A_LEAP = 3, 1000


def times_of(rows: Rows, settings: Settings) -> Floats:
    return rows.chunk.times() if settings.time is None and rows.chunk.times else rows.times


@kernel
def _advance(times: Floats, counted: Flags, far: float, memory: Floats, out: Floats) -> None:
    for row in range(len(times)):
        time = times[row]
        if counted[row] and not np.isnan(time):
            if np.isnan(memory[_LATEST]):
                memory[_LATEST] = time
            is_ahead, is_behind = time - memory[_LATEST] > far, memory[_LATEST] - time > far
            memory[_AHEAD] = memory[_AHEAD] + 1 if is_ahead else 0
            memory[_BEHIND] = memory[_BEHIND] + 1 if is_behind else 0
            memory[_NEAREST_AHEAD] = min(
                time, memory[_NEAREST_AHEAD] if memory[_AHEAD] > 1 else time
            )
            if not is_ahead:
                memory[_LATEST] = max(time, memory[_LATEST])
            elif memory[_AHEAD] >= _TO_BELIEVE_A_LEAP:
                memory[_LATEST], memory[_AHEAD] = memory[_NEAREST_AHEAD], 0
            if memory[_BEHIND] >= _TO_UNDO_A_LEAP:
                memory[_SHIFT] += memory[_LATEST] - time
                memory[_LATEST], memory[_BEHIND] = time, 0
        out[row] = memory[_LATEST] + memory[_SHIFT]


class Clock:
    """Counts events, or follows the latest event time. It never runs backwards.

    One wrong timestamp must not expire everything that waits, so a time far ahead is believed
    only when several records in a row agree.
    """

    def __init__(self, wait: Span | None, settings: Settings) -> None:
        self._in_time, self._settings = wait is not None and wait.in_time, settings
        self._far = max(10 * wait.amount, _DAY) if wait else _DAY
        self.memory = np.array([np.nan if self._in_time else 0, 0, 0, 0, 0], np.float64)

    def read(self, rows: Rows) -> Floats:
        """The time at each row, which is NaN until a record has had one."""
        if not self._in_time:
            counts = self.memory[_LATEST] + np.cumsum(rows.is_event)
            self.memory[_LATEST] += np.count_nonzero(rows.is_event)
            return counts  # type: ignore[no-any-return]
        out, counted = np.empty(len(rows)), rows.is_event | rows.is_label
        _advance(times_of(rows, self._settings), counted, self._far, self.memory, out)
        return out
