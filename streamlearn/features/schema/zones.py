"""Takes the time zone off a date, as programs and databases print it.

dateutil would read GMT+0200 as two hours behind, as POSIX does and no program means.
"""

import re
import zoneinfo
from datetime import UTC, timedelta, timezone, tzinfo

from streamlearn.features.schema.numbers import AmbiguousValue

_CLOCK = re.compile(r"\d:\d\d(:\d\d([.,]\d+)?)?( ?[ap]\.?m\b\.?)?", re.IGNORECASE)
# JavaScript's long name for the zone, and Go's monotonic clock.
_ASIDES = re.compile(r"\([^()]*\)|\bm=[-+][\d.]+")
_REGION = re.compile(r"[A-Za-z]+(/[-+\w]+)+")
_OFFSET = re.compile(r"([-+])(\d\d?)(?::?([0-5]\d)(?::([0-5]\d))?)?(?!\d)")
# Hours ahead of UTC. CST, IST and BST are left out, since each names several zones.
_NAMES = {
    **dict.fromkeys(("Z", "UT", "UTC", "GMT", "WET"), 0),
    "WEST": 1,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
    "EEST": 3,
    "MSK": 3,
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


def split_zone(text: str) -> tuple[str, tzinfo]:
    """The date without its zone, and the zone: UTC if it names none. Raises ValueError."""
    clock = _CLOCK.search(text)
    if clock is None:
        return text, UTC
    tail = _ASIDES.sub(" ", text[clock.end() :]).replace("\u2212", "-")
    region = _REGION.search(tail)
    tail = _REGION.sub(" ", tail)
    offset = _OFFSET.search(tail)
    rest = re.findall(r"[^\s,\[\]]+", _OFFSET.sub(" ", tail))
    years = [word for word in rest if word.isdecimal()]
    names = [word for word in rest if not word.isdecimal()]
    if len(names) > 1 or not all(map(str.isalpha, names)):
        raise ValueError("is not a date")
    return " ".join([text[: clock.end()], *years]), _zone(offset, region, names)


def _zone(offset: re.Match[str] | None, region: re.Match[str] | None, names: list[str]) -> tzinfo:
    if offset:
        hours, minutes, seconds = (int(part or 0) for part in offset.groups()[1:])
        if hours > 18:
            raise ValueError("is not a date")
        ahead = timedelta(hours=hours, minutes=minutes, seconds=seconds)
        return timezone(-ahead if offset[1] == "-" else ahead)
    if region:
        try:
            return zoneinfo.ZoneInfo(region[0])
        except (KeyError, ValueError, OSError):
            raise AmbiguousValue(f"names the zone {region[0]}, which is unknown") from None
    if names and names[0].upper() not in _NAMES:
        if not (names[0].isupper() and len(names[0]) <= 5):
            raise ValueError("is not a date")
        raise AmbiguousValue(f"names the zone {names[0]}, which is ambiguous: write it like +01:00")
    return timezone(timedelta(hours=_NAMES[names[0].upper()])) if names else UTC
