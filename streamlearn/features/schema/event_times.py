"""Event times, for ordering records before they are read."""

from __future__ import annotations

import numpy as np

from streamlearn.columnar.arrays import Floats
from streamlearn.columnar.records import Records
from streamlearn.config.settings import Settings
from streamlearn.contracts.chunk import Chunk
from streamlearn.features.schema.date_formats import DateFormats
from streamlearn.features.schema.dates import parse_dates
from streamlearn.text.folding import fold


class EventTimes:
    """Gives each record's time, or NaN."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._dates = DateFormats(settings.features)

    def __call__(self, chunk: Chunk) -> Floats:
        if self._settings.time is not None:
            times = self._times_in(self._settings.time, chunk.records)
        else:
            times = chunk.times() if chunk.times else np.full(len(chunk), np.nan)
        join = self._settings.label.join
        if join and join.time and chunk.is_label is not None and chunk.is_label.any():
            own = self._times_in(join.time, chunk.records)
            times = np.where(chunk.is_label & ~np.isnan(own), own, times)
        return times

    def _times_in(self, field: str, records: Records) -> Floats:
        self._dates.note(records, [field])
        is_time = np.array([fold(name) == fold(field) for name in records.fields], bool)
        found = records.find(is_time[records.entry_field])
        times = np.full(len(records), np.nan)
        if len(timed := np.flatnonzero(found >= 0)):
            texts = records.entry_text.take(found[timed].astype(np.int64))
            times[timed] = parse_dates(texts, self._dates.style, self._dates.format_of(field))[0]
        return times
