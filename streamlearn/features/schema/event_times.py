"""Event times, for ordering records before they are read."""

from __future__ import annotations

import numpy as np

from streamlearn.columnar.arrays import Floats
from streamlearn.config.settings import Settings
from streamlearn.contracts.chunk import Chunk
from streamlearn.features.schema.dates import parse_dates
from streamlearn.text.folding import fold


def event_times(settings: Settings, chunk: Chunk) -> Floats:
    """Each record's time, or NaN, for ordering records before they are read."""
    records = chunk.records
    if settings.time is None:
        return chunk.times() if chunk.times else np.full(len(chunk), np.nan)
    is_time = np.array([fold(name) == fold(settings.time) for name in records.fields], bool)
    found = records.find(is_time[records.entry_field])
    times = np.full(len(chunk), np.nan)
    timed = np.flatnonzero(found >= 0)
    if len(timed):
        texts = records.entry_text.take(found[timed].astype(np.int64))
        times[timed] = parse_dates(texts, settings.features)[0]
    return times
