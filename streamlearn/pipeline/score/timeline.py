"""The changes of champion, drifts and rollbacks that the dashboard marks."""

from collections.abc import Sequence

import msgspec
import numpy as np

from streamlearn.aliases import JsonObject

_MOST_EVENTS = 2000
_KEPT_OF_EVENT = ("kind", "scored", "learner", "previous", "reset", "errors", "checkpoint_time")


class Timeline(msgspec.Struct):
    events: list[JsonObject] = []
    left_out: int = 0

    def note(self, events: Sequence[JsonObject]) -> None:
        for event in events:
            self.events.append({key: event[key] for key in _KEPT_OF_EVENT if key in event})
            if len(self.events) > _MOST_EVENTS:
                self._thin()

    def _thin(self) -> None:
        """Drops older events that are close to the one before, so every stretch keeps some."""
        older = self.events[: _MOST_EVENTS * 3 // 4]
        gaps = np.diff([event["scored"] for event in older], prepend=-np.inf)
        gaps[[event["kind"] == "rollback" for event in older]] = np.inf
        # Only every other one is at risk, or a crowded stretch would be emptied.
        dropped = set((1 + 2 * np.argsort(gaps[1::2], kind="stable")[: _MOST_EVENTS // 8]).tolist())
        self.events = [event for place, event in enumerate(self.events) if place not in dropped]
        self.left_out += len(dropped)
