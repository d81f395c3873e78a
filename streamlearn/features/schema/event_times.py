"""Event times, for ordering records before they are read."""

from __future__ import annotations

import numpy as np

from streamlearn.columnar.arrays import Floats
from streamlearn.columnar.records import Records
from streamlearn.config.settings import Features, Settings
from streamlearn.contracts.chunk import Chunk
from streamlearn.features.schema.date_formats import numbers_in, plain_format
from streamlearn.features.schema.dates import parse_dates
from streamlearn.text.folding import fold


class EventTimes:
    """Gives each record's time, or NaN. Whether it is ambiguous is for the read stage to say."""

    def __init__(self, settings: Settings, style: Features | None = None) -> None:
        self._settings = settings
        self.style = style or settings.features
        self._formats = {fold(name): format for name, format in self.style.date_formats.items()}

    def __call__(self, chunk: Chunk) -> Floats:
        settings = self._settings
        join = settings.label.join
        times = np.full(len(chunk), np.nan)
        if settings.time is not None:
            times = self._times_in(settings.time, chunk.records)
        is_label = np.zeros(len(chunk), np.bool_) if chunk.is_label is None else chunk.is_label
        if join and join.time:
            own = self._times_in(join.time, chunk.records)
            times = np.where((is_label | np.isnan(times)) & ~np.isnan(own), own, times)
        if chunk.times:
            # A label with no time of its own is put among the events by when it was sent.
            goes_by_source = np.isnan(times) & (is_label | (settings.time is None))
            times = np.where(goes_by_source, chunk.times(), times)
        return times

    def _times_in(self, field: str, records: Records) -> Floats:
        is_time = np.array([fold(name) == fold(field) for name in records.fields], bool)
        found = records.find(is_time[records.entry_field])
        times = np.full(len(records), np.nan)
        if len(timed := np.flatnonzero(found >= 0)):
            texts = records.entry_text.take(found[timed].astype(np.int64))
            if (
                fold(field) not in self._formats
                and (number := numbers_in(texts.slice(0, 1))[0]) > 0
            ):
                self._formats[fold(field)] = plain_format(number)
            format = self._formats.get(fold(field), "unix")
            times[timed] = parse_dates(texts, self.style, format).seconds
        return times
