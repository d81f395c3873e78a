"""Dates that are written as numbers: counts since some day, and digits such as 20250301."""

import contextlib
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import numpy as np

from streamlearn.columnar.arrays import Floats, Ints

_DAY = 86400
_YEARS = range(1900, 2200)
_LATEST = 1e11


class _Count(NamedTuple):
    seconds: float
    at_1970: float
    description: str
    likely: tuple[float, float]
    """Its range, for the years around now."""


_COUNTS = {
    "excel": _Count(_DAY, 25569, "a spreadsheet's serial date", (25_569, 73_051)),
    "unix_days": _Count(_DAY, 0, "days since 1970", (10_957, 29_220)),
    "julian": _Count(_DAY, 2440587.5, "a Julian day", (2_415_020, 2_488_070)),
    "dotnet_ticks": _Count(1e-7, 621355968e9, ".NET's ticks", (6.3e17, 6.5e17)),
    "filetime": _Count(1e-7, 116444736e9, "Windows' file time", (1.25e17, 1.45e17)),
}
_PATTERNS = (
    "%Y",
    "%Y%m",
    "%y%m%d",
    "%Y%j",
    "%d%m%Y",
    "%m%d%Y",
    "%y%m%d%H",
    "%Y%m%d%H",
    "%y%m%d%H%M%S",
)


def seconds_of(numbers: Floats, format: str | None) -> Floats:
    """NaN for a number that is no date. With no format, each is taken for what it looks like."""
    if format in _COUNTS:
        seconds = (numbers - _COUNTS[format].at_1970) * _COUNTS[format].seconds
        # A day's fraction is seldom exact, and 11:59:59.9999 would fall in the wrong hour.
        seconds = np.round(seconds, 3 if _COUNTS[format].seconds == _DAY else 6)
    elif format == "compact":
        seconds = compact(numbers)
    else:
        seconds = numbers.copy()
        # No real count of seconds reaches 1e11, so a larger one is in a finer unit.
        for _ in ("milliseconds", "microseconds", "nanoseconds"):
            seconds[np.abs(seconds) >= _LATEST] /= 1000
        if format is None:
            written = compact(numbers)
            seconds = np.where(np.isnan(written), seconds, written)
    return np.where(np.abs(seconds) < _LATEST, seconds, np.nan)


def compact(numbers: Floats) -> Floats:
    """From the digits of a year, month and day, perhaps with minutes, seconds or milliseconds."""
    stamps = np.full(len(numbers), np.nan)
    for digits in (8, 12, 14, 17):
        fits = (numbers >= 10.0 ** (digits - 1)) & (numbers < 10.0**digits)
        fits &= (numbers % 1 == 0) | (digits == 14)
        stamps[fits] = numbers[fits] * 10.0 ** max(0, 14 - digits) / 10.0 ** max(0, digits - 14)
    rest = np.nan_to_num(stamps).astype(np.int64)
    parts: list[Ints] = []
    for _ in range(5):
        rest, part = np.divmod(rest, 100)
        parts.append(part)
    second, minute, hour, day, month = parts
    months = (rest - 1970) * 12 + month - 1
    first, following = (
        (months + n).astype("M8[M]").astype("M8[D]").astype(np.int64) for n in (0, 1)
    )
    is_date = (rest >= _YEARS.start) & (rest < _YEARS.stop) & (month >= 1) & (month <= 12)
    is_date &= (day >= 1) & (day <= following - first) & (hour < 24) & (minute < 60) & (second < 60)
    seconds = (first + day - 1) * _DAY + hour * 3600 + minute * 60 + second + stamps % 1
    return np.where(is_date, seconds, np.nan)


def other_readings(number: float) -> Iterator[tuple[str, str]]:
    """What else a Unix time could well be: a description, and the format that reads it."""
    for name, count in _COUNTS.items():
        if count.likely[0] <= number <= count.likely[1]:
            yield count.description, name
    digits = f"{number:.0f}" if number % 1 == 0 else ""
    for pattern in _PATTERNS:
        with contextlib.suppress(ValueError):
            moment = datetime.strptime(digits, pattern)
            if moment.strftime(pattern) == digits and 1970 <= moment.year < 2050:
                yield f"the digits of {moment.isoformat(' ').removesuffix(' 00:00:00')}", pattern
