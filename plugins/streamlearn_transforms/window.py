"""The `window` transform: its options, and the names of its columns."""

import logging
from typing import Literal, NamedTuple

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
from streamlearn_transforms.history import History, Steps
from streamlearn_transforms.journal import Journal
from streamlearn_transforms.layout import STATS

log = logging.getLogger("streamlearn")
Stat = Literal[
    "count", "sum", "mean", "rate", "min", "max", "std", "last", "distinct", "is_new", "since_last"
]
_OF_NUMBERS = {"sum", "mean", "rate", "min", "max", "std", "last"}
_OF_VALUES = {"distinct", "is_new"}
_DAY = 86400.0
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


class _Span(NamedTuple):
    name: str
    length: float
    in_time: bool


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
        The most events to hold. Past that, the oldest leave early, with a warning.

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
        max_events: int = 10_000_000,
    ) -> None:
        self._stats = list(dict.fromkeys([stats] if isinstance(stats, str) else stats))
        self._spans = list(map(_span, dict.fromkeys(over if isinstance(over, list) else [over])))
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
        self._histories = {
            in_time: History(lengths, in_time, codes, max_events)
            for in_time in (True, False)
            if (lengths := [span.length for span in self._spans if span.in_time == in_time])
        }
        self._journals = list(map(Journal, self._histories.values()))
        self.learns_from_labels = self._is_of_label

    def _check(self, max_events: int) -> None:
        if not self._spans or not self._stats:
            raise ValueError("`over` and `stats` must not be empty")
        if not 1 <= max_events <= 500_000_000:
            raise ValueError(f"`max_events` must be from 1 to 500000000, not {max_events}")
        if self._of is None and (
            needy := sorted((_OF_NUMBERS | _OF_VALUES).intersection(self._stats))
        ):
            raise ValueError(f"`stats`: {needy[0]} needs `of`, the field to summarise")
        if "rate" in self._stats and not self._is_of_label:
            raise ValueError("`stats`: rate is for `of: label`. For a flag, use mean")
        if "is_new" in self._stats and self._is_of_label:
            raise ValueError("`stats`: is_new would need the event's own label")

    def _name(self, stat: str, span: _Span) -> str:
        return "_".join([*self._prefix, stat, span.name])

    def _meaning(self, stat: str, span: _Span) -> str:
        what = _MEANINGS[stat].format(of=self._of, what="labels" if self._is_of_label else "events")
        whose = f" for this {' and '.join(self.keys)}" if self.keys else ""
        return f"{what}{whose}, in the last {span.name}{'' if span.in_time else ' events'}"

    def run(self, events: Events) -> dict[str, Series]:
        steps = self._steps(events, is_question=False)
        dropped = self.counts()["dropped"]
        columns = self._named({kind: own.run(steps) for kind, own in self._histories.items()})
        for journal in self._journals:
            journal.note(steps)
        if self.counts()["dropped"] > dropped:
            log.warning(
                "The window for %s is full, so its oldest events leave early. Raise its "
                "`max_events`, or shorten `over`.",
                next(iter(self.gives)),
            )
        return columns

    def peek(self, events: Events) -> dict[str, Series]:
        steps = self._steps(events, is_question=True)
        return self._named({kind: own.peek(steps) for kind, own in self._histories.items()})

    def _steps(self, events: Events, is_question: bool) -> Steps:
        keys = self._key_digests(events)
        values = np.zeros(len(events))
        identities = np.zeros((len(events), 2), np.int64)
        of = None
        if self._is_of_label:
            of = Series.of_numbers(events.labels)
            keys = _carried(keys, events)
        elif self._of:
            of = events.column(self._of)
        if of is not None and _OF_VALUES.intersection(self._stats):
            identities = of.digests()
        if of is not None and _OF_NUMBERS.intersection(self._stats):
            values = of.numbers()
        elif of is not None and not self._is_of_label:
            values = np.where(of.coded()[1] < 0, np.nan, 0.0)
        now, at_most = (self._clock.peek if is_question else self._clock.advance)(events.times)
        adds = events.learn if self._is_of_label else events.predict
        return Steps(keys, values, identities, events.predict, adds, now, at_most)

    def _key_digests(self, events: Events) -> Array:
        keys = np.ones((len(events), 2), np.int64)
        for name in self.keys or ():
            part = events.column(name).digests()
            is_present = (keys[:, 1] != 0) & (part[:, 1] != 0)
            keys = keys * 0x2545F4914F6CDD1D + part
            keys[:, 1] = np.where(is_present, keys[:, 1] | 1, 0)
        return keys

    def _named(self, results: dict[bool, Array]) -> dict[str, Series]:
        columns = {}
        for in_time, by_span in results.items():
            spans = [span for span in self._spans if span.in_time == in_time]
            for span, by_stat in zip(spans, by_span, strict=True):
                for stat, values in zip(self._stats, by_stat, strict=True):
                    columns[self._name(stat, span)] = Series(
                        "flag" if stat == "is_new" else "number", values
                    )
        return {name: columns[name] for name in self.gives}

    def counts(self) -> dict[str, int]:
        each = [history.counts() for history in self._histories.values()]
        return {name: sum(own[name] for own in each) for name in each[0]}

    def bytes_held(self) -> int:
        return sum(history.bytes_held() for history in self._histories.values())

    def get_state(self) -> State:
        histories = [journal.get_state() for journal in self._journals]
        return {"clock": self._clock.get_state(), "histories": histories}

    def set_state(self, state: State) -> None:
        self._clock.set_state(state["clock"])
        for journal, saved in zip(self._journals, state["histories"], strict=True):
            journal.set_state(saved)


def _span(given: int | str) -> _Span:
    text = "".join(str(given).split())
    try:
        span = (
            _Span(text, int(text), False)
            if text.isdecimal()
            else _Span(text, parse_duration(text), True)
        )
    except ValueError as error:
        raise ValueError(f"`over`: {error}, or give a number of events") from None
    if not 0 < span.length < 1e12:
        raise ValueError(f"`over`: {text} must be more than nothing, and less than 1e12")
    return span


def _carried(keys: Array, events: Events) -> Array:
    """At a step that only learns, the key that its event had."""
    size = 2 * keys.itemsize
    notes = events.carry(Strings(keys.ravel().view(np.uint8), size * np.arange(len(keys) + 1)))
    carried = np.zeros_like(keys)
    carried[np.diff(notes.offsets) == size] = notes.data.view(np.int64).reshape(-1, 2)
    return carried
