"""Reads dates and times as seconds since 1970, in UTC unless they name a zone."""

import contextlib
import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa

from streamlearn.columnar.arrays import Flags, Floats
from streamlearn.columnar.strings import Strings
from streamlearn.config.settings import Features
from streamlearn.features.schema.numbers import AmbiguousValue, parse_numbers
from streamlearn.features.schema.numeric_dates import seconds_of
from streamlearn.features.schema.zones import split_zone
from streamlearn.text.folding import narrowed

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_YEAR_FIRST = re.compile(r"\d{4}([-/.])\d{1,2}\1\d{1,2}(?![\d.])")
_YEAR_LAST = re.compile(r"(\d{1,2})([-/.])(\d{1,2})\2(?:\d{4}|(?<=/)\d{2})(?![\d.])")
_NAMED = re.compile(
    rf"(?:[a-z]{{3,9}},? )?(?:{_DAY}\.?[- ]{_MONTH}|{_MONTH} {_DAY})[-, ]+\d{{2}}", re.IGNORECASE
)
_CLOCK = re.compile(r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?( ?[ap]m)?", re.IGNORECASE)
_EARLIEST = -6e16
_LONGEST = 100
# Spellings that differ from a known one only in their marks: Apache's logs, Oracle's, and .NET's.
_RESPELLINGS = (
    (re.compile(rf"^\[?(\d\d)/({_MONTH})/(\d{{4}}):([^\]]*)\]?$", re.IGNORECASE), r"\1 \2 \3 \4"),
    (re.compile(r"(?<= )(\d\d?)\.(\d\d)\.(\d\d)(?!\d)"), r"\1:\2:\3"),
    (re.compile(r"\s+"), " "),
)
_DOT_NET = re.compile(r"/Date\((-?\d{1,15})([-+]\d{4})?\)/")


def _tidied(text: str) -> str:
    text = narrowed(text).strip()
    for spelling, tidy in _RESPELLINGS if len(text) <= _LONGEST else ():
        text = spelling.sub(tidy, text)
    return text


def _is_shaped(text: str) -> bool:
    shapes = (_YEAR_FIRST, _YEAR_LAST, _NAMED, _DOT_NET)
    return len(text) <= _LONGEST and bool(
        any(own.match(text) for own in shapes) or _CLOCK.fullmatch(text)
    )


def looks_like_date(text: str) -> bool:
    text = _tidied(text)
    if not _is_shaped(text):
        return False
    try:
        _parse(text, "dmy")
    except ValueError:
        try:
            _parse(text, "mdy")
        except ValueError as error:
            return isinstance(error, AmbiguousValue)
    return True


def order_shown_by(text: str) -> str | None:
    """The only `date_order` under which this date exists, if there is just one."""
    if found := _YEAR_LAST.match(_tidied(text)):
        return "dmy" if int(found[1]) > 12 else "mdy" if int(found[3]) > 12 else None
    return None


def parse_dates(
    texts: Strings, style: Features, format: str | None = None
) -> tuple[Floats, Flags, dict[int, str]]:
    """The seconds, which of them are a time of day with no date, and the faults.

    `format` is one of `features.date_formats`.
    """
    if format and "%" in format:
        return _parse_by_pattern(texts, format)
    is_clock = np.zeros(len(texts), np.bool_)
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with contextlib.suppress(pa.ArrowInvalid):
            stamps = texts.arrow(pa.large_string()).cast(kind)
            micros = np.frombuffer(stamps.buffers()[1], np.int64, len(texts))
            if micros.min() > _EARLIEST:
                return micros / 1e6, is_clock, {}
    numbers, others = parse_numbers(texts, np.ones(len(texts), np.bool_), style)
    seconds = seconds_of(numbers, format)
    reason = "is not a date"
    if format == "compact":
        reason += (
            " like 20250301, as the column's first was. For a count, set features.date_formats"
        )
    faults = dict.fromkeys(np.flatnonzero(np.isnan(seconds) & ~np.isnan(numbers)).tolist(), reason)
    entries = np.array(list(others), np.int64)
    for entry, text in zip(others, map(_tidied, texts.take(entries).tolist()), strict=True):
        try:
            seconds[entry] = _parse(text, style.date_order)
            is_clock[entry] = bool(_CLOCK.fullmatch(text))
        except ValueError as error:
            faults[entry] = str(error)
    return seconds, is_clock, faults


def _parse_by_pattern(texts: Strings, pattern: str) -> tuple[Floats, Flags, dict[int, str]]:
    seconds = np.full(len(texts), np.nan)
    faults = {}
    for entry, text in enumerate(texts.tolist()):
        try:
            seconds[entry] = _seconds(datetime.strptime(narrowed(text).strip(), pattern))
        except ValueError:
            faults[entry] = f"is not a date like {pattern} (features.date_formats)"
    return seconds, np.zeros(len(texts), np.bool_), faults


def _seconds(moment: datetime) -> float:
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) / 1e6


def _parse(text: str, order: str | None) -> float:
    if found := _DOT_NET.fullmatch(text):
        return int(found[1]) / 1000
    try:
        return _seconds(datetime.fromisoformat(text))
    except ValueError:
        return _seconds(_parse_spelled(text, order))


def _parse_spelled(text: str, order: str | None) -> datetime:
    from dateutil import parser

    if not _is_shaped(text):
        raise ValueError("is not a date")
    if year_last := _YEAR_LAST.match(text):
        order = order or ("dmy" if year_last[2] == "." else None)
        if order is None:
            raise AmbiguousValue(
                "may be day or month first: set `features.date_order` to dmy or mdy"
            )
        if order_shown_by(text) not in (None, order):
            raise ValueError(f"is not a date in the order {order} (features.date_order)")
    local, zone = split_zone(text)
    try:
        day_first = bool(year_last) and order == "dmy"
        moment = parser.parse(
            local, default=datetime(1970, 1, 1), dayfirst=day_first, ignoretz=True
        )
    except (ValueError, OverflowError):
        raise ValueError("is not a date") from None
    return moment.replace(tzinfo=zone)
