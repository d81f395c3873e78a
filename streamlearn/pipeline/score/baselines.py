"""The guesses that a learner has to beat."""

import msgspec
import numpy as np

from streamlearn.columnar.arrays import Flags, Floats, grown
from streamlearn.config.tasks import Task
from streamlearn.kernels.decorators import kernel
from streamlearn.pipeline.recent_values import RecentValues, RecentValuesState

_LABELS_REMEMBERED = 2000
_COMMON, _LAST, _COUNT = range(3)


@kernel
def _guess(labels: Floats, learn: Flags, memory: Floats, counts: Floats, out: Floats) -> None:
    """With no `counts`, the common guess is the mean. A tie keeps the present majority."""
    common = memory[_COMMON]
    last = memory[_LAST]
    for row in range(len(labels)):
        out[0, row] = common
        out[len(out) - 1, row] = last
        if not learn[row]:
            continue
        last = labels[row]
        memory[_COUNT] += 1
        if len(counts):
            counts[int(last)] += 1
        if np.isnan(common) or (len(counts) and counts[int(last)] > counts[int(common)]):
            common = last
        elif not len(counts):
            common += (last - common) / memory[_COUNT]
    memory[_COMMON] = common
    memory[_LAST] = last


class BaselinesState(msgspec.Struct):
    memory: Floats
    class_counts: Floats
    labels: RecentValuesState | None = None


class Baselines:
    """The usual label so far and the last one. A regression also has the recent median."""

    def __init__(self, task: Task) -> None:
        self._count = len(task.baselines)
        self._quantile = task.quantile or 0.5
        self._memory = np.array([np.nan, np.nan, 0.0])
        self._labels = None if task.has_classes else RecentValues(_LABELS_REMEMBERED)
        self.class_counts = np.zeros(0)

    def guess(self, labels: Floats, is_scored: Flags, class_count: int, answers: Floats) -> None:
        """Fills in the last rows of the answers. They see labels when the learners do."""
        if class_count > self.class_counts.size:
            self.class_counts = grown(self.class_counts, class_count)
        out = answers[-self._count :]
        _guess(labels, is_scored, self._memory, self.class_counts, out)
        if recent := self._labels:
            for steps in recent.take_in(np.where(is_scored, labels, np.nan)):
                out[1, steps] = recent.quantile(self._quantile)

    def get_state(self) -> BaselinesState:
        labels = self._labels.get_state() if self._labels else None
        return BaselinesState(self._memory, np.trim_zeros(self.class_counts, "b"), labels)

    def set_state(self, state: BaselinesState) -> None:
        self._memory = state.memory.copy()
        self.class_counts = state.class_counts.copy()
        if self._labels and state.labels:
            self._labels.set_state(state.labels)
