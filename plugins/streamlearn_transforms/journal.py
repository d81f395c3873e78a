"""Saves a long history as one snapshot and the steps since, so that only those are written."""

import numpy as np

from streamlearn import Frozen, State
from streamlearn_transforms.decay import DecayedHistory
from streamlearn_transforms.history import EventHistory
from streamlearn_transforms.layout import WindowSteps

_WORTH_FREEZING = 1 << 20
_ARRAY_OVERHEAD = 128


class HistoryLog:
    """A new snapshot is taken once the steps outweigh the history twice over."""

    def __init__(self, history: EventHistory | DecayedHistory) -> None:
        self._history = history
        self._forget()

    def _forget(self) -> None:
        self._snapshot: Frozen | None = None
        self._frozen: list[Frozen] = []
        self._frozen_bytes = 0
        self._recent: list[WindowSteps] = []
        self._recent_bytes = 0

    def note(self, steps: WindowSteps) -> None:
        """The history has just run them."""
        if self._snapshot:
            steps = WindowSteps(*[column[steps.adds] for column in steps])
            steps.reads[:] = False
            self._recent.append(steps)
            self._recent_bytes += _size(steps)
            if self._frozen_bytes + self._recent_bytes > 2 * self._history.bytes_held():
                self._forget()

    def get_state(self) -> State:
        if self._snapshot is None:
            if self._history.bytes_held() < _WORTH_FREEZING:
                return self._history.get_state()
            self._snapshot = Frozen(self._history.get_state())
        if self._recent:
            joined = WindowSteps(*map(np.concatenate, zip(*self._recent, strict=True)))
            self._recent = [joined]
            self._recent_bytes = _size(joined)
        if self._recent_bytes >= _WORTH_FREEZING:
            self._frozen.append(Frozen(self._recent.pop()._asdict()))
            self._frozen_bytes += self._recent_bytes
            self._recent_bytes = 0
        return {
            "snapshot": self._snapshot,
            "frozen_steps": list(self._frozen),
            "steps": [steps._asdict() for steps in self._recent],
        }

    def set_state(self, state: State) -> None:
        self._forget()
        if "steps" not in state:
            self._history.set_state(state)
            return
        if state["snapshot"]:
            self._history.set_state(state["snapshot"].get())
        self._snapshot = state["snapshot"]
        self._frozen = list(state["frozen_steps"])
        for frozen in self._frozen:
            steps = WindowSteps(**frozen.get())
            self._history.run(steps)
            self._frozen_bytes += _size(steps)
        for recent in state["steps"]:
            self._history.run(WindowSteps(**recent))
            self.note(WindowSteps(**recent))


def _size(steps: WindowSteps) -> int:
    return sum([array.nbytes + _ARRAY_OVERHEAD for array in steps])
