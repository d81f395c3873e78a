"""The `window` transform: its options, the names of its columns, and what goes into it."""

import logging
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from streamlearn import (
    Array,
    BatchTransform,
    Clock,
    Derived,
    Events,
    Expression,
    Series,
    State,
    TableUse,
    TableView,
    parse_duration,
)
from streamlearn_transforms import layout
from streamlearn_transforms.decay import DecayedHistory
from streamlearn_transforms.history import UNLIMITED, EventHistory
from streamlearn_transforms.journal import HistoryLog
from streamlearn_transforms.layout import WindowSteps
from streamlearn_transforms.stats import Stat, WindowSpan
from streamlearn_transforms.window_keys import keys_of, with_their_events

log = logging.getLogger("streamlearn")

_DAY = 86400.0
# With a `resolution`, an event that is behind more of its key's events than this has no lags.
_KEPT_FOR_LATE_EVENTS = 64
Column = Callable[[str], Series]


class _WindowPart(NamedTuple):
    """A history, and the columns that come of it."""

    history: EventHistory | DecayedHistory
    log: HistoryLog
    names: list[str]
    types: list[str]
    skips_missing: bool


class Window(BatchTransform):
    """Statistics of a key's earlier events, of their labels once known, or of a table's rows.

    Parameters
    ----------
    over
        One or more lengths: event time such as `7d`, or a number of the key's events.
    stats
        Any of `count`, `sum`, `mean`, `rate` (for a label), `min`, `max`, `std`, `median`, `pNN`,
        `last`, `lagN`, `distinct`, `is_new`, `since_last`, `decayed_count` and `decayed_mean`.
    key
        The field or fields that group events. Without one, the window covers the whole stream.
    of
        The field to summarise. `label` always means the label.
    name
        Replaces `<key>_<of>` in the columns' names, which are `<key>_<of>_<stat>_<over>`.
    max_events
        A bound on memory. Past so many events, the oldest leave early, with a warning.
    where
        An expression that chooses what goes into the window. Every event still gets its values.
    table
        Summarise this table's rows in place of the events. `of` and `where` then read its columns.
    resolution
        Keep a summary for each key and period of this length, such as `1h`, in place of the events.

    Examples
    --------
    >>> list(Window(key="card", of="amount", over=["1d", 5], stats="mean").gives)
    ['card_amount_mean_1d', 'card_amount_mean_5']
    """

    is_thread_safe = True

    def __init__(
        self,
        over: int | str | list[int | str],
        stats: str | list[str] = "count",
        key: str | list[str] | None = None,
        of: str | None = None,
        name: str | None = None,
        max_events: int | None = None,
        where: str | None = None,
        table: str | None = None,
        resolution: str | None = None,
    ) -> None:
        self._stats = [Stat.named(each) for each in dict.fromkeys(_listed(stats))]
        spans = over if isinstance(over, list) else [over]
        self._spans = list(dict.fromkeys(map(WindowSpan.named, spans)))
        self._of = of
        self._is_of_label = table is None and of is not None and of.lower() == "label"
        self._table = table
        self._where = _condition(where)
        self._key = _listed(key)
        self.keys = self._key
        self._check(max_events)
        self._prefix = [name] if name else [*self._key, *filter(None, [of])]
        self.gives = {
            self._name(stat, span): Derived(
                "flag" if stat.code == layout.IS_NEW else "number",
                self._meaning(stat, span),
                reads=self._fields_behind(stat),
            )
            for span in self._spans
            for stat in self._stats
        }
        durations = [span.length for span in self._spans if span.in_time]
        self._longest = max(durations, default=0.0)
        self.needs_time = bool(durations) or self._has("since_last")
        self._needs_numbers = any(stat.is_of_numbers for stat in self._stats)
        self._needs_values = any(stat.is_of_values for stat in self._stats)
        self.needs_positive_class = self._has("rate")
        self.needs_numeric_label = self._is_of_label and self._needs_numbers
        self.learns_from_labels = self._is_of_label
        self._note_what_it_reads()
        self._is_bounded = max_events is not None
        self._clock = Clock(min(durations, default=_DAY))
        self._since = math.nan
        """The time from which it has seen everything."""
        self._parts = self._new_parts(self._checked_resolution(resolution), max_events or UNLIMITED)

    def _has(self, stat: str) -> bool:
        return any(each.name == stat for each in self._stats)

    def _check(self, max_events: int | None) -> None:
        if not self._spans or not self._stats:
            raise ValueError("`over` and `stats` must not be empty")
        if max_events is not None and not 1 <= max_events <= UNLIMITED:
            raise ValueError(f"`max_events` must be at least 1, not {max_events}")
        needy = sorted(stat.name for stat in self._stats if stat.is_of_numbers or stat.is_of_values)
        if self._of is None and needy:
            raise ValueError(f"`stats`: {needy[0]} needs `of`, the field to summarise")
        if self._has("rate") and not self._is_of_label:
            raise ValueError("`stats`: rate is for `of: label`. For a flag, use mean")
        if self._has("is_new") and self._is_of_label:
            raise ValueError("`stats`: is_new would need the event's own label")
        if self._has("is_new") and self._table:
            raise ValueError("`stats`: is_new is for the events' own values, not a table's")

    def _checked_resolution(self, resolution: str | None) -> float | None:
        if resolution is None:
            return None
        try:
            seconds = parse_duration(resolution)
        except ValueError as error:
            raise ValueError(f"`resolution`: {error}") from None
        if not all(span.in_time and 1 <= seconds <= span.length for span in self._spans):
            raise ValueError("`resolution` must be from 1s up to each `over`, which must be a time")
        return seconds

    def _fields_behind(self, stat: Stat) -> tuple[str, ...]:
        fields = list(self._key)
        if not self._table:
            uses_values = stat.is_of_numbers or stat.is_of_values
            fields += [self._of] if self._of and uses_values and not self._is_of_label else []
            fields += self._where.fields if self._where else []
        return tuple(fields)

    def _note_what_it_reads(self) -> None:
        values = {self._of: "in `of`"} if self._of and not self._is_of_label else {}
        if self._where:
            values |= {field: self._where.place_of(field) for field in self._where.fields}
        self.reads = dict.fromkeys(self._key, "in `key`")
        if self._table:
            self.uses_table = TableUse(self._table, self._key, values, needs_time=self.needs_time)
        else:
            self.reads = self.reads | values

    def _new_parts(self, resolution: float | None, max_events: int) -> dict[str, _WindowPart]:
        """By the names of their states. Statistics that no summary can give have their own."""
        by_part: dict[str, list[Stat]] = {}
        for stat in self._stats:
            part = "decays" if stat.is_decayed else "history"
            if resolution and stat.code in (layout.LAST, layout.LAG):
                part, stat = "values", stat._replace(code=layout.LAG)
            elif resolution and stat.code == layout.SINCE_LAST:
                part = "times"
            by_part.setdefault(part, []).append(stat)
        parts = {}
        for part, stats in by_part.items():
            common = self._spans, stats, self._is_of_label
            history: EventHistory | DecayedHistory
            if part == "decays":
                history = DecayedHistory(*common)
            elif part == "history":
                history = EventHistory(*common, max_events, resolution)
            else:
                most = int(max(stat.argument for stat in stats)) + _KEPT_FOR_LATE_EVENTS
                history = EventHistory(*common, max_events, most_of_a_key=most)
            names = [self._name(stat, span) for span in self._spans for stat in stats]
            types: list[str] = [self.gives[name].type for name in names]
            parts[part] = _WindowPart(history, HistoryLog(history), names, types, part == "values")
        return parts

    def _name(self, stat: Stat, span: WindowSpan) -> str:
        return "_".join([*self._prefix, stat.name, span.name])

    def _meaning(self, stat: Stat, span: WindowSpan) -> str:
        items = f"rows of {self._table}" if self._table else "events"
        what = stat.meaning.format(of=self._of, what="labels" if self._is_of_label else items)
        whose = f" for this {' and '.join(self._key)}" if self._key else ""
        which = f" where {self._where.text}" if self._where else ""
        when = "with a half-life of" if stat.is_decayed else "in the last"
        return f"{what}{whose}{which}, {when} {span.name}{'' if span.in_time else ' events'}"

    def run(self, events: Events) -> dict[str, Series]:
        if events.table:
            return self._run_over_a_table(events, events.table)
        keys = keys_of(map(events.column, self._key), events.times.size)
        times = events.times
        adds = events.learn if self._is_of_label else events.predict
        if self._where:
            is_chosen = self._chosen(events.column, times.size)
            if self._is_of_label:
                noted, times = with_their_events(keys * is_chosen[:, None], events)
                keys = np.where(events.predict[:, None], keys, noted)
                is_chosen = noted[:, 1] != 0
            adds = adds & is_chosen
        elif self._is_of_label:
            keys, times = with_their_events(keys, events)
        now = self._clock.advance(events.times).now
        if self._since != self._since:
            self._note_start(now)
        values = self._values(events.column, events.labels)
        return self._columns(WindowSteps(keys, *values, times, now, events.predict, adds), True)

    def peek(self, events: Events) -> dict[str, Series]:
        return self._columns(self._reading(events, self._clock.peek(events.times).now), False)

    def _reading(self, events: Events, now: Array) -> WindowSteps:
        """Steps that add nothing."""
        size = events.times.size
        keys = keys_of(map(events.column, self._key), size)
        times = events.times
        values = np.zeros(size), np.zeros(size, np.int64)
        if events.table is None:
            values = self._values(events.column, events.labels)
        elif not events.table.has_times:
            times = now = np.full(size, np.nan)
        return WindowSteps(keys, *values, times, now, events.predict, events.predict & False)

    def _run_over_a_table(self, events: Events, table: TableView) -> dict[str, Series]:
        rows = table.new_rows()
        size = rows.before.size
        now = np.append(self._clock.now, self._clock.advance(events.times).now)
        if self._since != self._since:
            self._note_start(rows.times if size and not rows.before[0] else now)
        is_chosen = self._chosen(rows.column, size) if self._where else np.ones(size, np.bool_)
        adding = WindowSteps(
            keys_of(rows.key, size),
            *self._values(rows.column, np.zeros(size)),
            rows.times,
            now[rows.before] if table.has_times else rows.times,
            np.zeros(size, np.bool_),
            is_chosen,
        )
        order = np.argsort(np.append(rows.before, np.arange(len(events))), kind="stable")
        both = zip(adding, self._reading(events, now[1:]), strict=True)
        steps = WindowSteps(*(np.concatenate(pair)[order] for pair in both))
        return {
            name: Series(series.type, series.numbers()[order >= size])
            for name, series in self._columns(steps, True).items()
        }

    def _note_start(self, times: Array) -> None:
        if (known := times[~np.isnan(times)]).size:
            self._since = float(known[0])

    def _chosen(self, column: Column, size: int) -> Array:
        assert self._where
        return np.greater(np.abs(self._where.evaluate(column, size).numbers()), 0)

    def _values(self, column: Column, labels: Array) -> tuple[Array, Array]:
        """As numbers, and as identities."""
        identities = np.zeros(labels.size, np.int64)
        if self._of:
            of = Series("number", labels) if self._is_of_label else column(self._of)
            if self._needs_values:
                identities = of.digests()[:, 0].copy()
            if self._needs_numbers:
                return of.numbers(), identities
            if not self._is_of_label:
                return np.where(of.coded()[1] < 0, np.nan, 0.0), identities
        return np.zeros(labels.size), identities

    def _columns(self, steps: WindowSteps, is_kept: bool) -> dict[str, Series]:
        columns: dict[str, Series] = {}
        for name in self._parts:
            history, history_log, names, types, skips_missing = self._parts[name]
            taken = steps
            if skips_missing:
                taken = steps._replace(adds=steps.adds & ~np.isnan(steps.values))
            dropped = history.dropped if self._is_bounded else 0
            columns |= zip(names, map(Series, types, history.run(taken)), strict=True)  # type: ignore[arg-type]
            if is_kept:
                history_log.note(taken)
            if self._is_bounded and history.dropped > dropped:
                log.warning(
                    "The window for %s is full, so its oldest events leave early. Remove or raise "
                    "its `max_events`.",
                    names[0],
                )
        return columns

    def counts(self) -> dict[str, float]:
        by_part = [part.history.counts() for part in self._parts.values()]
        counts: dict[str, float] = {
            name: (max if name == "keys" else sum)(each[name] for each in by_part)
            for name in by_part[0]
        }
        if self._longest:
            share = (self._clock.now - self._since) / self._longest
            counts["full"] = min(share, 1.0) if share > 0 else 0.0
        return counts

    def bytes_held(self) -> int:
        return sum(part.history.bytes_held() for part in self._parts.values())

    def bytes_at(self, events_a_second: float) -> float:
        rate = 0.0 if self._table else events_a_second
        return sum(part.history.bytes_at(rate) for part in self._parts.values())

    def merge(self, copies: Sequence[Self]) -> bool:
        if started := [each for each in copies if not math.isnan(each._since)]:
            self._clock = max(started, key=lambda each: each._clock.now)._clock
            self._since = min(each._since for each in started)
        for name, part in self._parts.items():
            part.history.merge([each._parts[name].history for each in copies])  # type: ignore[misc]
        return True

    def get_state(self) -> State:
        parts = {name: part.log.get_state() for name, part in self._parts.items()}
        return {"clock": self._clock.get_state(), "since": self._since, **parts}

    def set_state(self, state: State) -> None:
        self._clock.set_state(state["clock"])
        self._since = state["since"]
        for name, part in self._parts.items():
            part.log.set_state(state[name])


def _listed(names: str | list[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else names or []


def _condition(text: str | None) -> Expression | None:
    try:
        condition = None if text is None else Expression(text)
    except ValueError as error:
        raise ValueError(f"`where`: {error}") from None
    if condition and condition.type == "category":
        raise ValueError('`where` should be a condition, such as status == "paid"')
    return condition
