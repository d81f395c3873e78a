"""How the process as a whole is doing."""

import collections
import time

from streamlearn.contracts.sharing import TRAINER, place_of
from streamlearn.runtime.status import Status, Statuses

_KEPT_SAMPLES = 300


def problem_of(statuses: Statuses) -> str | None:
    """Why the process is not ready, if it is not. A worker with no partition is ready."""
    for partition, status in list(statuses.items()):
        if problem := status.problem():
            return problem if partition is None else f"{place_of(partition)}: {problem}"
    return None


def lag_of(statuses: list[Status]) -> int | None:
    lags = [lag for s in statuses if s.source and (lag := s.source.lag()) is not None]
    return sum(lags) if lags else None


class Throughput:
    """Throughput and lag over the last few minutes."""

    def __init__(self, statuses: Statuses) -> None:
        self._statuses = statuses
        self._time = time.monotonic()
        self._read: dict[int | None, int] = {}
        self.samples: collections.deque[tuple[float, float, int | None]] = collections.deque(
            maxlen=_KEPT_SAMPLES
        )

    def sample(self) -> None:
        statuses = {key: each for key, each in dict(self._statuses).items() if key != TRAINER}
        now = time.monotonic()
        read = {key: s.pipeline.counts.read for key, s in statuses.items() if s.pipeline}
        gained = sum(
            max(0, count - self._read.get(key, statuses[key].read_at_start or 0))
            for key, count in read.items()
        )
        self.samples.append(
            (time.time(), gained / (now - self._time), lag_of(list(statuses.values())))
        )
        self._time = now
        self._read = read
