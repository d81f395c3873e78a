"""Tells when a run is up, but is of no use: it rejects most records, or no learner answers."""

import math
import time

import numpy as np

from streamlearn.columnar.arrays import Flags, Ints

_RECENT_RECORDS = 100
_FEWEST_REJECTED = 10
_UNANSWERED_IN_A_ROW = 5
# A load balancer sends nothing to a run that is not ready, so it has to get another try.
_REMEMBERED_SECONDS = 60


class Trouble:
    def __init__(self) -> None:
        self._rejected = np.zeros(0, np.int64)
        self._rejected_at = -math.inf
        self._unanswered_in_a_row = 0
        self._has_answered = False
        self._answered_at = -math.inf

    def note_rejections(self, positions: Ints) -> None:
        """Each is the number of records that were read before it."""
        earlier = self._rejected[self._rejected < positions[0]]
        self._rejected = np.append(earlier, positions)[-_RECENT_RECORDS:]
        self._rejected_at = time.monotonic()

    def note_answers(self, count: int, is_unanswered: Flags | None) -> None:
        """Of so many records, from the stream or from `/predict`."""
        answered = range(count) if is_unanswered is None else np.flatnonzero(~is_unanswered)
        if len(answered):
            self._has_answered = True
            self._unanswered_in_a_row = count - 1 - int(answered[-1])
        else:
            self._unanswered_in_a_row += count
        self._answered_at = time.monotonic()

    @property
    def none_answers(self) -> bool:
        """One odd record does not show that, unless it is all that this process has had."""
        return self._unanswered_in_a_row >= (_UNANSWERED_IN_A_ROW if self._has_answered else 1)

    def problem(self, read: int) -> str | None:
        lately = time.monotonic() - _REMEMBERED_SECONDS
        if self.none_answers and self._answered_at > lately:
            return "no learner works: see the log"
        recent = min(read, _RECENT_RECORDS)
        rejected = np.count_nonzero(self._rejected >= read - recent)
        if self._rejected_at > lately and rejected >= _FEWEST_REJECTED and 2 * rejected > recent:
            return f"{rejected} of the last {recent} records were rejected"
        return None
