"""What the numbers in each column of dates mean."""

import contextlib
import copy
import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np

from streamlearn.columnar.arrays import NEVER, Floats, first_rows
from streamlearn.columnar.records import Records
from streamlearn.columnar.strings import Strings
from streamlearn.config.settings import Features, Settings
from streamlearn.contracts.errors import ConfigError
from streamlearn.text.folding import fold
from streamlearn.text.wording import quote
from streamlearn.values import words
from streamlearn.values.dates import COUNTS, Dates, parse_dates, seconds_of
from streamlearn.values.numbers import parse_numbers

_PATTERNS = (
    *("%Y", "%Y%m", "%y%m%d", "%Y%j", "%d%m%Y", "%m%d%Y"),
    *("%y%m%d%H", "%Y%m%d%H", "%y%m%d%H%M%S"),
)


class Reading(NamedTuple):
    format: str
    description: str


def other_readings(number: float) -> Iterator[Reading]:
    """What else a Unix time could well be."""
    for name, count in COUNTS.items():
        if count.lowest <= number <= count.highest:
            yield Reading(name, count.description)
    digits = f"{number:.0f}" if number % 1 == 0 else ""
    for pattern in _PATTERNS:
        with contextlib.suppress(ValueError):
            moment = datetime.strptime(digits, pattern)
            if moment.strftime(pattern) == digits and 1970 <= moment.year < 2050:
                shown = moment.isoformat(" ").removesuffix(" 00:00:00")
                yield Reading(pattern, f"the digits of {shown}")


def plain_format(number: float) -> str:
    return "unix" if np.isnan(seconds_of(np.array([number]), "compact")[0]) else "compact"


def is_ambiguous(number: float) -> bool:
    return plain_format(number) == "unix" and any(other_readings(number))


def likeliest_reading(numbers: Sequence[float]) -> Reading:
    """The first that fits them all."""
    fitting = list(other_readings(numbers[0]))
    for number in set(numbers) if fitting else ():
        formats = {reading.format for reading in other_readings(number)}
        if not (fitting := [reading for reading in fitting if reading.format in formats]):
            break
    return fitting[0] if fitting else Reading("unix", "a count of seconds")


def numbers_in(texts: Strings) -> Floats:
    return parse_numbers(texts, np.ones(len(texts), np.bool_), Features())[0]


class DateFormats:
    """A column's first value decides, so a count of seconds that passes 20250301 stays a count.

    Where that is text, or a number that could mean two things, each number is judged alone.
    """

    def __init__(
        self, style: Features, dates: Collection[str] = (), may_stop: bool = False
    ) -> None:
        self.style = style
        self._words = words.Words(style.missing)
        self._declared = {fold(name): format for name, format in style.date_formats.items()}
        self._dates = set(map(fold, dates))
        self._may_stop = may_stop
        self.decided: dict[str, str | None] = {}

    @classmethod
    def of(cls, settings: Settings) -> "DateFormats":
        dates = [name for name, kind in settings.features.columns.items() if kind == "date"]
        if settings.reads_times:
            join = settings.label.join
            dates += filter(None, (settings.time, join.time if join else None))
        # A client is told of its own bad records, and must not be able to stop the service.
        return cls(settings.features, dates, may_stop=not settings.takes_posts)

    def read_only(self) -> "DateFormats":
        twin = copy.copy(self)
        twin.decided = dict(self.decided)
        twin._may_stop = False
        return twin

    def note(self, records: Records, maybe_dates: Collection[str] = ()) -> None:
        """`maybe_dates` are fields that an expression might read as dates."""
        present = _among(tuple(records.fields), (*self._dates, *maybe_dates)) - self.decided.keys()
        present = present and present - self._declared.keys()
        if not present:
            return
        is_parsed = np.ones(len(records), np.bool_)
        is_parsed[[*records.faults, *records.skipped]] = False
        first = first_rows(records.indptr, records.cells, is_parsed, len(records.entry_field))
        first[np.isin(self._words.meanings(records.texts()), words.NO_NUMBERS)] = NEVER
        for name in sorted(present):
            is_named = np.array([fold(field) == name for field in records.fields])
            rows = np.where(is_named.take(records.entry_field), first, NEVER)
            if rows.min(initial=NEVER) != NEVER:
                self.decide(name, records.texts(np.array([rows.argmin()]))[0], name in self._dates)

    def decide(self, field: str, first_value: str, is_date: bool = True) -> None:
        if fold(field) in self._declared or fold(field) in self.decided:
            return
        number = float(numbers_in(Strings.of([first_value]))[0])
        is_clear = not (np.isnan(number) or is_ambiguous(number))
        if is_date and not (is_clear or np.isnan(number)):
            self._stop(field, first_value, number)
        self.decided[fold(field)] = plain_format(number) if is_clear else None

    def _stop(self, field: str, text: str, number: float) -> None:
        if self._may_stop:
            raise ConfigError(f"The column {quote(field)}: {quote(text)} {_doubt(field, number)}.")

    def format_of(self, field: str) -> str | None:
        return self._declared.get(fold(field)) or self.decided.get(fold(field))

    def parse(self, field: str, texts: Strings, stops_in_doubt: bool = False) -> Dates:
        format = self.format_of(field)
        dates = parse_dates(texts, self.style, format)
        if format is None and dates.faults:
            unread = np.array(list(dates.faults), np.int64)
            numbers = numbers_in(texts.take(unread))
            for entry, number in zip(unread.tolist(), numbers.tolist(), strict=True):
                if not np.isnan(number):
                    self._read_alone(field, dates, entry, number)
                if stops_in_doubt and not np.isnan(number) and is_ambiguous(number):
                    self._stop(field, texts[entry], number)
        return dates

    def _read_alone(self, field: str, dates: Dates, entry: int, number: float) -> None:
        seconds = seconds_of(np.array([number]), plain_format(number))[0]
        if is_ambiguous(number):
            dates.faults[entry] = _doubt(field, number)
        elif np.isnan(seconds):
            dates.faults[entry] = "is not a date"
        else:
            dates.seconds[entry] = seconds
            del dates.faults[entry]

    def get_state(self) -> dict[str, str | None]:
        return dict(sorted(self.decided.items()))

    def set_state(self, state: Mapping[str, str | None]) -> None:
        self.decided = dict(state)


@functools.lru_cache(256)
def _among(fields: tuple[str, ...], names: tuple[str, ...]) -> frozenset[str]:
    """Those of the names that are fields, folded."""
    return frozenset(map(fold, names)).intersection(map(fold, fields))


def _doubt(field: str, number: float) -> str:
    readings = list(other_readings(number))
    others = "".join(f', or {each.description} (`"{each.format}"`)' for each in readings)
    example = f'`features: {{date_formats: {{{quote(field)[1:-1]}: "{readings[0].format}"}}}}`'
    return f"may be a count of seconds (`unix`){others}. Say which, as in {example}"
