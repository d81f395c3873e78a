"""Lengths of time as people type them."""

import re

_SECONDS = {
    unit: seconds
    for units, seconds in {
        "ms millisecond milliseconds": 0.001,
        "s sec secs second seconds": 1,
        "m min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": 86400,
        "w week weeks": 604800,
    }.items()
    for unit in units.split()
}
_PART = re.compile(r"(\d+(?:\.\d+)?)\s*([a-z]+)\s*")


def parse_duration(text: str) -> float:
    """Seconds in "20ms", "2 days" or "1h30m". Raises ValueError."""
    folded = text.strip().lower()
    parts = _PART.findall(folded)
    if not parts or _PART.sub("", folded) or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError(f"{text!r} is not a duration: write it like 20ms, 30s, 5m, 2h or 7d")
    return sum(float(amount) * _SECONDS[unit] for amount, unit in parts)


def spelled_duration(seconds: float) -> str:
    """In the largest unit that it fills twice.

    >>> spelled_duration(90), spelled_duration(300_000)
    ('90 seconds', '3.5 days')
    """
    units = ("days", "hours", "minutes")
    unit = next((unit for unit in units if seconds >= 2 * _SECONDS[unit]), "seconds")
    return f"{round(seconds / _SECONDS[unit], 1):,g} {unit}"
