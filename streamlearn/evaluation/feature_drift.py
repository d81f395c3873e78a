"""Compares each column's latest block of events with its recent past. It needs no label."""

import numpy as np

from streamlearn.aliases import JsonObject, State
from streamlearn.columnar.arrays import Ints
from streamlearn.evaluation.profiles import (
    LATEST,
    OPEN,
    PAST,
    PRESENT,
    WATCH,
    WIDTH,
    ZEROS,
    profile,
)
from streamlearn.features.schema.columns import Columns
from streamlearn.features.schema.table import Table

MOST_COLUMNS = 500


class FeatureDrift:
    """Watches the first `MOST_COLUMNS` columns."""

    def __init__(self, block: int) -> None:
        self._block = block
        self.events = 0
        self._profiles = np.zeros((0, 3, WIDTH))
        self._watches = np.zeros(0, WATCH)
        self._past = np.zeros(1)

    def observe(self, table: Table, steps: Ints, columns: Columns) -> None:
        """`steps` are the rows of the table that are new events."""
        if (extra := min(len(columns.names), MOST_COLUMNS) - len(self._watches)) > 0:
            self._profiles = np.pad(self._profiles, ((0, extra), (0, 0), (0, 0)))
            self._watches = np.append(self._watches, np.zeros(extra, WATCH))
        if columns.derived:
            self._watches["is_derived"][
                [n for n in columns.derived.values() if n < MOST_COLUMNS]
            ] = 1
        profile(
            steps,
            table.indptr,
            table.cells,
            table.entry_column,
            table.entry_type,
            table.entry_number,
            table.entry_number.view(np.int64),
            table.entry_text.data,
            table.entry_text.offsets,
            np.empty(len(table.entry_type), np.int32),
            self._profiles,
            self._profiles.reshape(-1),
            self._watches,
            self._past,
            self.events,
            self._block,
        )
        self.events += len(steps)

    def report(self, columns: Columns) -> list[JsonObject]:
        """Worst first. Until a block is complete, what there is of the first one stands in."""
        past_events = float(self._past[0])
        latest = LATEST if self.events >= self._block else OPEN
        found: list[JsonObject] = []
        presences = self._profiles[:, :, PRESENT].copy()
        presences[:, OPEN] += self._profiles[:, OPEN, : ZEROS + 1].sum(axis=1)
        for column in np.flatnonzero(
            presences.any(axis=1) | (self._watches["changes"] > 0)
        ).tolist():
            if columns.types[column] == "ignore" or column == columns.weight_column:
                continue
            watch = self._watches[column]
            present = presences[column].tolist()
            found.append(
                {
                    "name": columns.names[column],
                    "missing": 1 - present[latest] / min(self.events, self._block),
                    "missing_before": max(0, 1 - present[PAST] / past_events)
                    if past_events
                    else None,
                    "drift": float(watch["drift"]) if past_events else None,
                    "changes": int(watch["changes"]),
                    "last_change": _last_change(watch, columns.types[column] == "number"),
                }
            )
        return sorted(found, key=lambda own: (-(own["drift"] or 0), -own["missing"], own["name"]))

    def get_state(self) -> State:
        watches = {name: self._watches[name].copy() for name in WATCH.names or ()}
        return {
            "events": self.events,
            "profiles": self._profiles,
            "past": self._past,
            "watches": watches,
        }

    def set_state(self, state: State) -> None:
        self.events = state["events"]
        self._profiles = state["profiles"].copy()
        self._past = state["past"].copy()
        self._watches = np.zeros(len(self._profiles), WATCH)
        for name, values in state["watches"].items():
            self._watches[name] = values


def _last_change(watch: np.void, is_number: bool) -> JsonObject | None:
    if not watch["changes"]:
        return None
    has_means = is_number and watch["present"] and watch["present_before"]
    return {
        "predicted": int(watch["changed_at"]),
        "missing": 1 - float(watch["present"]),
        "missing_before": 1 - float(watch["present_before"]),
        "mean": float(watch["mean"]) if has_means else None,
        "mean_before": float(watch["mean_before"]) if has_means else None,
    }
