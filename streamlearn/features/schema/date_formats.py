"""What the numbers in each column of dates mean."""

import logging
from collections.abc import Collection

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import NEVER, first_rows
from streamlearn.columnar.records import Records
from streamlearn.config.settings import Features, Settings
from streamlearn.features.schema import numeric_dates, words
from streamlearn.features.schema.numbers import parse_numbers
from streamlearn.text.folding import fold
from streamlearn.text.wording import quote

log = logging.getLogger("streamlearn")


class DateFormats:
    """A column's first value decides, so a count of seconds that passes 20250301 stays a count."""

    def __init__(self, style: Features, dates: Collection[str] = ()) -> None:
        self.style = style
        self._words = words.Words(style.missing)
        self._declared = {fold(name): format for name, format in style.date_formats.items()}
        self._dates = set(map(fold, dates))
        self._found: dict[str, str | None] = {}

    @classmethod
    def of(cls, settings: Settings) -> "DateFormats":
        dates = [name for name, kind in settings.features.columns.items() if kind == "date"]
        if settings.reads_times:
            join = settings.label.join
            dates += filter(None, (settings.time, join.time if join else None))
        return cls(settings.features, dates)

    def format_of(self, field: str) -> str | None:
        return self._declared.get(fold(field)) or self._found.get(fold(field))

    def note(self, records: Records, maybe_dates: Collection[str] = ()) -> None:
        """`maybe_dates` are fields that an expression might read as dates."""
        undecided = (
            self._dates.union(map(fold, maybe_dates)) - self._found.keys() - self._declared.keys()
        )
        present = undecided.intersection(map(fold, records.fields)) if undecided else ()
        if not present:
            return
        is_parsed = np.ones(len(records), np.bool_)
        is_parsed[[*records.faults, *records.skipped]] = False
        first = first_rows(records.indptr, records.cells, is_parsed, len(records.entry_field))
        first[np.isin(self._words.meanings(records.entry_text), words.NO_NUMBERS)] = NEVER
        for name in sorted(present):
            is_own = np.array([fold(field) == name for field in records.fields]).take(
                records.entry_field
            )
            own = np.where(is_own, first, NEVER)
            if own.min(initial=NEVER) != NEVER:
                text = records.entry_text.take(np.array([own.argmin()]))
                self._decide(
                    name, text[0], parse_numbers(text, np.ones(1, np.bool_), self.style)[0][0]
                )

    def _decide(self, name: str, text: str, number: float) -> None:
        is_compact = not np.isnan(numeric_dates.compact(np.array([number]))[0])
        self._found[name] = None if np.isnan(number) else "compact" if is_compact else "unix"
        if self._found[name] != "unix" or name not in self._dates:
            return
        if others := [
            f'{what} (`"{format}"`)' for what, format in numeric_dates.other_readings(number)
        ]:
            log.warning(
                "The column %s starts with %s, which is read as a Unix time. If it is %s, say so "
                "in "
                "features.date_formats. `unix` silences this.",
                quote(name),
                text.strip(),
                " or ".join(others),
            )

    def get_state(self) -> State:
        return dict(sorted(self._found.items()))

    def set_state(self, state: State) -> None:
        self._found = dict(state)
