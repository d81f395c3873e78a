"""How far one side of a join has been seen to get. Silence is not evidence."""

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import Flags, Floats
from streamlearn.kernels.decorators import lean_kernel

_LATEST, _COMPLETE, _CAUGHT_UP, _LAST_OWN = range(4)


@lean_kernel
def _advance(
    is_own: Flags, times: Floats, now: Floats, wait: float, memory: Floats, out: Floats
) -> None:
    for row in range(len(times)):
        # At the start, and where the clock has gone back.
        if not np.isnan(now[row]) and not memory[_LATEST] <= now[row]:
            memory[_LATEST] = memory[_CAUGHT_UP] = now[row]
            memory[_COMPLETE] = min(memory[_COMPLETE], now[row])
        if is_own[row]:
            memory[_LAST_OWN] = times[row]
            time = times[row] if times[row] < now[row] else now[row]
            if time > memory[_LATEST]:
                if time >= memory[_CAUGHT_UP]:
                    memory[_COMPLETE] = memory[_LATEST]
                allowance = min((time - memory[_LATEST]) / 2, wait)
                memory[_CAUGHT_UP] = max(memory[_CAUGHT_UP], time + allowance)
                memory[_LATEST] = time
        out[row] = memory[_COMPLETE]


class FeedProgress:
    """A feed that comes back after a silence may date its whole backlog by when it sends it.

    So a record does not show that the feed is complete up to its time. That takes a later one,
    once the feed has had half as long as it was silent, and at most one wait, to catch up.
    """

    def __init__(self, wait: float) -> None:
        self._wait = wait
        self._memory = np.array([np.nan, -np.inf, np.nan, np.nan])

    @property
    def latest(self) -> float:
        """The time of its latest record, as far as the stream's clock bears that out."""
        return float(self._memory[_LATEST])

    @property
    def final(self) -> float:
        """How far it is complete, if it has ended and so has no backlog."""
        return float(np.nanmax(self._memory[[_COMPLETE, _LATEST, _LAST_OWN]]))

    def advance(self, is_own: Flags, times: Floats, now: Floats) -> Floats:
        """How far it is complete after each record of the stream. `is_own` marks its own."""
        complete = np.empty(len(times))
        _advance(is_own, times, now, self._wait, self._memory, complete)
        return complete

    def get_state(self) -> State:
        return {"memory": self._memory.copy()}

    def set_state(self, state: State) -> None:
        self._memory = state["memory"].copy()
