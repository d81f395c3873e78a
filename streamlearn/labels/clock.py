"""The stream's own clock, by which waits end and windows slide."""

from typing import NamedTuple

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import Array, Floats
from streamlearn.kernels.decorators import lean_kernel

DAY = 86400.0
_TO_BELIEVE_A_JUMP = 3
_TO_UNDO_A_JUMP = 1000
_MEMORY = np.dtype(
    [
        ("latest", np.float64),
        # Added to every time, so that the clock does not run backwards when a jump is undone.
        ("shift", np.float64),
        ("behind", np.int64),
        ("doubts", np.int64),
    ]
)


class Readings(NamedTuple):
    """The clock after each record. Both are NaN until a record has had a time."""

    now: Floats
    at_most: Floats
    """What `now` would be if every jump that is still in doubt were true."""


@lean_kernel
def _believe_the_earliest(doubted: Floats, count: int, tolerance: float) -> tuple[float, int]:
    """Returns the new latest time, and how many of the times that came after it stay in doubt."""
    earliest = 0
    for place in range(count):
        earliest = place if doubted[place] < doubted[earliest] else earliest
    latest = doubted[earliest]
    kept = 0
    for place in range(earliest + 1, count):
        if doubted[place] - latest > tolerance:
            doubted[kept] = doubted[place]
            kept += 1
        else:
            latest = max(latest, doubted[place])
            kept = 0
    return latest, kept


@lean_kernel
def _advance(
    times: Floats, tolerance: float, memory: Array, doubted: Floats, now: Floats, at_most: Floats
) -> None:
    own = memory[0]
    latest = own["latest"]
    shift = own["shift"]
    behind = own["behind"]
    doubts = own["doubts"]
    far = max(10 * tolerance, DAY)
    for row in range(len(times)):
        time = times[row]
        if not np.isnan(time):
            latest = time if np.isnan(latest) else latest
            behind = behind + 1 if latest - time > far else 0
            if time - latest > tolerance:
                doubted[doubts] = time
                doubts += 1
                if doubts == _TO_BELIEVE_A_JUMP:
                    latest, doubts = _believe_the_earliest(doubted, doubts, tolerance)
            else:
                latest = max(time, latest)
                doubts = 0
            if behind == _TO_UNDO_A_JUMP:
                shift += latest - time
                latest = time
                behind = 0
        highest = latest
        for place in range(doubts):
            highest = max(highest, doubted[place])
        now[row] = latest + shift
        at_most[row] = highest + shift
    own["latest"] = latest
    own["shift"] = shift
    own["behind"] = behind
    own["doubts"] = doubts


class Clock:
    """Follows the latest event time, and never runs backwards.

    One wrong timestamp must not end every wait, so a jump of more than `tolerance` seconds is
    believed only when three records in a row make one.

    >>> Clock(60).advance(np.array([0.0, 30, 9999, 20, 40])).now.tolist()
    [0.0, 30.0, 30.0, 30.0, 40.0]
    """

    def __init__(self, tolerance: float) -> None:
        self._tolerance = float(tolerance)
        self._memory = np.array([(np.nan, 0.0, 0, 0)], _MEMORY)
        self._doubted = np.zeros(_TO_BELIEVE_A_JUMP)

    def advance(self, times: Floats) -> Readings:
        """`times` is NaN for a record that has none."""
        readings = Readings(np.empty(len(times)), np.empty(len(times)))
        _advance(
            times, self._tolerance, self._memory, self._doubted, readings.now, readings.at_most
        )
        return readings

    def peek(self, times: Floats) -> Readings:
        """What `advance` would give for each time, if it came next. Changes nothing."""
        latest, shift, _, doubts = self._memory[0].tolist()
        highest = max([latest, *self._doubted[:doubts].tolist()])
        is_ordinary = times - latest <= self._tolerance
        at_most = np.fmax(times, np.where(is_ordinary, latest, highest))
        return Readings(np.full(len(times), latest + shift), at_most + shift)

    def get_state(self) -> State:
        latest, shift, behind, doubts = self._memory[0].tolist()
        return {
            "latest": latest,
            "shift": shift,
            "behind": behind,
            "doubted": self._doubted[:doubts].tolist(),
        }

    def set_state(self, state: State) -> None:
        doubted = state["doubted"]
        self._memory[0] = state["latest"], state["shift"], state["behind"], len(doubted)
        self._doubted[: len(doubted)] = doubted
