"""The stream's own clock, by which waits end and windows forget."""

from typing import NamedTuple

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import Array, Floats
from streamlearn.kernels.decorators import kernel, lean_kernel

DAY = 86400.0
LONGEST_BURST = 1000
"""So many wrong times in a row leave the clock where it was."""
# Monthly data is the sparsest whose steps are believed on sight.
_LONGEST_STEP = 32 * DAY
_ALWAYS_ORDINARY_STEP = 60.0
_STEPS_TO_KNOW_A_PACE = 20
_STEPS_IN_A_ROUND = 1000
_ORDINARY_MULTIPLE = 10

# The pace is the third longest of the recent steps, so that one or two real gaps do not set it.
_PACE = np.dtype([("steps", "i8"), ("longest", "f8", 3), ("last_round", "f8")])
_BELIEVED, _DOUBTED = range(2)
_MEMORY = np.dtype(
    [
        ("latest", "f8"),
        # The records that have agreed with the clock, and those in a row that were far behind it.
        ("agreed", "i8"),
        ("behind", "i8"),
        ("doubts", "i8"),
        ("lowest_doubted", "f8"),
        ("highest_doubted", "f8"),
    ]
)


class Readings(NamedTuple):
    """For each record. Both are NaN until a record has had a time."""

    now: Floats
    """The clock, once it has seen the record."""
    at_most: Floats
    """The later of that and the record's own time."""


@lean_kernel
def _usual_step(pace: Array) -> float:
    return float(max(pace["longest"][2], pace["last_round"]))


@lean_kernel
def _note_step(pace: Array, step: float) -> None:
    longest = pace["longest"]
    for place in range(3):
        if step > longest[place]:
            step, longest[place] = longest[place], step
    pace["steps"] += 1
    if pace["steps"] % _STEPS_IN_A_ROUND == 0:
        pace["last_round"] = longest[2]
        longest[0] = longest[1] = longest[2] = 0.0


@lean_kernel
def _doubt(time: float, memory: Array, pace: Array, doubted: Floats) -> None:
    if not memory["doubts"]:
        memory["lowest_doubted"] = memory["highest_doubted"] = time
        pace["steps"] = 0
        pace["longest"][0] = pace["longest"][1] = pace["longest"][2] = pace["last_round"] = 0.0
    if time > memory["highest_doubted"]:
        _note_step(pace, time - memory["highest_doubted"])
        memory["highest_doubted"] = time
    memory["lowest_doubted"] = min(memory["lowest_doubted"], time)
    doubted[memory["doubts"]] = time
    memory["doubts"] += 1


@lean_kernel
def _take(time: float, span: float, memory: Array, paces: Array, doubted: Floats) -> None:
    far = max(span, _LONGEST_STEP)
    ordinary = far
    if paces[_BELIEVED]["steps"] >= _STEPS_TO_KNOW_A_PACE:
        usual = _ORDINARY_MULTIPLE * _usual_step(paces[_BELIEVED])
        ordinary = max(usual, min(span, _ALWAYS_ORDINARY_STEP))
    step = time - memory["latest"]
    # Until more than a burst of records has agreed with the clock, it may be the one that is wrong.
    is_confirmed = memory["agreed"] > LONGEST_BURST
    memory["behind"] = memory["behind"] + 1 if step < -far else 0
    if step > ordinary:
        _doubt(time, memory, paces[_DOUBTED], doubted)
    elif np.isnan(step) or memory["behind"] > (LONGEST_BURST if is_confirmed else 0):
        memory["latest"] = time
        memory["agreed"] = memory["behind"]
        memory["behind"] = memory["doubts"] = 0
    elif not memory["behind"]:
        memory["agreed"] += 1
        if step > 0:
            _note_step(paces[_BELIEVED], step)
            memory["latest"] = time
            memory["doubts"] = 0 if is_confirmed else memory["doubts"]


@lean_kernel
def _believes_the_gap(span: float, memory: Array, paces: Array) -> bool:
    """Once more than a burst is past it, or it is ordinary at the pace of those that are."""
    if memory["doubts"] > LONGEST_BURST:
        memory["agreed"] += memory["doubts"]
        return True
    usual = _usual_step(paces[_DOUBTED])
    gap = memory["lowest_doubted"] - memory["latest"]
    is_ordinary = gap <= min(_ORDINARY_MULTIPLE * usual, max(span, _LONGEST_STEP))
    if is_ordinary and paces[_DOUBTED]["steps"] >= _STEPS_TO_KNOW_A_PACE:
        paces[_BELIEVED]["last_round"] = max(paces[_BELIEVED]["last_round"], usual)
        return True
    return False


@kernel
def _advance(
    times: Floats, span: float, memories: Array, paces: Array, doubted: Floats
) -> tuple[Floats, Floats]:
    now, later = np.empty(len(times)), np.empty(len(times))
    memory = memories[0]
    for row in range(len(times)):
        if not np.isnan(times[row]):
            _take(times[row], span, memory, paces, doubted)
            if memory["doubts"] and _believes_the_gap(span, memory, paces):
                # Only the earliest is believed. A wrong time may be among those that followed it.
                count = memory["doubts"]
                first = 0
                while doubted[first] != memory["lowest_doubted"]:
                    first += 1
                memory["latest"] = max(memory["latest"], doubted[first])
                memory["doubts"] = 0
                for place in range(first + 1, count):
                    _take(doubted[place], span, memory, paces, doubted)
        now[row] = memory["latest"]
        later[row] = np.fmax(times[row], now[row])
    return now, later


class Clock:
    """Follows the latest event time that it can believe. `span` is the wait or window it serves.

    A step that is ordinary at the stream's recent pace is believed at once. A longer one may be
    a wrong time, so it is believed only when over 1,000 records in a row are past it, or when
    they show that the stream has slowed. The clock goes back only if it proves over a month ahead.

    >>> times = np.array([*range(30), 9999, 30, 31], np.float64)
    >>> Clock(3600).advance(times).now[-4:].tolist()
    [29.0, 29.0, 30.0, 31.0]
    """

    def __init__(self, span: float) -> None:
        self._span = float(span)
        self._memory = np.array([(np.nan, 0, 0, 0, 0, 0)], _MEMORY)
        self._paces = np.zeros(2, _PACE)
        self._doubted = np.zeros(LONGEST_BURST + 1)

    @property
    def now(self) -> float:
        return float(self._memory["latest"][0])

    def advance(self, times: Floats) -> Readings:
        """`times` is NaN for a record that has none."""
        return Readings(*_advance(times, self._span, self._memory, self._paces, self._doubted))

    def peek(self, times: Floats) -> Readings:
        """The readings for records that are only asked about. Changes nothing."""
        return Readings(np.full(len(times), self.now), np.fmax(times, self.now))

    def get_state(self) -> State:
        return {
            "memory": self._memory.copy(),
            "paces": self._paces.copy(),
            "doubted": self._doubted[: self._memory[0]["doubts"]].copy(),
        }

    def set_state(self, state: State) -> None:
        self._memory = state["memory"].copy()
        self._paces = state["paces"].copy()
        self._doubted[: len(state["doubted"])] = state["doubted"]

    @staticmethod
    def state_at(latest: float) -> State:
        """Of a clock that has long stood by this time, and has yet to learn the stream's pace."""
        clock = Clock(0)
        clock._memory[0] = latest, LONGEST_BURST + 1, 0, 0, 0, 0
        return clock.get_state()
