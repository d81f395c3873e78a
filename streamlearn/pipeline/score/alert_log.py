"""How many events were predicted positive, when, and for anomalies which. It needs no label."""

import msgspec
import numpy as np

from streamlearn.aliases import Json
from streamlearn.columnar.arrays import Floats, Ints
from streamlearn.columnar.coded import Coded
from streamlearn.columnar.steps import Steps
from streamlearn.config.settings import Settings
from streamlearn.kernels.decorators import kernel
from streamlearn.pipeline.answers import PUBLISHED, Answers
from streamlearn.pipeline.derive import published_ids
from streamlearn.pipeline.read import Rows
from streamlearn.pipeline.score import curves
from streamlearn.pipeline.score.history import History, HistoryState
from streamlearn.toolkit.clock import DAY

_LISTED = 200
_LINES = [curves.line_name(name, PUBLISHED) for name in ("alert_rate", curves.ANSWERED)]


class Alert(msgspec.Struct, frozen=True):
    id: Json
    event: int
    """How many had been predicted, with this one."""
    time: float | None
    score: float


class AlertLogState(msgspec.Struct):
    history: HistoryState
    latest: list[Alert]


@kernel
def _lines(predicted: Floats, steps: Ints) -> Floats:
    """Whether each is an alert, and whether it has an answer at all."""
    lines = np.empty((2, len(steps)))
    for number, step in enumerate(steps):
        lines[0, number], lines[1, number] = predicted[step] == 1, predicted[step] >= 0
    return lines


class AlertLog:
    def __init__(self, settings: Settings) -> None:
        self._history = History(_LINES)
        self._lists = not settings.task.is_supervised
        self._has_id = settings.id is not None
        self._window = settings.metrics.window
        self.latest: list[Alert] = []

    def observe(self, rows: Rows, steps: Steps, published: Answers, times: Floats) -> None:
        shown = steps.predicted_steps
        lines = _lines(published.predicted, shown)
        if self._lists and (places := np.flatnonzero(lines[0])[-_LISTED:]).size:
            ids = published_ids(rows, steps, self._has_id)
            listed = ids.at(ids.index[places]) if isinstance(ids, Coded) else ids[places]
            for id, place in zip(listed.tolist(), places.tolist(), strict=True):
                time = float(times[shown[place]])
                score = float(published.probabilities[shown[place], 1])
                event = self._history.rows + place + 1
                self.latest.append(Alert(id, event, time if np.isfinite(time) else None, score))
            del self.latest[:-_LISTED]
        self._history.extend(lines, times[shown])

    @property
    def count(self) -> int:
        return int(self._history.sums(_LINES[0]).sum())

    @property
    def events(self) -> int:
        return self._history.rows

    def events_a_day(self) -> float | None:
        """Over the later half of the stream."""
        if (dates := self._history.dates()) is None:
            return None
        ends, middle = self._history.ends(), len(dates) // 2
        seconds = dates[-1] - dates[middle]
        return float(DAY * (ends[-1] - ends[middle]) / seconds) if seconds else None

    def curve(self) -> curves.Curve:
        # Long enough for about 50 alerts, or the line shows only chance.
        window = max(self._window, 50 * self.events // max(1, self.count))
        curve = curves.of_history(self._history, "alert_rate", [PUBLISHED], window)
        return msgspec.structs.replace(curve, needs_labels=False)

    def get_state(self) -> AlertLogState:
        return AlertLogState(self._history.get_state(), list(self.latest))

    def set_state(self, state: AlertLogState) -> None:
        self._history.set_state(state.history)
        self.latest = list(state.latest)
