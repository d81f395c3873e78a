"""How fast a partition reads its input, and how thinly the trainer samples.

These go by the clock. So what they decide is journalled, and a replay does not ask them.
"""

import collections
import math
import statistics
import time

import numpy as np

from streamlearn.columnar.arrays import NO_FLOATS, Floats
from streamlearn.config.settings import Settings
from streamlearn.contracts.sharing import Unread
from streamlearn.pipeline.shared.messages import LIVE, Watermark
from streamlearn.pipeline.shared.sent_records import AT_ONCE
from streamlearn.toolkit.clock import DAY

_LONGEST_LIVE_LAG = 5000
_MOST_AHEAD = 20_000
_FEWEST_AHEAD = 50
_READ_FOR_EACH_AHEAD = 20
# A label reaches its windows a round late. Theirs are short rounds, for all partitions together.
_AHEAD_OF_LABEL_WINDOWS = 2000
_ROUNDS_IN_A_WAIT = 14
# A round takes a second or so, and must cover more than that to gain on live traffic.
_SHORTEST_LEAD_WHEN_CATCHING_UP = 10.0
_SECONDS_TO_HEAR_FROM_OTHERS = 1.0
_MOST_SECONDS_BEHIND = 20.0
_SECONDS_OF_A_SAMPLED_BATCH = 4.0
_THINNEST = 1024
_FEWEST_TIMED = 20
_FEWEST_TIMINGS = 3
_BATCHES_TIMED = 9
_SECONDS_OF_ANY_BATCH = 0.005
_KEPT_OF_PROGRESS = 0.9
# The seconds that it takes to learn a second of the stream.
_HIGHEST_LOAD = 0.5
_LOAD_WHEN_CATCHING_UP = 0.1


