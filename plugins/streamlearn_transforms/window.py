"""The `window` transform: its options, and the names of its columns."""

import logging
from typing import Literal

import numpy as np

from streamlearn import (
    Array,
    BatchTransform,
    Clock,
    Derived,
    Events,
    Series,
    State,
    Strings,
    kernel,
    lean_kernel,
    parse_duration,
)
from streamlearn_transforms.history import EventHistory, WindowSpan
from streamlearn_transforms.journal import HistoryLog
from streamlearn_transforms.layout import STATS, WindowSteps

log = logging.getLogger("streamlearn")
Stat = Literal[
    "count", "sum", "mean", "rate", "min", "max", "std", "last", "distinct", "is_new", "since_last"
]
_OF_NUMBERS = {"sum", "mean", "rate", "min", "max", "std", "last"}
_OF_VALUES = {"distinct", "is_new"}
_DAY = 86400.0
_UNLIMITED = 1 << 62
_WORD = 8
_MEANINGS = {
    "count": "the number of {what}",
    "sum": "the sum of {of}",
    "mean": "the mean {of}",
    "rate": "the positive share of the labels",
    "min": "the lowest {of}",
    "max": "the highest {of}",
    "std": "the standard deviation of {of}",
    "last": "the last {of}",
    "distinct": "the number of different values of {of}",
    "is_new": "whether this {of} is new",
    "since_last": "the seconds since the last of the {what}",
}


class Window(BatchTransform):
    """Statistics of a key's earlier events, or of the labels that have become known for them.

    Parameters
    ----------
    over
        One or more lengths: event time such as `7d`, or a number of the key's events.
    stats
        What to compute. `rate` is for a label.
    key
        The field or fields that group events. Without one, the window covers the whole stream.
    of
        The field to summarise. `label` always means the label.
    name
        Replaces `<key>_<of>` in the columns' names, which are `<key>_<of>_<stat>_<over>`.
    max_events
        A bound on memory. Past so many events, the oldest leave early, with a warning.

    Examples
    --------
    >>> list(Window(key="card", of="amount", over=["1d", 5], stats="mean").gives)
    ['card_amount_mean_1d', 'card_amount_mean_5']
    """

    is_thread_safe = True

    def __init__(
        self,
        over: int | str | list[int | str],
        stats: Stat | list[Stat] = "count",
        key: str | list[str] | None = None,
        of: str | None = None,
        name: str | None = None,
        max_events: int | None = None,
    ) -> None:
        self._stats = list(dict.fromkeys([stats] if isinstance(stats, str) else stats))
        self._spans = list(dict.fromkeys(map(_span, over if isinstance(over, list) else [over])))
        self._of = of
        self._is_of_label = of is not None and of.lower() == "label"
        self.keys = [key] if isinstance(key, str) else key or []
        self._check(max_events)
        self._prefix = [name] if name else [*self.keys, *filter(None, [of])]
        self.reads = dict.fromkeys(self.keys, "in `key`")
        if of and not self._is_of_label:
            self.reads = {**self.reads, of: "in `of`"}
        self.gives = {
            self._name(stat, span): Derived(
                "flag" if stat == "is_new" else "number", self._meaning(stat, span)
            )
            for span in self._spans
            for stat in self._stats
        }
        durations = [span.length for span in self._spans if span.in_time]
        self.needs_time = bool(durations) or "since_last" in self._stats
        self.needs_positive_class = "rate" in self._stats
        self.needs_numeric_label = self._is_of_label and bool(_OF_NUMBERS.intersection(self._stats))
        self._clock = Clock(min(durations, default=_DAY))
        codes = [STATS.index("mean" if stat == "rate" else stat) for stat in self._stats]
        self._history = EventHistory(
            self._spans, codes, self._is_of_label, max_events or _UNLIMITED
        )
        self._journal = HistoryLog(self._history)
        self.learns_from_labels = self._is_of_label
        self._needs_numbers = bool(_OF_NUMBERS.intersection(self._stats))
        self._needs_values = bool(_OF_VALUES.intersection(self._stats))
        self._is_bounded = max_events is not None
        self._types = [derived.type for derived in self.gives.values()]

    def _check(self, max_events: int | None) -> None:
        if not self._spans or not self._stats:
            raise ValueError("`over` and `stats` must not be empty")
        if max_events is not None and not 1 <= max_events <= _UNLIMITED:
            raise ValueError(f"`max_events` must be at least 1, not {max_events}")
        if self._of is None and (
            needy := sorted((_OF_NUMBERS | _OF_VALUES).intersection(self._stats))
        ):
            raise ValueError(f"`stats`: {needy[0]} needs `of`, the field to summarise")
        if "rate" in self._stats and not self._is_of_label:
            raise ValueError("`stats`: rate is for `of: label`. For a flag, use mean")
        if "is_new" in self._stats and self._is_of_label:
            raise ValueError("`stats`: is_new would need the event's own label")

    def _name(self, stat: str, span: WindowSpan) -> str:
        return "_".join([*self._prefix, stat, span.name])

    def _meaning(self, stat: str, span: WindowSpan) -> str:
        what = _MEANINGS[stat].format(of=self._of, what="labels" if self._is_of_label else "events")
        whose = f" for this {' and '.join(self.keys)}" if self.keys else ""
        return f"{what}{whose}, in the last {span.name}{'' if span.in_time else ' events'}"

    def run(self, events: Events) -> dict[str, Series]:
        keys = self._key_digests(events)
        times = events.times
        if self._is_of_label:
            keys, times = _with_their_events(keys, events)
        adds = events.learn if self._is_of_label else events.predict
        steps = self._steps(events, keys, times, self._clock.advance(events.times).now, adds)
        dropped = self._history.dropped if self._is_bounded else 0
        columns = self._named(self._history.run(steps))
        self._journal.note(steps)
        if self._is_bounded and self._history.dropped > dropped:
            log.warning(
                "The window for %s is full, so its oldest events leave early. Remove or raise its "
                "`max_events`.",
                next(iter(self.gives)),
            )
        return columns

    def peek(self, events: Events) -> dict[str, Series]:
        now = self._clock.peek(events.times).now
        steps = self._steps(
            events, self._key_digests(events), events.times, now, events.predict & False
        )
        return self._named(self._history.run(steps))

    def _steps(
        self, events: Events, keys: Array, times: Array, now: Array, adds: Array
    ) -> WindowSteps:
        values = np.zeros(now.size)
        identities = np.zeros(now.size, np.int64)
        if self._of:
            of = Series("number", events.labels) if self._is_of_label else events.column(self._of)
            if self._needs_values:
                identities = of.digests()[:, 0].copy()
            if self._needs_numbers:
                values = of.numbers()
            elif not self._is_of_label:
                values = np.where(of.coded()[1] < 0, np.nan, 0.0)
        return WindowSteps(keys, values, identities, times, now, events.predict, adds)

    def _key_digests(self, events: Events) -> Array:
        keys = np.zeros((events.times.size, 2), np.int64) + 1
        for name in self.keys or ():
            _mix_into(keys, events.column(name).digests())
        return keys

    def _named(self, by_column: Array) -> dict[str, Series]:
        return dict(zip(self.gives, map(Series, self._types, by_column), strict=True))

    def counts(self) -> dict[str, int]:
        return self._history.counts()

    def bytes_held(self) -> int:
        return self._history.bytes_held()

    def bytes_at(self, events_a_second: float) -> float:
        return self._history.bytes_at(events_a_second)

    def get_state(self) -> State:
        return {"clock": self._clock.get_state(), "history": self._journal.get_state()}

    def set_state(self, state: State) -> None:
        self._clock.set_state(state["clock"])
        self._journal.set_state(state["history"])


