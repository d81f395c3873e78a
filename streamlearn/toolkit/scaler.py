"""Standardises numbers for linear models, in a way that outliers cannot ruin."""

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import Codes, Flags, Floats, Ints, grown
from streamlearn.contracts.batch import Batch
from streamlearn.kernels.decorators import kernel, lean_kernel

_HUGE = 1e150
_WIDEST_SCORE = 10.0
_WIDEST_UPDATE = 30.0
_ABSURD_SCORE = 1000.0
_FIRST_HANDOVER = 16
_LONGEST_HANDOVER = 65536
_NO_FLAGS = np.zeros(0, np.bool_)


@kernel
def _scale(
    indptr: Ints,
    indices: Codes,
    values: Floats,
    learn: Flags,
    columns: Codes,
    stats: Floats,
    is_sound: Flags,
) -> None:
    """`stats[column]` holds two generations of (count, mean, sum of squares).

    The older one scales, and is retired whenever the younger has caught up with it. So the
    statistics follow drift, and forget a wild value that came before there was anything to
    compare it with.
    """
    for row in range(len(learn)):
        for cell in range(indptr[row], indptr[row + 1]):
            column = columns[indices[cell]]
            if column < 0:
                continue
            value = min(max(values[cell], -_HUGE), _HUGE)
            count = stats[column, 0, 0]
            mean = stats[column, 0, 1]
            spread = np.sqrt(stats[column, 0, 2] / count) if count else 0.0
            score = (value - mean) / spread if spread > 0 else 0.0
            values[cell] = min(max(score, -_WIDEST_SCORE), _WIDEST_SCORE)
            if not learn[row]:
                continue
            if count >= _FIRST_HANDOVER and abs(score) > _ABSURD_SCORE:
                # It is left out, but halves the weight of the past, so a lasting change gets in.
                for age in range(2):
                    stats[column, age, 0] /= 2
                    stats[column, age, 2] /= 2
                if len(is_sound):
                    is_sound[row] = False
                continue
            if count >= _FIRST_HANDOVER and abs(score) > _WIDEST_UPDATE:
                value = mean + np.sign(score) * _WIDEST_UPDATE * spread
            for age in range(2):
                stats[column, age, 0] += 1
                gap = value - stats[column, age, 1]
                stats[column, age, 1] += gap / stats[column, age, 0]
                stats[column, age, 2] += gap * (value - stats[column, age, 1])
            young = stats[column, 1, 0]
            if young >= min(max(_FIRST_HANDOVER, 2 * (count + 1 - young)), _LONGEST_HANDOVER):
                for part in range(3):
                    stats[column, 0, part] = stats[column, 1, part]
                    stats[column, 1, part] = 0.0


def _scaled(
    raw: Batch, number_columns: Codes, learn: Flags, stats: Floats, is_sound: Flags = _NO_FLAGS
) -> Floats:
    values = raw.values.copy()
    _scale(raw.indptr, raw.indices, values, learn, number_columns, stats, is_sound)
    return values


@lean_kernel
def _highest(columns: Codes) -> int:
    highest = -1
    for column in columns:
        highest = max(highest, column)
    return highest


class Scaler:
    """Turns each number into a standard score, by the rows that were learned before its own.

    >>> scaler, columns = Scaler(), np.array([0], np.int32)
    >>> for size in (10.0, 20.0):
    ...     row = Batch.of_record({"size": size})
    ...     _ = scaler.apply(row.changed(learn=row.predict), columns)
    >>> scaler.peek(Batch.of_record({"size": 25.0}), columns).values.tolist()
    [2.0]
    """

    def __init__(self) -> None:
        self._stats = np.zeros((0, 2, 3))

    def apply(self, raw: Batch, number_columns: Codes) -> Batch:
        """`number_columns` gives the column of each feature that is a number, and -1 otherwise."""
        return raw.changed(values=self.scale(raw, number_columns), input="numeric", texts=dict)

    def scale(self, raw: Batch, number_columns: Codes, is_sound: Flags = _NO_FLAGS) -> Floats:
        """Like `apply`, but gives only the values.

        `is_sound` may have a flag for each row. It is cleared where a learned row has a number
        that lies over 1,000 deviations from its mean.
        """
        highest = _highest(number_columns)
        if highest < 0:
            return raw.values
        self._stats = grown(self._stats, highest + 1)
        return _scaled(raw, number_columns, raw.learn, self._stats, is_sound)

    def peek(self, raw: Batch, number_columns: Codes) -> Batch:
        stats = grown(self._stats, _highest(number_columns) + 1)
        values = _scaled(raw, number_columns, np.zeros(len(raw), np.bool_), stats)
        return raw.changed(values=values, input="numeric", texts=dict)

    def get_state(self) -> State:
        used = np.flatnonzero(self._stats[:, 0, 0])
        return {"columns": used, "stats": self._stats[used]}

    def set_state(self, state: State) -> None:
        self._stats = np.zeros((int(state["columns"].max(initial=-1)) + 1, 2, 3))
        self._stats[state["columns"]] = state["stats"]
