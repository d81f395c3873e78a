"""Event times, for ordering records before they are read."""

from __future__ import annotations

import numpy as np

from streamlearn.columnar.arrays import Floats
from streamlearn.config.settings import Settings
from streamlearn.contracts.chunk import Chunk
from streamlearn.features.schema.dates import parse_dates
from streamlearn.text.folding import fold


def event_times(settings: Settings, chunk: Chunk) -> Floats:
    """Each record's time, or NaN."""
    if settings.time is not None:
        times = _times_in(settings.time, settings, chunk)
    else:
        times = chunk.times() if chunk.times else np.full(len(chunk), np.nan)
    join = settings.label.join
    if join and join.time and chunk.is_label is not None and chunk.is_label.any():
        own = _times_in(join.time, settings, chunk)
        times = np.where(chunk.is_label & ~np.isnan(own), own, times)
    return times


def _times_in(field: str, settings: Settings, chunk: Chunk) -> Floats:
    records = chunk.records
    is_time = np.array([fold(name) == fold(field) for name in records.fields], bool)
    found = records.find(is_time[records.entry_field])
    times = np.full(len(chunk), np.nan)
    if len(timed := np.flatnonzero(found >= 0)):
        texts = records.entry_text.take(found[timed].astype(np.int64))
        times[timed] = parse_dates(texts, settings.features)[0]
    return times
