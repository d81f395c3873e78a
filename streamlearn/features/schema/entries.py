"""Reads each distinct value of a batch once, by the type of its column."""

import logging

import numpy as np

from streamlearn.columnar.arrays import Codes, Flags, Ints
from streamlearn.columnar.kinds import Kind
from streamlearn.columnar.records import Records
from streamlearn.config.settings import Settings
from streamlearn.features.schema import columns as roles
from streamlearn.features.schema import table, words
from streamlearn.features.schema.classes import NEW, Classes
from streamlearn.features.schema.columns import Columns
from streamlearn.features.schema.numbers import parse_numbers
from streamlearn.text.wording import quote

log = logging.getLogger("streamlearn")

# What an entry is to its row. A label record is spared BAD_FEATURE, and an event BAD_LABEL_TIME.
LABEL, ID, TIME, LABEL_ID, LABEL_TIME, BAD, BAD_FEATURE, BAD_LABEL_TIME = range(8)
NEW_FIELD, NEW_CLASS, FEATURE, NOTHING = range(8, 12)
_IGNORED = 100
_TYPES = {
    "number": table.NUMBER,
    "flag": table.FLAG,
    "date": table.DATE,
    "category": table.CATEGORY,
    "text": table.TEXT,
    "auto": _IGNORED,
    "ignore": _IGNORED,
}


