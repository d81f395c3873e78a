"""Reads dates and times as seconds since 1970, in UTC unless they name a zone."""

import contextlib
import re
import zoneinfo
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np

from streamlearn.columnar.arrays import Bytes, Flags, Floats, Ints, as_int64
from streamlearn.columnar.kinds import INTEGER, TIME
from streamlearn.columnar.strings import Strings
from streamlearn.config.settings import Features
from streamlearn.kernels.decorators import lean_kernel
from streamlearn.text.folding import narrowed
from streamlearn.values.numbers import AmbiguousValue, binary_number, entry_number, parse_numbers

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY = 86400
_LATEST_SECOND = 1e11
_LONGEST = 100

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY_OF_MONTH = r"\d{1,2}(?:st|nd|rd|th)?"
_YEAR_LAST = re.compile(r"(\d{1,2})([-/.])(\d{1,2})\2(?:\d{4}|(?<=/)\d{2})(?![\d.])")
_CLOCK = re.compile(r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?( ?[ap]m)?", re.IGNORECASE)
# dateutil would also make a date of `may`, `5` or `1.2.10`.
_WHOLE_DATE = re.compile(
    r"\d{4}([-/.])\d{1,2}\1\d{1,2}(?![\d.])|(?:[a-z]{3,9},? )?"
    rf"(?:{_DAY_OF_MONTH}\.?[- ]{_MONTH}|{_MONTH} {_DAY_OF_MONTH})[-, ]+\d\d",
    re.IGNORECASE,
)
_DOT_NET = re.compile(r"/Date\((-?\d{1,15})([-+]\d{4})?\)/")
_REGION = re.compile(r"[ \[]([A-Za-z]+(?:/[-+\w]+)+)\]?$")
# What dateutil cannot read, or misreads.
_RESPELLINGS = (
    # Apache's logs, and Oracle's clock.
    (re.compile(rf"^\[?(\d\d)/({_MONTH})/(\d{{4}}):([^\]]*)\]?$", re.IGNORECASE), r"\1 \2 \3 \4"),
    (re.compile(r"(?<= )(\d\d?)\.(\d\d)\.(\d\d)(?!\d)"), r"\1:\2:\3"),
    # JavaScript's and Go's second name for the zone, and Go's monotonic clock.
    (re.compile(r" \([^()]*\)| m=[-+][\d.]+"), ""),
    (re.compile(r"( [-+]\d{4}) ([A-Z]+|[-+]\d+)$"), r"\1"),
    # As POSIX does, it takes GMT+0200 to be two hours behind.
    (re.compile(r"(?<= )(GMT|UTC)(?=[-+]\d)"), ""),
)
# Hours ahead of UTC. CST, IST and BST are left out, since each names several zones.
_ZONES = {
    "WET": 0,
    "WEST": 1,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
    "EEST": 3,
    "MSK": 3,
    "UT": 0,
    "SGT": 8,
    "HKT": 8,
    "JST": 9,
    "KST": 9,
    "AEST": 10,
    "AEDT": 11,
    "NZST": 12,
    "NZDT": 13,
    "EDT": -4,
    "EST": -5,
    "MDT": -6,
    "MST": -7,
    "PDT": -7,
    "PST": -8,
}


class DayCount(NamedTuple):
    """A date that is written as a count of days, or of ticks, since some moment."""

    seconds: float
    at_1970: float
    description: str
    lowest: float
    highest: float
    """Its range, for the years around now."""


COUNTS = {
    "excel": DayCount(_DAY, 25569, "a spreadsheet's serial date", 25_569, 73_051),
    "unix_days": DayCount(_DAY, 0, "days since 1970", 10_957, 29_220),
    "julian": DayCount(_DAY, 2440587.5, "a Julian day", 2_415_020, 2_488_070),
    "dotnet_ticks": DayCount(1e-7, 621355968e9, ".NET's ticks", 6.3e17, 6.5e17),
    "filetime": DayCount(1e-7, 116444736e9, "Windows' file time", 1.25e17, 1.45e17),
}


class Dates(NamedTuple):
    seconds: Floats
    is_clock: Flags
    """A time of day, with no date."""
    faults: dict[int, str]


@lean_kernel
def _digits(data: Bytes, at: int, count: int, end: int, highest: int) -> int:
    """-1 unless they are all there, and come to no more than that."""
    number = 0
    for place in range(at, at + count):
        if place >= end or not ord("0") <= data[place] <= ord("9"):
            return -1
        number = 10 * number + as_int64(data[place]) - ord("0")
    return number if number <= highest else -1


@lean_kernel
def _days_since_1970(year: int, month: int, day: int) -> int:
    """Counted in years that start in March, so that a leap day comes last."""
    year -= month < 3
    days = 365 * year + year // 4 - year // 100 + year // 400
    return days + (153 * ((month + 9) % 12) + 2) // 5 + day - 719469


@lean_kernel
def _microseconds_of_clock(data: Bytes, at: int, end: int) -> float:
    """From its hour on, less its zone. NaN if it is in no common form of ISO 8601."""
    hour = _digits(data, at, 2, end, 23)
    minute = _digits(data, at + 3, 2, end, 59)
    if min(hour, minute) < 0 or data[at + 2] != ord(":"):
        return np.nan
    micros = 60_000_000 * (60 * hour + minute)
    at += 5
    second = _digits(data, at + 1, 2, end, 59)
    if second >= 0 and data[at] == ord(":"):
        micros += 1_000_000 * second
        at += 3
        has_fraction = _digits(data, at + 1, 1, end, 9) >= 0 and data[at] == ord(".")
        at += has_fraction
        for place in range(6 * has_fraction):
            digit = _digits(data, at, 1, end, 9)
            if digit < 0:
                break
            micros += digit * 10 ** (5 - place)
            at += 1
    if at == end or (at + 1 == end and data[at] == ord("Z")):
        return float(micros)
    hour = _digits(data, at + 1, 2, end, 23)
    minute = _digits(data, at + 4, 2, end, 59)
    is_offset = at + 6 == end and min(hour, minute) >= 0 and data[at + 3] == ord(":")
    if not is_offset or as_int64(data[at]) not in (ord("+"), ord("-")):
        return np.nan
    return float(micros + 60_000_000 * (60 * hour + minute) * (1 if data[at] == ord("-") else -1))


@lean_kernel
def iso_seconds(data: Bytes, start: int, end: int) -> float:
    """NaN unless it is in a common form of ISO 8601. `parse_dates` knows many more."""
    year = _digits(data, start, 4, end, 9999)
    month = _digits(data, start + 5, 2, end, 12)
    day = _digits(data, start + 8, 2, end, 31)
    if min(year, month, day) < 1 or data[start + 4] != ord("-") or data[start + 7] != ord("-"):
        return np.nan
    days = _days_since_1970(year, month, day)
    if days >= _days_since_1970(year + (month == 12), month % 12 + 1, 1):
        return np.nan
    clock = 0.0
    if end > start + 10:
        has_clock = as_int64(data[start + 10]) in (ord("T"), ord(" "))
        clock = _microseconds_of_clock(data, start + 11, end) if has_clock else np.nan
    return np.nan if np.isnan(clock) else (days * _DAY * 1_000_000 + as_int64(clock)) / 1e6


@lean_kernel
def entry_seconds(data: Bytes, start: int, end: int, kind: int, is_unix: bool) -> float:
    """NaN unless it is plainly a time."""
    if kind == TIME:
        return binary_number(data, start, kind)
    seconds = iso_seconds(data, start, end) if kind < INTEGER else np.nan
    if np.isnan(seconds) and is_unix:
        seconds = entry_number(data, start, end, kind, ord("."))
        for _ in range(3):
            seconds = seconds / 1000 if abs(seconds) >= _LATEST_SECOND else seconds
        seconds = seconds if abs(seconds) < _LATEST_SECOND else np.nan
    return seconds


@lean_kernel
def _parse_iso(data: Bytes, offsets: Ints, out: Floats) -> None:
    for entry in range(len(out)):
        out[entry] = iso_seconds(data, offsets[entry], offsets[entry + 1])


def looks_like_date(text: str) -> bool:
    if not _is_shaped(text := _respelled(text)):
        return False
    try:
        _parse(text, order_shown_by(text) or "dmy")
    except ValueError as error:
        return isinstance(error, AmbiguousValue)
    return True


def needs_an_order(text: str) -> bool:
    return _YEAR_LAST.match(_respelled(text)) is not None


def order_shown_by(text: str) -> str | None:
    """The only `date_order` under which this date exists, if there is just one."""
    if match := _YEAR_LAST.match(_respelled(text)):
        return "dmy" if int(match[1]) > 12 else "mdy" if int(match[3]) > 12 else None
    return None


def parse_dates(texts: Strings, style: Features, format: str | None = None) -> Dates:
    """`format` is one of `features.date_formats`. Without one, a number is no date."""
    is_clock = np.zeros(len(texts), np.bool_)
    if format and "%" in format:
        return _parse_by_pattern(texts, format)
    seconds = np.empty(len(texts))
    _parse_iso(texts.data, texts.offsets, seconds)
    if not np.isnan(seconds).any():
        return Dates(seconds, is_clock, {})
    numbers, others = parse_numbers(texts, np.ones(len(texts), np.bool_), style)
    seconds = seconds_of(numbers, format)
    faults = dict.fromkeys(
        np.flatnonzero(np.isnan(seconds) & ~np.isnan(numbers)).tolist(),
        f"is not a date of the kind `{format}` (features.date_formats)",
    )
    spelled = texts.take(np.array(list(others), np.int64)).tolist()
    for entry, text in zip(others, map(_respelled, spelled), strict=True):
        try:
            seconds[entry] = _parse(text, style.date_order)
            is_clock[entry] = bool(_CLOCK.fullmatch(text))
        except ValueError as error:
            faults[entry] = str(error)
    return Dates(seconds, is_clock, faults)


def seconds_of(numbers: Floats, format: str | None) -> Floats:
    """NaN for a number that is no date of that format."""
    if format in COUNTS:
        count = COUNTS[format]
        # A day's fraction is seldom exact, and 11:59:59.9999 would fall in the wrong hour.
        digits = 3 if count.seconds == _DAY else 6
        seconds = np.round((numbers - count.at_1970) * count.seconds, digits)
    elif format == "compact":
        seconds = np.array([_compact(number) for number in numbers.tolist()], np.float64)
    elif format == "unix":
        seconds = numbers.copy()
        # No real count of seconds reaches 1e11, so a larger one is in a finer unit.
        for _ in ("milliseconds", "microseconds", "nanoseconds"):
            seconds[np.abs(seconds) >= _LATEST_SECOND] /= 1000
    else:
        seconds = np.full(len(numbers), np.nan)
    return np.where(np.abs(seconds) < _LATEST_SECOND, seconds, np.nan)


def _compact(number: float) -> float:
    """From the digits of a year, month and day, perhaps with minutes, seconds or milliseconds."""
    digits, _, fraction = f"{number:.3f}".partition(".")
    is_whole = fraction == "000" or len(digits) == 14
    if len(digits) in (8, 12, 14, 17) and is_whole and "1900" <= digits < "2200":
        with contextlib.suppress(ValueError):
            clock = f"{digits[8:14]:0<6}.{digits[14:] or fraction}"
            return _seconds(datetime.fromisoformat(f"{digits[:8]}T{clock}"))
    return np.nan


def _parse_by_pattern(texts: Strings, pattern: str) -> Dates:
    seconds = np.full(len(texts), np.nan)
    faults = {}
    for entry, text in enumerate(texts.tolist()):
        try:
            seconds[entry] = _seconds(datetime.strptime(narrowed(text).strip(), pattern))
        except ValueError:
            faults[entry] = f"is not a date like {pattern} (features.date_formats)"
    return Dates(seconds, np.zeros(len(texts), np.bool_), faults)


def _respelled(text: str) -> str:
    text = " ".join(narrowed(text[: 2 * _LONGEST]).replace("\u2212", "-").split())
    for spelling, plain in _RESPELLINGS:
        text = spelling.sub(plain, text)
    return text


def _is_shaped(text: str) -> bool:
    starts = (shape.match(text) for shape in (_WHOLE_DATE, _YEAR_LAST, _DOT_NET))
    return len(text) <= _LONGEST and bool(any(starts) or _CLOCK.fullmatch(text))


def _seconds(moment: datetime) -> float:
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) / 1e6


