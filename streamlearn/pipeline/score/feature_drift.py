"""Compares each column's latest block of events with its recent past. It needs no label."""

import msgspec
import numpy as np

from streamlearn.aliases import JsonObject
from streamlearn.columnar.arrays import Floats, Ints
from streamlearn.columnar.table import Table
from streamlearn.pipeline.read import Columns
from streamlearn.pipeline.score.profiles import (
    LATEST,
    OPEN,
    PAST,
    PRESENT,
    PROFILES,
    WATCH,
    WIDTH,
    ZEROS,
    profile,
)

MOST_COLUMNS = 500


class FeatureDriftState(msgspec.Struct):
    events: int
    profiles: Floats
    past: Floats
    watches: dict[str, Floats]


class FeatureDrift:
    """Watches the first `MOST_COLUMNS` columns."""

    def __init__(self, block: int) -> None:
        self._block = block
        self.events = 0
        self._profiles = np.zeros((0, PROFILES, WIDTH))
        self._watches = np.zeros(0, WATCH)
        self._past = np.zeros(1)
        self._made_for: tuple[int, int] | None = None

    def observe(self, table: Table, steps: Ints, columns: Columns) -> None:
        """`steps` are the rows of the table that are new events."""
        if self._made_for != (counts := (len(columns.names), len(columns.derived))):
            self._made_for = counts
            self._make_room(columns)
        profile(
            steps,
            table.indptr,
            table.cells,
            table.entry_column,
            table.entry_type,
            table.entry_number,
            table.entry_number.view(np.int64),
            table.text_data,
            table.text_offsets,
            np.empty(table.entry_type.size, np.int32),
            self._profiles,
            self._profiles.reshape(-1),
            self._watches,
            self._past,
            self.events,
            self._block,
        )
        self.events += steps.size

    def _make_room(self, columns: Columns) -> None:
        if (extra := min(len(columns.names), MOST_COLUMNS) - len(self._watches)) > 0:
            self._profiles = np.pad(self._profiles, ((0, extra), (0, 0), (0, 0)))
            self._watches = np.append(self._watches, np.zeros(extra, WATCH))
        self._watches["is_derived"][[n for n in columns.derived.values() if n < MOST_COLUMNS]] = 1

    def report(self, columns: Columns) -> list[JsonObject]:
        """The input's columns, worst first, and then the derived ones.

        Until a block is complete, what there is of the first one stands in.
        """
        past_events = float(self._past[0])
        latest = LATEST if self.events >= self._block else OPEN
        reports: list[JsonObject] = []
        presences = self._profiles[:, :, PRESENT].copy()
        presences[:, OPEN] += self._profiles[:, OPEN, : ZEROS + 1].sum(axis=1)
        for column in np.flatnonzero(
            presences.any(axis=1) | (self._watches["changes"] > 0)
        ).tolist():
            if columns.types[column] == "ignore" or column == columns.weight_column:
                continue
            watch = self._watches[column]
            present = presences[column].tolist()
            reports.append(
                {
                    "name": columns.names[column],
                    "is_derived": bool(watch["is_derived"]),
                    "missing": 1 - present[latest] / min(self.events, self._block),
                    "missing_before": max(0, 1 - present[PAST] / past_events)
                    if past_events
                    else None,
                    "drift": float(watch["drift"]) if past_events else None,
                    "changes": int(watch["changes"]),
                    "last_change": _last_change(watch, columns.types[column] == "number"),
                }
            )
        return sorted(
            reports,
            key=lambda report: (
                report["is_derived"],
                -(report["drift"] or 0),
                -report["missing"],
                report["name"],
            ),
        )

    def get_state(self) -> FeatureDriftState:
        watches = {name: self._watches[name].copy() for name in WATCH.names or ()}
        return FeatureDriftState(self.events, self._profiles, self._past, watches)

    def set_state(self, state: FeatureDriftState) -> None:
        self._made_for = None
        self.events = state.events
        self._profiles = state.profiles.copy()
        self._past = state.past.copy()
        self._watches = np.zeros(len(self._profiles), WATCH)
        for name, values in state.watches.items():
            self._watches[name] = values


def _last_change(watch: np.void, is_number: bool) -> JsonObject | None:
    if not watch["changes"]:
        return None
    has_means = is_number and watch["present"] and watch["present_before"]
    return {
        "predicted": int(watch["changed_at"]),
        "is_ongoing": bool(watch["is_ongoing"]),
        "missing": 1 - float(watch["present"]),
        "missing_before": 1 - float(watch["present_before"]),
        "mean": float(watch["mean"]) if has_means else None,
        "mean_before": float(watch["mean_before"]) if has_means else None,
    }