class Entries:
    """The role, type and number of each entry, under the columns and classes known so far."""

    def __init__(
        self,
        records: Records,
        columns: Columns,
        classes: Classes,
        settings: Settings,
        meanings: words.Words,
    ) -> None:
        self._records = records
        self._settings = settings
        found = [columns.find(name) for name in records.fields]
        if roles.OVER_LIMIT in found:
            limit = settings.limits.fields
            log.warning("New fields are ignored: there are %d already (limits.fields).", limit)
        types = [_TYPES[columns.types[column]] if column >= 0 else _IGNORED for column in found]
        self.column = np.array(found, np.int32).take(records.entry_field)
        self.type = np.array(types, np.int32).take(records.entry_field)
        self.number = np.full(len(self.column), np.nan)
        self.role = np.full(len(self.column), NOTHING, np.uint8)
        self.faults: dict[int, str] = {}

        meaning = meanings.meanings(records.entry_text)
        present = meaning != words.MISSING
        decisive = present & (meaning != words.MAYBE_MISSING)
        has_text = np.diff(records.entry_text.offsets) > 0
        self.role[has_text & (self.column == roles.UNKNOWN)] = NEW_FIELD
        is_number = decisive & (meaning != words.NO_NUMBER)
        has_value = np.where(self.type >= table.CATEGORY, present, is_number)
        self.role[has_value & (self.type < _IGNORED)] = FEATURE
        self._dates = columns.dates
        self._weight = columns.weight_column
        self._read_features(meaning)
        is_label = is_number if settings.task == "regression" else decisive
        labels = np.flatnonzero(has_text & (self.column == roles.LABEL))
        self._read_labels(labels, is_label, present, classes)
        # An id such as `NA` or `nan` is published as it is.
        is_id = has_text.copy()
        if len(absent := np.flatnonzero(has_text & ~present)):
            is_id[absent] = ~words.are_null(records.entry_text.take(absent))
        self.role[is_id & (self.column == roles.ID)] = ID
        self.role[is_id & (self.column == roles.LABEL_ID)] = LABEL_ID
        if settings.reads_times:
            times = np.flatnonzero(is_number & (self.column == roles.TIME))
            self.role[times] = TIME
            self._read_dates(times, BAD)
            times = np.flatnonzero(is_number & (self.column == roles.LABEL_TIME))
            self.role[times] = LABEL_TIME
            self._read_dates(times, BAD_LABEL_TIME)
        listed = np.flatnonzero((records.entry_kind == Kind.ITEM) & (self.role <= LABEL_ID))
        self._reject(listed, dict.fromkeys(range(len(listed)), "is in a list"), BAD)
        self.type[self.role != FEATURE] = table.UNUSED

    def _read_features(self, meaning: Codes) -> None:
        def of_type(kind: int) -> Ints:
            return np.flatnonzero((self.type == kind) & (self.role == FEATURE))

        self._read_numbers(of_type(table.NUMBER), BAD_FEATURE)
        if self._weight >= 0:
            negative = np.flatnonzero((self.column == self._weight) & (self.number < 0))
            self._reject(negative, dict.fromkeys(range(len(negative)), "is below 0"), BAD_FEATURE)
        self._read_dates(of_type(table.DATE), BAD_FEATURE)
        if len(flags := of_type(table.FLAG)):
            self.number[flags] = meaning[flags] == words.TRUE
            odd = np.flatnonzero(meaning[flags] == words.ORDINARY).tolist()
            self._reject(flags, dict.fromkeys(odd, "is neither true nor false"), BAD_FEATURE)
        is_item = self._records.entry_kind == Kind.ITEM
        self.type[is_item & (self.type == table.CATEGORY)] = table.ITEM
        listed = np.flatnonzero(is_item & (self.type < table.CATEGORY) & (self.role == FEATURE))
        self._reject(listed, dict.fromkeys(range(len(listed)), "is in a list"), BAD_FEATURE)

    def _read_numbers(self, entries: Ints, bad: int) -> None:
        if len(entries):
            texts = self._records.entry_text.take(entries)
            kinds = self._records.entry_kind[entries]
            style = self._dates.style
            self.number[entries], faults = parse_numbers(texts, kinds == Kind.NUMBER, style)
            self._reject(entries, faults, bad)

    def _read_dates(self, entries: Ints, bad: int) -> None:
        fields = self._records.entry_field[entries]
        for field in np.unique(fields).tolist():
            own = entries[fields == field]
            texts = self._records.entry_text.take(own)
            self.number[own], is_clock, faults = self._dates.parse(
                self._records.fields[field], texts
            )
            self.type[own[is_clock]] = table.CLOCK
            self._reject(own, faults, bad)

    def _read_labels(
        self, entries: Ints, decisive: Flags, present: Flags, classes: Classes
    ) -> None:
        join = self._settings.label.join
        is_implied = join is not None and join.value is not None
        if is_implied or self._settings.task == "regression":
            entries = entries[decisive[entries]]
            self.role[entries] = LABEL
            self._read_numbers(entries[: 0 if is_implied else None], BAD)
            return
        texts = self._records.entry_text.take(entries).tolist()
        for entry, text in zip(entries.tolist(), texts, strict=True):
            if not present[entry] and not classes.is_listed(text):
                continue
            if not decisive[entry] and not classes.is_known(text):
                log.warning(
                    "The label %s is read as no label. If it is a class, list it in label.classes.",
                    quote(text),
                )
                continue
            try:
                self.number[entry] = number = classes.find(text)
                self.role[entry] = NEW_CLASS if number == NEW else LABEL
            except ValueError as error:
                self.role[entry] = BAD
                self.faults[entry] = str(error)

    def _reject(self, entries: Ints, faults: dict[int, str], role: int) -> None:
        for position, fault in faults.items():
            entry = int(entries[position])
            name = self._records.fields[self._records.entry_field[entry]]
            reason = f"column {quote(name)}: {quote(self._records.entry_text[entry])} {fault}"
            if self.column[entry] == self._weight >= 0:
                reason += ", so it cannot be a weight"
            elif role == BAD_FEATURE and fault != "is infinite":
                fix = f"`features: {{columns: {{{quote(name)[1:-1]}: category}}}}`"
                reason += (
                    f". If it means none, list it in features.missing. To read the column as a "
                    f"category, set {fix}"
                )
            self.role[entry] = role
            self.faults[entry] = reason
