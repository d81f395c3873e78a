"""The statistics and the spans that a window's options name.

To add a statistic:

1. Name it here, and give it a constant in `layout.py`.
2. Give it its value in `kernels.py`: in `_of_values` if its constant comes before `LAST`, and
   otherwise in `_read`. A new running figure also needs `SPREAD` and `tree.py`, and is saved.
3. Say what it needs, in the properties of `Stat` and the sets in `history.py`.
4. If a period's summary cannot give it, see `Window._new_parts`.
"""

import difflib
import re
from typing import NamedTuple

from streamlearn import parse_duration
from streamlearn_transforms import layout

_LONGEST_LAG = 1000
_NAMED = {
    "count": (layout.COUNT, "the number of {what}"),
    "sum": (layout.SUM, "the sum of {of}"),
    "mean": (layout.MEAN, "the mean {of}"),
    "rate": (layout.MEAN, "the positive share of the labels"),
    "min": (layout.MIN, "the lowest {of}"),
    "max": (layout.MAX, "the highest {of}"),
    "std": (layout.STD, "the standard deviation of {of}"),
    "last": (layout.LAST, "the last {of}"),
    "distinct": (layout.DISTINCT, "the number of different values of {of}"),
    "is_new": (layout.IS_NEW, "whether this {of} is new"),
    "since_last": (layout.SINCE_LAST, "the seconds since the last of the {what}"),
    "decayed_count": (layout.DECAYED_COUNT, "the decayed number of {what}"),
    "decayed_mean": (layout.DECAYED_MEAN, "the decayed mean {of}"),
}


class Stat(NamedTuple):
    name: str
    code: int
    meaning: str
    argument: float = 1.0
    """A lag's number, or a quantile's share."""

    @classmethod
    def named(cls, name: str) -> "Stat":
        if name in _NAMED:
            return cls(name, *_NAMED[name])
        if name == "median":
            return cls(name, layout.QUANTILE, "the median {of}", 0.5)
        if re.fullmatch(r"p\d\d?(\.\d+)?", name):
            meaning = f"percentile {name[1:]} of {{of}}"
            return cls(name, layout.QUANTILE, meaning, float(name[1:]) / 100)
        if re.fullmatch(r"lag\d{1,4}", name) and 1 <= int(name[3:]) <= _LONGEST_LAG:
            return cls(name, layout.LAG, f"the {{of}} that came {name[3:]} back", int(name[3:]))
        choices = [*_NAMED, "median"]
        near = difflib.get_close_matches(name.lower(), choices, n=1)
        hint = f"Choose from: {', '.join(choices)}, p0 to p99.9, lag1 to lag{_LONGEST_LAG}"
        raise ValueError(
            f"`stats`: there is no {name!r}. " + (f"Did you mean {near[0]!r}?" if near else hint)
        )

    @property
    def is_of_values(self) -> bool:
        """Whether it tells values apart, which need not be numbers."""
        return self.code in (layout.DISTINCT, layout.IS_NEW)

    @property
    def is_of_numbers(self) -> bool:
        of_events = (layout.COUNT, layout.SINCE_LAST, layout.DECAYED_COUNT)
        return not self.is_of_values and self.code not in of_events

    @property
    def is_decayed(self) -> bool:
        return self.code in (layout.DECAYED_COUNT, layout.DECAYED_MEAN)


class WindowSpan(NamedTuple):
    name: str
    length: float
    in_time: bool

    @classmethod
    def named(cls, given: int | str) -> "WindowSpan":
        text = "".join(str(given).split())
        try:
            in_time = not text.isdecimal()
            span = cls(text, parse_duration(text) if in_time else int(text), in_time)
        except ValueError as error:
            raise ValueError(f"`over`: {error}, or give a number of events") from None
        if not 0 < span.length < 1e12:
            raise ValueError(f"`over`: {text} must be more than nothing, and less than 1e12")
        return span
