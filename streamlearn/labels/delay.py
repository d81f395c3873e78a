"""Back-tests labelled records as if each label came later."""

import numpy as np

from streamlearn.columnar.arrays import Floats, Ints
from streamlearn.columnar.strings import Strings
from streamlearn.config.values import Span
from streamlearn.features.schema.rows import Rows
from streamlearn.labels.join_kernel import EVENT, NONE, PASSING_EVENT, Arrivals, Rules
from streamlearn.labels.waiting_scheduler import UNLIMITED, WaitingScheduler
from streamlearn.parts import PartFolder


class LabelDelay(WaitingScheduler):
    """A join whose events come with their labels, and hold them until their waits end.

    As in river, a label that is due at an event's very moment is learned before that event.
    """

    def __init__(self, delay: Span, folder: PartFolder) -> None:
        super().__init__(delay, folder, matches_ids=False)

    def _rules(self, rows: Rows) -> Rules:
        return Rules(keeps_last=True, otherwise=np.nan, room=UNLIMITED)

    def _arrivals(self, rows: Rows, active: Ints) -> tuple[Arrivals, Strings]:
        (now, times), counts = self._advance(rows, active)
        labels = rows.labels[active]
        moments = np.fmax(now, -np.inf) if self.wait.in_time else counts.astype(np.float64)
        cutoffs = np.nextafter(moments - self.wait.amount, np.inf)
        arrivals = Arrivals(
            rows=active,
            kinds=np.where(np.isnan(labels), PASSING_EVENT, EVENT).astype(np.int32),
            keys=np.full(len(active), NONE, np.int32),
            labels=labels,
            is_reused=np.zeros(len(active), np.bool_),
            own_times=rows.times[active],
            now=now,
            times=times,
            counts=counts,
            event_cutoffs=cutoffs,
            label_cutoffs=cutoffs,
        )
        return arrivals, Strings.of_bytes([])

    def _final_cutoff(self) -> float:
        return np.inf

    def _known_at(self, began: Floats, now: Floats) -> Floats:
        return began + self.wait.amount if self.wait.in_time else super()._known_at(began, now)