class InputPace:
    """Live records are read as they come. A backlog is read a round before it is scored."""

    def __init__(self, settings: Settings, partitions: int, has_label_windows: bool) -> None:
        label = settings.label
        wait = label.join.wait if label.join else label.delay
        self._lead = float(wait.amount) / _ROUNDS_IN_A_WAIT if wait else 0.0
        self._most = min(_MOST_AHEAD, settings.batch.size)
        self._most_past_the_lead = (
            max(_FEWEST_AHEAD, _AHEAD_OF_LABEL_WINDOWS // partitions)
            if has_label_windows
            else _MOST_AHEAD
        )
        self._ahead = NO_FLOATS
        """The times of the records that have been read, and that the trainer has not passed."""
        self._round_began: Watermark | None = None
        """Where the input stood then, and the round's number."""
        self._read_in_the_round = 0
        self._not_before = 0.0
        self._waits_for_more_than: Watermark | None = None
        """The trainer's, if nothing more can be read until that moves."""
        self.watermark: Watermark | None = None
        """For the batch that was last admitted. None until it is known."""
        self._turns: Floats | None = None

    def admit(self, unread: Unread, trainer: Watermark, read: int, was: Watermark) -> int:
        """How many records to take now. `was` is the watermark that others last heard."""
        was, self._turns = self.watermark or was, None
        if not unread.lag:
            self._go_live()
            return 0
        if trainer == self._waits_for_more_than:
            return 0
        if not (first := unread.times(1)).size:
            return 0
        is_old = first[0] < time.time() - DAY
        if not (is_old or unread.is_catching_up or unread.lag > _LONGEST_LIVE_LAG):
            self._go_live()
            return unread.times(self._most).size
        fewest = min(max(_FEWEST_AHEAD, read // _READ_FOR_EACH_AHEAD), self._most_past_the_lead)
        if is_old and was == LIVE and unread.lag > _FEWEST_AHEAD:
            # The other partitions may be about to find a backlog too.
            self._not_before = time.monotonic() + _SECONDS_TO_HEAR_FROM_OTHERS
        if time.monotonic() < self._not_before:
            self.watermark = Watermark(float(first[0]), trainer.round)
            return 0
        lead = self._lead if is_old else max(self._lead, _SHORTEST_LEAD_WHEN_CATCHING_UP)
        return self._admit_of_a_backlog(unread, trainer, fewest, lead, was)

    def turns(self, records: int) -> Floats:
        """For that batch's records, of which one message may have given two."""
        if self._turns is None:
            return np.full(records, AT_ONCE)
        return self._turns[np.arange(records) * self._turns.size // records]

    def _go_live(self) -> None:
        self.watermark = LIVE
        self._ahead, self._round_began = NO_FLOATS, None

    def _admit_of_a_backlog(
        self, unread: Unread, trainer: Watermark, fewest: int, lead: float, was: Watermark
    ) -> int:
        is_passed = was.time <= trainer.time
        self._ahead = NO_FLOATS if is_passed else self._ahead[self._ahead > trainer.time]
        if self._round_began is None or self._round_began.round != trainer.round:
            self._round_began, self._read_in_the_round = Watermark(was.time, trainer.round), 0

        def left_of(a_round: int) -> int:
            return min(a_round - self._read_in_the_round, 2 * a_round - self._ahead.size)

        room = max(0, min(self._most, left_of(_MOST_AHEAD)))
        times = unread.times(room + 1)
        latest = min(self._round_began.time, trainer.time + lead) + lead
        count = min(
            room, times.size, max(left_of(fewest), int(times.searchsorted(latest, "right")))
        )
        self._read_in_the_round += count
        self._turns = times[:count]
        is_held_up = not count and not is_passed
        self._waits_for_more_than = trainer if is_held_up else None
        if count == unread.lag:
            self._go_live()
        elif count or trainer.round != was.round or self.watermark is None or is_passed:
            self._ahead = np.append(self._ahead, times[:count])
            self.watermark = Watermark(float(times[min(count, times.size - 1)]), trainer.round)
        return count


class TrainerPace:
    """Samples only where the stream will not wait: never on a backlog of old records."""

    def __init__(self, seconds_an_example: float = 0.0) -> None:
        self.seconds_an_example = seconds_an_example
        self._timings: collections.deque[float] = collections.deque(maxlen=_BATCHES_TIMED)
        self._one_in = 1
        self._examples = self._event_seconds = 0.0
        """Of a backlog's recent rounds."""

    def note_batch(self, examples: int, seconds: float) -> None:
        """It goes by the median, since a batch may have waited for a refit or for the compiler."""
        if examples >= _FEWEST_TIMED:
            self._timings.append(max(0.0, seconds - _SECONDS_OF_ANY_BATCH) / examples)
            if len(self._timings) >= _FEWEST_TIMINGS:
                self.seconds_an_example = statistics.median_low(self._timings)

    def note_progress(self, examples: int, event_seconds: float) -> None:
        """So many came of that stretch of a backlog, before any sampling."""
        if 0 <= event_seconds < DAY:
            self._examples = _KEPT_OF_PROGRESS * self._examples + examples
            self._event_seconds = _KEPT_OF_PROGRESS * self._event_seconds + event_seconds

    def one_in(self, unread: Unread, examples: int, reached: Watermark) -> int:
        if reached != LIVE and not time.time() - DAY < reached.time:
            return 1
        waiting = examples * (1 + unread.unfetched_messages / max(1, len(unread.keys)))
        # It takes a burst whole. Once it has had to sample, short batches keep the model fresh.
        allowed = _MOST_SECONDS_BEHIND if self._one_in == 1 else _SECONDS_OF_A_SAMPLED_BATCH
        one_in = 1 + int(waiting * self.seconds_an_example / allowed)
        # Partitions that are catching up with live traffic wait for it, so it must gain on that.
        if reached != LIVE and self._event_seconds:
            load = self._examples * self.seconds_an_example / self._event_seconds
            if load > _HIGHEST_LOAD:
                one_in = max(one_in, math.ceil(load / _LOAD_WHEN_CATCHING_UP))
        self._one_in = min(_THINNEST, one_in)
        return self._one_in
