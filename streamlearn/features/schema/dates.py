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


def looks_like_date(text: str) -> bool:
    text = text.strip()
    shaped = any(shape.match(text) for shape in (_YEAR_FIRST, _YEAR_LAST, _NAMED))
    if len(text) > 64 or not (shaped or _CLOCK.fullmatch(text)):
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
    if found := _YEAR_LAST.match(text.strip()):
        return "dmy" if int(found[1]) > 12 else "mdy" if int(found[3]) > 12 else None
    return None


def parse_dates(texts: Strings, style: Features) -> tuple[Floats, Flags, dict[int, str]]:
    """The seconds, which of them are a time of day with no date, and the faults."""
    is_clock = np.zeros(len(texts), np.bool_)
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with contextlib.suppress(pa.ArrowInvalid):
            stamps = texts.arrow(pa.large_string()).cast(kind)
            micros = np.frombuffer(stamps.buffers()[1], np.int64, len(texts))
            if micros.min() > _EARLIEST:
                return micros / 1e6, is_clock, {}
    seconds, others = parse_numbers(texts, np.ones(len(texts), np.bool_), style)
    # No real count of seconds reaches 1e11, so a larger one is in a finer unit.
    for _ in ("milliseconds", "microseconds", "nanoseconds"):
        seconds[np.abs(seconds) >= 1e11] /= 1000
    faults = dict.fromkeys(np.flatnonzero(np.abs(seconds) >= 1e11).tolist(), "is not a date")
    entries = np.array(list(others), np.int64)
    for entry, text in zip(others, texts.take(entries).tolist(), strict=True):
        try:
            seconds[entry] = _parse(text.strip(), style.date_order)
            is_clock[entry] = bool(_CLOCK.fullmatch(text.strip()))
        except ValueError as error:
            faults[entry] = str(error)
    return seconds, is_clock, faults


def _parse(text: str, order: str | None) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = _parse_spelled(text, order)
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) / 1e6


def _parse_spelled(text: str, order: str | None) -> datetime:
    from dateutil import parser, tz

    def zone(name: str | None, offset: int | None) -> tz.tzoffset | None:
        if name and offset is None:
            raise AmbiguousValue(f"names the zone {name}, which is ambiguous: write it like +01:00")
        return None if offset is None else tz.tzoffset(name, offset)

    year_last = _YEAR_LAST.match(text)
    is_shaped = year_last or _YEAR_FIRST.match(text) or _NAMED.match(text) or _CLOCK.fullmatch(text)
    if not is_shaped or len(text) > 64:
        raise ValueError("is not a date")
    if year_last:
        order = order or ("dmy" if year_last[2] == "." else None)
        if order is None:
            raise AmbiguousValue(
                "may be day or month first: set `features.date_order` to dmy or mdy"
            )
        if order_shown_by(text) not in (None, order):
            raise ValueError(f"is not a date in the order {order} (features.date_order)")
    try:
        day_first = bool(year_last) and order == "dmy"
        return parser.parse(text, default=datetime(1970, 1, 1), dayfirst=day_first, tzinfos=zone)
    except (ValueError, OverflowError) as error:
        if isinstance(cause := error.__cause__ or error, AmbiguousValue):
            raise cause from None
        raise ValueError("is not a date") from None