def _parse(text: str, order: str | None) -> float:
    if match := _DOT_NET.fullmatch(text):
        return int(match[1]) / 1000
    with contextlib.suppress(ValueError):
        return _seconds(datetime.fromisoformat(text))
    from dateutil import parser

    if not _is_shaped(text):
        raise ValueError("is not a date")
    is_day_first = _is_day_first(text, order)
    region = _REGION.search(text)
    local = _REGION.sub("", text)
    try:
        moment = parser.parse(
            local, default=datetime(1970, 1, 1), dayfirst=is_day_first, tzinfos=_offset_of
        )
        if region and moment.tzinfo is None:
            moment = moment.replace(tzinfo=_zone_of(region[1]))
        return _seconds(moment)
    except (ValueError, OverflowError) as error:
        # dateutil wraps some of what its callback raises.
        reason = error.__cause__ or error
        raise (
            reason if isinstance(reason, AmbiguousValue) else ValueError("is not a date")
        ) from None


def _is_day_first(text: str, order: str | None) -> bool:
    if not (year_last := _YEAR_LAST.match(text)):
        return False
    order = order or ("dmy" if year_last[2] == "." else None)
    if order is None:
        raise AmbiguousValue(
            "may be day or month first: set `features.date_order` to dmy or mdy, or a pattern in "
            "features.date_formats"
        )
    if order_shown_by(text) not in (None, order):
        raise ValueError(f"is not a date in the order {order} (features.date_order)")
    return order == "dmy"


def _offset_of(name: str | None, offset: int | None) -> int | None:
    if name is None or offset is not None:
        return offset
    if name not in _ZONES:
        raise AmbiguousValue(f"names the zone {name}, which is ambiguous: write it like +01:00")
    return 3600 * _ZONES[name]


def _zone_of(region: str) -> zoneinfo.ZoneInfo:
    try:
        return zoneinfo.ZoneInfo(region)
    except (KeyError, ValueError, OSError):
        raise AmbiguousValue(f"names the zone {region}, which is unknown") from None
