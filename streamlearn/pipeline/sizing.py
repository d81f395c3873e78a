"""Says early what the stream's rate and the config's spans will come to, in memory and on disk."""

import logging

import numpy as np

from streamlearn.contracts.chunk import Chunk
from streamlearn.pipeline.pipeline import Pipeline
from streamlearn.text.wording import rounded, spelled_bytes
from streamlearn.values.event_times import EventTimes

log = logging.getLogger("streamlearn")

# The second look corrects a first that fell in a quiet or a busy hour.
_LOOKS_AFTER = (1000, 100_000)
_WORTH_CORRECTING = 2
_WORTH_SAYING = 1 << 20


class Sizing:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._event_times = EventTimes(pipeline.deployment.settings, pipeline.style)
        self._looks = list(_LOOKS_AFTER if pipeline.deployment.settings.reads_times else ())
        self._times = [np.zeros(0)]
        self._start = pipeline.counts
        self._said_rate: float | None = None

    def watch(self, chunk: Chunk) -> None:
        if not self._looks:
            return
        self._times.append(self._event_times(chunk))
        counts = self._pipeline.counts
        read = counts.read - self._start.read
        if read < self._looks[0]:
            return
        del self._looks[0]
        times = np.concatenate(self._times)
        self._times = [times] if self._looks else []
        if len(times := times[~np.isnan(times)]):
            # The middle half, which wrong times do not reach.
            low, high = np.percentile(times, [25, 75])
            if high > low:
                self._say((counts.predicted - self._start.predicted) / 2 / (high - low))

    def _say(self, rate: float) -> None:
        said = self._said_rate
        if said and said / _WORTH_CORRECTING < rate < said * _WORTH_CORRECTING:
            return
        windows = self._pipeline.derive.bytes_at(rate)
        parts = []
        if windows >= _WORTH_SAYING:
            parts.append(f"the windows will come to {spelled_bytes(windows)} of memory")
        if waits := self._pipeline.schedule.waits:
            memory, disk = waits.bytes_at(rate)
            if disk >= _WORTH_SAYING:
                parts.append(
                    f"the events that wait {waits.wait} for labels will come to "
                    f"{spelled_bytes(disk)} of disk and {spelled_bytes(memory)} of memory"
                )
        if parts:
            self._said_rate = rate
            log.info("At %s events a second, %s.", rounded(rate, 2), ", and ".join(parts))