def _span(given: int | str) -> WindowSpan:
    text = "".join(str(given).split())
    try:
        span = (
            WindowSpan(text, int(text), False)
            if text.isdecimal()
            else WindowSpan(text, parse_duration(text), True)
        )
    except ValueError as error:
        raise ValueError(f"`over`: {error}, or give a number of events") from None
    if not 0 < span.length < 1e12:
        raise ValueError(f"`over`: {text} must be more than nothing, and less than 1e12")
    return span


@lean_kernel
def _mix_into(keys: Array, part: Array) -> None:
    """A key is missing, with 0 for its second number, if any of its parts is."""
    for row in range(len(keys)):
        is_present = keys[row, 1] != 0 and part[row, 1] != 0
        keys[row, 0] = keys[row, 0] * 0x2545F4914F6CDD1D + part[row, 0]
        keys[row, 1] = (keys[row, 1] * 0x2545F4914F6CDD1D + part[row, 1]) | 1 if is_present else 0


@kernel
def _notes_of(keys: Array, lateness: Array) -> tuple[Array, Array]:
    """An event's note is its key, followed by its lateness if it was late."""
    words = np.empty(3 * len(keys), np.int64)
    offsets = np.zeros(len(keys) + 1, np.int64)
    count = 0
    for step in range(len(keys)):
        words[count], words[count + 1] = keys[step, 0], keys[step, 1]
        words[count + 2] = np.float64(lateness[step]).view(np.int64)
        count += 3 if lateness[step] > 0 else 2
        offsets[step + 1] = _WORD * count
    return words[:count], offsets


@kernel
def _read_notes(
    words: Array, offsets: Array, is_predicted: Array, times: Array
) -> tuple[Array, Array]:
    keys = np.zeros((len(times), 2), np.int64)
    filed_at = times.copy()
    for step in range(len(times)):
        first, stop = offsets[step] // _WORD, offsets[step + 1] // _WORD
        if stop > first:
            keys[step, 0], keys[step, 1] = words[first], words[first + 1]
        if stop > first + 2 and not is_predicted[step]:
            filed_at[step] -= np.int64(words[first + 2]).view(np.float64)
    return keys, filed_at


def _with_their_events(keys: Array, events: Events) -> tuple[Array, Array]:
    """A label goes under its event's key, and as early as it would be had that been on time."""
    words, offsets = _notes_of(
        keys, np.zeros(events.times.size) if events.lateness is None else events.lateness
    )
    notes = events.carry(Strings(words.view(np.uint8), offsets))
    return _read_notes(notes.data.view(np.int64), notes.offsets, events.predict, events.times)
