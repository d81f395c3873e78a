"""Log output, as text or JSON, with repeated messages limited but counted."""

import json
import logging
import re
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime

log = logging.getLogger("streamlearn")
_PERIOD_SECONDS = 60
_PER_PERIOD = 5
_KINDS_REMEMBERED = 20
_REMEMBERED_OF_KIND = 3
_LONGEST_REMEMBERED = 1000
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Text that cannot steer a terminal."""
    return _CONTROLS.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


@dataclass
class _Period:
    start: float
    shown: set[str] = field(default_factory=set)
    withheld: int = 0
    last: str = ""


class RepeatLimiter(logging.Filter):
    """Each minute, a kind of warning gets a few lines, and no line is shown twice."""

    def __init__(self) -> None:
        super().__init__()
        self._periods: dict[object, _Period] = {}
        self._lock = threading.Lock()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno != logging.WARNING:
            return True
        with self._lock:
            period = self._periods.setdefault(record.msg, _Period(record.created))
            message = record.getMessage()
            if record.created - period.start >= _PERIOD_SECONDS:
                self._periods[record.msg] = _Period(record.created, {message})
                record.repeated = period.withheld
            elif message in period.shown or len(period.shown) >= _PER_PERIOD:
                period.withheld = period.withheld + 1
                period.last = message
                return False
            period.shown.add(message)
        return True

    def end_periods(self) -> None:
        """Logs how many of each kind were withheld."""
        while self._periods:
            period = self._periods.pop(next(iter(self._periods)))
            if period.withheld:
                log.info("%s", period.last, extra={"repeated": period.withheld})


@dataclass(frozen=True)
class Warned:
    message: str
    time: float
    """Of the last time."""
    count: int


class RecentWarnings(logging.Filter):
    """Remembers the latest few warnings of each kind, for the dashboard. It filters out nothing."""

    def __init__(self) -> None:
        super().__init__()
        self._kinds: dict[object, dict[str, Warned]] = {}
        self._lock = threading.Lock()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            message = record.getMessage()[:_LONGEST_REMEMBERED]
            with self._lock:
                kind = self._kinds.pop(record.msg, {})
                earlier = kind.pop(message, None)
                kind[message] = Warned(
                    message, record.created, 1 + (earlier.count if earlier else 0)
                )
                self._kinds[record.msg] = dict(list(kind.items())[-_REMEMBERED_OF_KIND:])
                if len(self._kinds) > _KINDS_REMEMBERED:
                    del self._kinds[next(iter(self._kinds))]
        return True

    def newest_first(self) -> list[Warned]:
        with self._lock:
            warnings = [warning for kind in self._kinds.values() for warning in kind.values()]
        return sorted(warnings, key=lambda warning: -warning.time)


class Limited:
    """While it is entered, repeated warnings are limited. `watchers` see each record first."""

    def __init__(self, *watchers: logging.Filter) -> None:
        self._limiter = RepeatLimiter()
        self._filters = (*watchers, self._limiter)

    def __enter__(self) -> None:
        for each in self._filters:
            log.addFilter(each)

    def __exit__(self, *_: object) -> None:
        for each in self._filters:
            log.removeFilter(each)
        self._limiter.end_periods()


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
        repeated = getattr(record, "repeated", 0)
        count = f"({repeated:,} more like this) " if repeated else ""
        return printable(prefix + count + super().format(record))


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        }
        if repeated := getattr(record, "repeated", 0):
            entry["repeated"] = repeated
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry)
