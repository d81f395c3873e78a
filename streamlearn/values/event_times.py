"""Event times, for ordering records before they are read."""

from __future__ import annotations

import numpy as np

from streamlearn.columnar.arrays import Bytes, Codes, Floats, Ints
from streamlearn.columnar.records import Records
from streamlearn.config.settings import Features, Settings
from streamlearn.contracts.chunk import Chunk
from streamlearn.kernels.decorators import lean_kernel
from streamlearn.text.folding import fold
from streamlearn.values.date_formats import numbers_in, plain_format
from streamlearn.values.dates import entry_seconds, parse_dates
from streamlearn.values.fields import fields_named


@lean_kernel
def _plain_times(
    data: Bytes, offsets: Ints, kinds: Codes, entries: Codes, is_unix: bool, out: Floats
) -> None:
    for row, entry in enumerate(entries):
        if entry >= 0:
            out[row] = entry_seconds(
                data, offsets[entry], offsets[entry + 1], kinds[entry], is_unix
            )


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
            label_times = self._times_in(join.time, chunk.records)
            times = np.where(
                (is_label | np.isnan(times)) & ~np.isnan(label_times), label_times, times
            )
        if chunk.times:
            # A label with no time of its own is put among the events by when it was sent.
            goes_by_source = np.isnan(times) & (is_label | (settings.time is None))
            times = np.where(goes_by_source, chunk.times(), times)
        return times

    def _times_in(self, field: str, records: Records) -> Floats:
        is_time = fields_named(tuple(records.fields), field)
        entry_of_row = records.find(is_time[records.entry_field])
        times = np.full(len(records), np.nan)
        if not len(timed := np.flatnonzero(entry_of_row >= 0)):
            return times
        entries = entry_of_row[timed].astype(np.int64)
        if (
            fold(field) not in self._formats
            and (first := numbers_in(records.texts(entries[:1]))[0]) > 0
        ):
            self._formats[fold(field)] = plain_format(first)
        format = self._formats.get(fold(field), "unix")
        if "%" not in format:
            values = records.entry_text
            _plain_times(
                values.data,
                values.offsets,
                records.entry_kind,
                entry_of_row,
                format == "unix",
                times,
            )
        if (is_unread := np.isnan(times[timed])).any():
            texts = records.texts(entries[is_unread])
            times[timed[is_unread]] = parse_dates(texts, self.style, format).seconds
        return times
