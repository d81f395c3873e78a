"""The stream's own clock, by which waits end."""

import numpy as np

from streamlearn.columnar.arrays import Flags, Floats
from streamlearn.config.settings import Span
from streamlearn.features.schema.rows import Rows
from streamlearn.kernels.decorators import kernel

_LATEST, _SHIFT, _AHEAD, _BEHIND, _NEAREST_AHEAD = range(5)
_DAY = 86400.0
_TO_BELIEVE_A_LEAP = 3
_TO_UNDO_A_LEAP = 1000


@kernel
def _advance(times: Floats, counted: Flags, far: float, memory: Floats, out: Floats) -> None:
    for row in range(len(times)):
        time = times[row]
        if counted[row] and not np.isnan(time):
            if np.isnan(memory[_LATEST]):
                memory[_LATEST] = time
            is_ahead = time - memory[_LATEST] > far
            is_behind = memory[_LATEST] - time > far
            memory[_AHEAD] = memory[_AHEAD] + 1 if is_ahead else 0
            memory[_BEHIND] = memory[_BEHIND] + 1 if is_behind else 0
            memory[_NEAREST_AHEAD] = min(
                time, memory[_NEAREST_AHEAD] if memory[_AHEAD] > 1 else time
            )
            if not is_ahead:
                memory[_LATEST] = max(time, memory[_LATEST])
            elif memory[_AHEAD] >= _TO_BELIEVE_A_LEAP:
                memory[_LATEST] = memory[_NEAREST_AHEAD]
                memory[_AHEAD] = 0
            if memory[_BEHIND] >= _TO_UNDO_A_LEAP:
                memory[_SHIFT] += memory[_LATEST] - time
                memory[_LATEST] = time
                memory[_BEHIND] = 0
        out[row] = memory[_LATEST] + memory[_SHIFT]


class Clock:
    """Counts events, or follows the latest event time. It never runs backwards.

    One wrong timestamp must not expire everything that waits, so a time far ahead is believed
    only when several records in a row agree.
    """

    def __init__(self, wait: Span | None) -> None:
        self._in_time = wait is not None and wait.in_time
        self._far = max(10 * wait.amount, _DAY) if wait else _DAY
        self.memory = np.array([np.nan if self._in_time else 0, 0, 0, 0, 0], np.float64)

    def read(self, rows: Rows) -> Floats:
        """The time at each row, which is NaN until a record has had one."""
        if not self._in_time:
            counts = self.memory[_LATEST] + np.cumsum(rows.is_event)
            self.memory[_LATEST] += np.count_nonzero(rows.is_event)
            return counts  # type: ignore[no-any-return]
        out = np.empty(len(rows))
        counted = rows.is_event | rows.is_label
        _advance(rows.times, counted, self._far, self.memory, out)
        return out
