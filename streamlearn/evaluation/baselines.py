"""The guesses that a learner has to beat. They see labels when the learners do."""

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import Flags, Floats, grown
from streamlearn.evaluation.answers import Answers
from streamlearn.kernels.decorators import kernel

_COMMON, _LAST, _COUNT = range(3)


@kernel
def _guess(labels: Floats, learn: Flags, memory: Floats, counts: Floats, out: Floats) -> None:
    """With no `counts`, the common guess is the mean. A tie keeps the present majority."""
    common = memory[_COMMON]
    last = memory[_LAST]
    for row in range(len(labels)):
        out[0, row] = common
        out[1, row] = last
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


class Baselines:
    """The usual label so far, and the last one."""

    def __init__(self) -> None:
        self._memory = np.array([np.nan, np.nan, 0.0])
        self._counts = np.zeros(0)

    @property
    def class_counts(self) -> Floats:
        return self._counts

    def run(self, labels: Floats, learn: Flags, class_count: int) -> list[Answers]:
        self._counts = grown(self._counts, class_count)
        out = np.empty((2, len(labels)))
        _guess(labels, learn, self._memory, self._counts, out)
        return [Answers.plain(guesses) for guesses in out]

    def get_state(self) -> State:
        return {"memory": self._memory, "counts": np.trim_zeros(self._counts, "b")}

    def set_state(self, state: State) -> None:
        self._memory = state["memory"].copy()
        self._counts = state["counts"].copy()
