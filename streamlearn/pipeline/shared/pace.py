"""How fast a partition reads its input, and how thinly the trainer samples.

These go by the clock. So what they decide is journalled, and they have no state to save.
"""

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
_SECONDS_TO_HEAR_FROM_OTHERS = 1.0
_MOST_SECONDS_BEHIND = 20.0
_THINNEST = 1024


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
        return self._admit_of_a_backlog(unread, trainer, fewest, was)

    def turns(self, records: int) -> Floats:
        """For that batch's records, of which one message may have given two."""
        if self._turns is None:
            return np.full(records, AT_ONCE)
        return self._turns[np.arange(records) * self._turns.size // records]

    def _go_live(self) -> None:
        self.watermark = LIVE
        self._ahead, self._round_began = NO_FLOATS, None

    def _admit_of_a_backlog(
        self, unread: Unread, trainer: Watermark, fewest: int, was: Watermark
    ) -> int:
        is_passed = was.time <= trainer.time
        self._ahead = NO_FLOATS if is_passed else self._ahead[self._ahead > trainer.time]
        if self._round_began is None or self._round_began.round != trainer.round:
            self._round_began, self._read_in_the_round = Watermark(was.time, trainer.round), 0

        def left_of(a_round: int) -> int:
            return min(a_round - self._read_in_the_round, 2 * a_round - self._ahead.size)

        room = max(0, min(self._most, left_of(_MOST_AHEAD)))
        times = unread.times(room + 1)
        latest = min(self._round_began.time, trainer.time + self._lead) + self._lead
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

    def __init__(self) -> None:
        self._seconds_an_example = 0.0
        self._busy_seconds = 0.0
        self._looked = time.monotonic()
        self._behind = np.inf
        self._one_in = 1

    def note(self, examples: int, seconds: float) -> None:
        self._busy_seconds += seconds
        # A small batch's time is mostly what any batch takes.
        if examples >= _AHEAD_OF_LABEL_WINDOWS:
            usual = self._seconds_an_example or seconds / examples
            self._seconds_an_example = min((usual + seconds / examples) / 2, 2 * usual)

    def one_in(self, unread: Unread, examples: int, reached: Watermark) -> int:
        if reached == LIVE:
            self._one_in, self._behind = 1, np.inf
            waiting = examples * (1 + unread.unfetched_messages / max(1, len(unread.keys)))
            seconds = waiting * self._seconds_an_example
            return min(_THINNEST, 1 + int(seconds / _MOST_SECONDS_BEHIND))
        # Partitions that are catching up with live traffic wait for it, so it must gain on that.
        if (passed := time.monotonic() - self._looked) > _MOST_SECONDS_BEHIND:
            behind = time.time() - reached.time
            is_losing = self._behind <= behind < DAY and self._busy_seconds > passed / 2
            self._one_in = min(_THINNEST, 2 * self._one_in) if is_losing else -(-self._one_in // 2)
            self._looked, self._behind, self._busy_seconds = time.monotonic(), behind, 0.0
        return self._one_in
