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
    parse_duration,
)
from streamlearn_transforms.history import History, Span
from streamlearn_transforms.journal import Journal
from streamlearn_transforms.layout import STATS, Steps

log = logging.getLogger("streamlearn")
Stat = Literal[
    "count", "sum", "mean", "rate", "min", "max", "std", "last", "distinct", "is_new", "since_last"
]
_OF_NUMBERS = {"sum", "mean", "rate", "min", "max", "std", "last"}
_OF_VALUES = {"distinct", "is_new"}
_DAY = 86400.0
_UNLIMITED = 1 << 62
_KEY_BYTES = 16
_LATENESS_BYTES = 8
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
        self._history = History(self._spans, codes, self._is_of_label, max_events or _UNLIMITED)
        self._journal = Journal(self._history)
        self.learns_from_labels = self._is_of_label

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

    def _name(self, stat: str, span: Span) -> str:
        return "_".join([*self._prefix, stat, span.name])

    def _meaning(self, stat: str, span: Span) -> str:
        what = _MEANINGS[stat].format(of=self._of, what="labels" if self._is_of_label else "events")
        whose = f" for this {' and '.join(self.keys)}" if self.keys else ""
        return f"{what}{whose}, in the last {span.name}{'' if span.in_time else ' events'}"

    def run(self, events: Events) -> dict[str, Series]:
        steps = self._steps(events, self._clock.advance(events.times).now)
        if self._is_of_label:
            steps = _with_labels(steps, events)
        else:
            steps = steps._replace(adds=events.predict)
        dropped = self.counts()["dropped"]
        columns = self._named(self._history.run(steps))
        self._journal.note(steps)
        if self.counts()["dropped"] > dropped:
            log.warning(
                "The window for %s is full, so its oldest events leave early. Remove or raise its "
                "`max_events`.",
                next(iter(self.gives)),
            )
        return columns

    def peek(self, events: Events) -> dict[str, Series]:
        steps = self._steps(events, self._clock.peek(events.times).now)
        return self._named(self._history.run(steps))

    def _steps(self, events: Events, now: Array) -> Steps:
        """None of them adds anything yet."""
        values = np.zeros(len(events))
        identities = np.zeros(len(events), np.int64)
        of = None
        if self._is_of_label:
            of = Series.of_numbers(events.labels)
        elif self._of:
            of = events.column(self._of)
        if of is not None and _OF_VALUES.intersection(self._stats):
            identities = of.digests()[:, 0].copy()
        if of is not None and _OF_NUMBERS.intersection(self._stats):
            values = of.numbers()
        elif of is not None and not self._is_of_label:
            values = np.where(of.coded()[1] < 0, np.nan, 0.0)
        keys = self._key_digests(events)
        adds = np.zeros(len(events), np.bool_)
        return Steps(keys, values, identities, events.times, now, events.predict, adds)

    def _key_digests(self, events: Events) -> Array:
        keys = np.ones((len(events), 2), np.int64)
        for name in self.keys or ():
            part = events.column(name).digests()
            is_present = (keys[:, 1] != 0) & (part[:, 1] != 0)
            keys = keys * 0x2545F4914F6CDD1D + part
            keys[:, 1] = np.where(is_present, keys[:, 1] | 1, 0)
        return keys

    def _named(self, by_span: Array) -> dict[str, Series]:
        columns = zip(self.gives.items(), by_span.reshape(len(self.gives), -1), strict=True)
        return {name: Series(derived.type, values) for (name, derived), values in columns}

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


def _span(given: int | str) -> Span:
    text = "".join(str(given).split())
    try:
        span = (
            Span(text, int(text), False)
            if text.isdecimal()
            else Span(text, parse_duration(text), True)
        )
    except ValueError as error:
        raise ValueError(f"`over`: {error}, or give a number of events") from None
    if not 0 < span.length < 1e12:
        raise ValueError(f"`over`: {text} must be more than nothing, and less than 1e12")
    return span


def _with_labels(steps: Steps, events: Events) -> Steps:
    """Files each label under its event's key, and as early as it would be had that been on time.

    An event's note is its key, followed by its lateness if it was late.
    """
    lateness = np.zeros(len(events)) if events.lateness is None else events.lateness
    fields = np.column_stack((steps.keys, lateness.view(np.int64)))
    starts = (_KEY_BYTES + _LATENESS_BYTES) * np.arange(len(fields))
    ends = starts + _KEY_BYTES + _LATENESS_BYTES * (lateness > 0)
    notes = events.carry(Strings.of_spans(fields.ravel().view(np.uint8), starts, ends))
    words = np.append(notes.data.view(np.int64), [0, 0, 0])
    firsts = notes.offsets[:-1] // 8
    sizes = np.diff(notes.offsets)
    keys = np.column_stack((words[firsts], words[firsts + 1])) * (sizes > 0)[:, None]
    lateness = np.where((sizes > _KEY_BYTES) & ~events.predict, words[firsts + 2].view(float), 0)
    return steps._replace(keys=keys, times=steps.times - lateness, adds=events.learn)
