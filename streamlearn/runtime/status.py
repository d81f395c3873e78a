"""What a running pipeline shows to other threads."""

import bisect
import collections
import contextlib
import math
import threading
from collections.abc import Callable, Iterator

from streamlearn.aliases import JsonObject
from streamlearn.contracts.output import Output
from streamlearn.contracts.source import HostedSource
from streamlearn.pipeline.pipeline import Pipeline
from streamlearn.runtime.logs import RecentWarnings
from streamlearn.runtime.posted_records import PostedRecords, Replies
from streamlearn.runtime.table_feed import TableFeed
from streamlearn.runtime.trouble import Trouble

LATENCY_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)
_RECENT_LETTERS = 20
_SHOWN_OF_LETTER = 300


class Status:
    def __init__(self) -> None:
        self.pipeline: Pipeline | None = None
        """Use it only inside `exclusive()`."""
        self.source: HostedSource | None = None
        self.posted_records: PostedRecords | None = None
        self.tables: TableFeed | None = None
        self.deliver: Callable[[Replies], None] = lambda replies: None
        """Set by the server, which passes them on."""
        self.last_asked = -math.inf
        """When `/predict` was, by the monotonic clock."""
        self.phase: str | None = "starting"
        """Why the pipeline is not ready, or None if it is."""
        self.trouble = Trouble()
        self.has_ended = False
        """Whether the input has."""
        self.checkpoint_time: float | None = None
        self.checkpoint_failures = 0
        self.checkpoint_pause: float | None = None
        """The seconds that the latest took to prepare."""
        self.checkpoint_write: float | None = None
        """And then to store."""
        self.read_at_start: int | None = None
        self._at_start: dict[str, int] = {}
        self._since_start: dict[str, int] = {}
        self.dead_letters: collections.deque[JsonObject] = collections.deque(maxlen=_RECENT_LETTERS)
        self.latency_counts = [0] * (len(LATENCY_BOUNDS) + 1)
        self.latency_sum = 0.0
        self._turnstile = threading.Lock()
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        # The turnstile gives a waiting thread its turn, which a busy loop would otherwise retake.
        with self._turnstile:
            self._lock.acquire()
        try:
            yield
        finally:
            self._lock.release()

    @property
    def is_busy(self) -> bool:
        return self._lock.locked()

    def stand_by(self) -> None:
        with self.exclusive():
            self.pipeline = self.source = self.posted_records = self.tables = None
        self.phase = "standby: it keeps up with the elected copy, and takes over if that one stops"

    def note_start(self, pipeline: Pipeline) -> None:
        self.read_at_start = pipeline.counts.read
        self._at_start = pipeline.totals()

    def since_start(self, pipeline: Pipeline) -> dict[str, int]:
        """Counts that start at 0 and never fall, even when a lost connection undoes some work."""
        for name, total in pipeline.totals().items():
            gained = total - self._at_start.get(name, 0)
            self._since_start[name] = max(gained, self._since_start.get(name, 0))
        return dict(self._since_start)

    def outage(self) -> str | None:
        """Why no record can be taken in just now."""
        source = self.source
        return self.phase or (source.problem() if source else None)

    def problem(self) -> str | None:
        """Why the run is not ready."""
        pipeline = self.pipeline
        if (outage := self.outage()) or pipeline is None:
            return outage
        if pipeline.none_learns:
            return "no learner can learn: see the log"
        return self.trouble.problem(pipeline.counts.read)

    def note_batch(self, seconds: float) -> None:
        self.latency_counts[bisect.bisect_left(LATENCY_BOUNDS, seconds)] += 1
        self.latency_sum += seconds

    def note_dead_letters(self, output: Output) -> None:
        """Never the record itself, which may hold what the config ignores because it is private."""
        for letter in output.dicts()[-_RECENT_LETTERS:]:
            shown = {key: letter[key][:_SHOWN_OF_LETTER] for key in ("position", "reason")}
            self.dead_letters.append(shown)


class Statuses(dict[int | None, Status]):
    """The status of each partition that runs here, or under None that of the only pipeline."""

    def __init__(self) -> None:
        super().__init__()
        self.warnings = RecentWarnings()
