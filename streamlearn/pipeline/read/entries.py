"""Reads each distinct value of a chunk once, by the type of its column."""

import logging
from typing import NamedTuple

import msgspec
import numpy as np

from streamlearn.columnar import kinds, table
from streamlearn.columnar.arrays import Bytes, Codes, Flags, Floats, Ints
from streamlearn.columnar.records import Records
from streamlearn.config.settings import Settings
from streamlearn.kernels.decorators import kernel
from streamlearn.pipeline.read import columns as fields
from streamlearn.pipeline.read.classes import NEW, Classes
from streamlearn.pipeline.read.columns import Columns
from streamlearn.text.folding import fold
from streamlearn.text.wording import quote
from streamlearn.values import words
from streamlearn.values.dates import entry_seconds
from streamlearn.values.numbers import entry_number, parse_numbers
from streamlearn.values.words import NULLS, WordTable, meaning_of, meaning_of_entry

log = logging.getLogger("streamlearn")

# What an entry is to its row. A label record is spared BAD_FEATURE, and an event BAD_LABEL_TIME.
LABEL, ID, TIME, LABEL_ID, LABEL_TIME, BAD, BAD_FEATURE, BAD_LABEL_TIME = range(8)
NEW_FIELD, NEW_CLASS, FEATURE, NOTHING = range(8, 12)
# How a field's dates are written: by a pattern, or in ISO 8601 and perhaps as Unix times.
_BY_PATTERN, _ISO, _ISO_OR_UNIX = range(3)
_MOST_PLANS = 256


class _FieldRules(NamedTuple):
    """Each array has an item for each field."""

    columns: Codes
    """A column's number, or one of the negative roles."""
    types: Codes
    weight_column: int
    decimal_mark: int
    reads_times: bool
    has_classes: bool
    labels_are_implied: bool


class FieldPlan(msgspec.Struct, frozen=True):
    """How to read one list of fields. It holds until a column is added or retyped."""

    rules: _FieldRules
    date_spellings: Codes | None
    """For each field. None if there are no dates, which spares compiling what reads them."""
    needs_text: Flags
    """The fields whose values are matched by their spelling."""
    takes_source_times: bool
    is_settled: bool
    """Whether every field has a column or a role, and its type."""
    takes_flags_as_labels: bool
    """A reward such as a click may be true or false."""
    passed_limit: int | None
    """That on fields, if it keeps one of these out."""


def plan_for(names: list[str], columns: Columns, settings: Settings) -> FieldPlan:
    key = len(columns.dates.decided), *names
    if key not in columns.plans:
        if len(columns.plans) >= _MOST_PLANS:
            columns.plans.clear()
        columns.plans[key] = _new_plan(names, columns, settings)
    plan: FieldPlan = columns.plans[key]
    return plan


def knows(names: list[str], columns: Columns, settings: Settings) -> bool:
    """Whether these fields can bring no new column or type. Nothing is kept of others."""
    if not (is_settled := plan_for(names, columns, settings).is_settled):
        del columns.plans[len(columns.dates.decided), *names]
    return is_settled


def _new_plan(names: list[str], columns: Columns, settings: Settings) -> FieldPlan:
    numbers = [columns.find(name) for name in names]
    types = [
        table.TYPES.get(columns.types[n], table.UNUSED) if n >= 0 else table.UNUSED for n in numbers
    ]
    formats = (columns.dates.format_of(name) or "" for name in names)
    spellings = [
        _BY_PATTERN if "%" in format else _ISO_OR_UNIX if format == "unix" else _ISO
        for format in formats
    ]
    join = settings.label.join
    rules = _FieldRules(
        np.array(numbers, np.int32),
        np.array(types, np.int32),
        columns.weight_column,
        ord(columns.dates.style.decimal),
        bool(settings.reads_times),
        settings.task.has_classes,
        join is not None and join.value is not None,
    )
    matched = [fields.ID, fields.LABEL_ID, *[fields.LABEL] * rules.has_classes]
    has_dates = table.DATE in types or fields.TIME in numbers or fields.LABEL_TIME in numbers
    return FieldPlan(
        rules,
        np.array(spellings, np.int32) if has_dates else None,
        needs_text=(rules.types >= table.CATEGORY) | np.isin(rules.columns, matched),
        takes_source_times=rules.reads_times and settings.time is None,
        is_settled=fields.UNKNOWN not in numbers and not any(map(columns.lacks_a_type, names)),
        takes_flags_as_labels=settings.task.has_actions,
        passed_limit=settings.limits.fields if fields.OVER_LIMIT in numbers else None,
    )


@kernel
def _read_plain(
    data: Bytes,
    offsets: Ints,
    entry_field: Codes,
    entry_kind: Codes,
    rules: _FieldRules,
    date_spellings: Codes | None,
    known_words: WordTable,
    nulls: WordTable,
) -> tuple[Codes, Codes, Floats, Bytes, Bytes, Ints]:
    """Each entry's column, type, number, role and meaning. Then the entries that need Python."""
    size = len(entry_field)
    columns = np.empty(size, np.int32)
    types = np.empty(size, np.int32)
    numbers = np.empty(size)
    roles = np.empty(size, np.uint8)
    meanings = np.empty(size, np.uint8)
    unread = np.empty(size + 1, np.int64)
    unread_count = 0
    for entry in range(size):
        start, end = offsets[entry], offsets[entry + 1]
        field = entry_field[entry]
        kind = entry_kind[entry]
        column = rules.columns[field]
        type = rules.types[field]
        meaning = meaning_of_entry(data, start, end, kind, known_words)
        is_present = meaning != words.MISSING
        is_decisive = is_present and meaning != words.MAYBE_MISSING
        is_value = is_decisive and meaning != words.NO_NUMBER

        role = NOTHING
        read_as = table.UNUSED
        is_unread = False
        if type >= table.CATEGORY:
            role = FEATURE if is_present else NOTHING
            type = table.ITEM if kind == kinds.ITEM and type == table.CATEGORY else type
        elif type != table.UNUSED:
            role, read_as = (FEATURE, type) if is_value else (NOTHING, table.UNUSED)
        elif column == fields.UNKNOWN:
            role = NEW_FIELD if end > start else NOTHING
        elif column in (fields.ID, fields.LABEL_ID):
            # An id such as `NA` or `nan` is published as it is.
            if is_present or meaning_of(data, start, end, nulls) != words.MISSING:
                role = ID if column == fields.ID else LABEL_ID
        elif column in (fields.TIME, fields.LABEL_TIME):
            if is_value and rules.reads_times:
                role, read_as = TIME if column == fields.TIME else LABEL_TIME, table.DATE
        elif column == fields.LABEL:
            if rules.has_classes and not rules.labels_are_implied:
                is_unread = end > start
            elif is_decisive if rules.has_classes else is_value:
                role = LABEL
                read_as = table.UNUSED if rules.labels_are_implied else table.NUMBER

        number = np.nan
        if read_as == table.NUMBER:
            number = entry_number(data, start, end, kind, rules.decimal_mark)
            is_unread = not np.isfinite(number) or (column == rules.weight_column and number < 0)
        elif read_as == table.FLAG:
            number = 1.0 if meaning == words.TRUE else 0.0
            is_unread = meaning == words.ORDINARY
        elif date_spellings is not None and read_as == table.DATE:
            spelling = date_spellings[field]
            if spelling != _BY_PATTERN or kind == kinds.TIME:
                number = entry_seconds(data, start, end, kind, spelling == _ISO_OR_UNIX)
            is_unread = np.isnan(number)
        is_unread |= kind == kinds.ITEM and (role <= LABEL_ID or read_as != table.UNUSED)

        columns[entry] = column
        types[entry] = type if role == FEATURE else table.UNUSED
        numbers[entry] = number
        roles[entry] = role
        meanings[entry] = meaning
        unread[unread_count] = entry
        unread_count += is_unread
    return columns, types, numbers, roles, meanings, unread[:unread_count]


class Entries:
    """The role, type and number of each entry, under the columns and classes known so far.

    A kernel reads what is plainly written. The rest, and the reason for each fault, is done here.
    """

    def __init__(
        self,
        records: Records,
        plan: FieldPlan,
        columns: Columns,
        classes: Classes,
        known: words.Words,
    ) -> None:
        if plan.passed_limit is not None:
            log.warning(
                "New fields are ignored: there are %d already (limits.fields).", plan.passed_limit
            )
        self._records = records
        self._rules = plan.rules
        self._dates = columns.dates
        self.faults: dict[int, str] = {}
        text = records.entry_text
        self.column, self.type, self.number, self.role, self._meaning, unread = _read_plain(
            text.data,
            text.offsets,
            records.entry_field,
            records.entry_kind,
            plan.rules,
            plan.date_spellings,
            known.table,
            NULLS,
        )
        if unread.size:
            self._read_the_rest(unread, classes, plan.takes_flags_as_labels)

    def _read_the_rest(self, entries: Ints, classes: Classes, takes_flags: bool) -> None:
        roles = self.role[entries]
        labels = entries[self.column[entries] == fields.LABEL]
        if labels.size and not self._rules.labels_are_implied:
            if self._rules.has_classes:
                self._read_classes(labels, classes)
            else:
                self._read_numbers(self._read_flags(labels) if takes_flags else labels, BAD)
        if labels.size < entries.size:
            self._read_features(entries[roles == FEATURE])
            self._read_dates(entries[roles == TIME], BAD)
            self._read_dates(entries[roles == LABEL_TIME], BAD_LABEL_TIME)
        if (listed := entries[self._records.entry_kind[entries] == kinds.ITEM]).size:
            self._reject_all(listed[self.role[listed] == FEATURE], "is in a list", BAD_FEATURE)
            self._reject_all(listed[self.role[listed] <= LABEL_ID], "is in a list", BAD)
        self.type[entries[self.role[entries] != FEATURE]] = table.UNUSED

    def _read_flags(self, entries: Ints) -> Ints:
        """Returns those that are neither true nor false."""
        texts = np.array(list(map(fold, self._records.texts(entries).tolist())), object)
        is_flag = (texts == "true") | (texts == "false")
        self.number[entries[is_flag]] = texts[is_flag] == "true"
        return entries.compress(~is_flag)

    def _read_features(self, entries: Ints) -> None:
        types = self.type[entries]
        numbers = entries[types == table.NUMBER]
        self._read_numbers(numbers, BAD_FEATURE)
        weights = numbers[self.column[numbers] == self._rules.weight_column]
        self._reject_all(weights[self.number[weights] < 0], "is below 0", BAD_FEATURE)
        self._read_dates(entries[types == table.DATE], BAD_FEATURE)
        odd_flags = entries[(types == table.FLAG) & (self._meaning[entries] == words.ORDINARY)]
        self._reject_all(odd_flags, "is neither true nor false", BAD_FEATURE)

    def _read_numbers(self, entries: Ints, bad: int) -> None:
        if entries.size:
            is_typed = kinds.JSON_KINDS[self._records.entry_kind[entries]] == kinds.NUMBER
            texts = self._records.texts(entries)
            self.number[entries], faults = parse_numbers(texts, is_typed, self._dates.style)
            self._reject(entries, faults, bad)

    def _read_dates(self, entries: Ints, bad: int) -> None:
        entry_fields = self._records.entry_field[entries]
        for field in set(entry_fields.tolist()):
            of_field = entries[entry_fields == field]
            dates = self._dates.parse(self._records.fields[field], self._records.texts(of_field))
            self.number[of_field], is_clock, faults = dates
            self.type[of_field[is_clock]] = table.CLOCK
            self._reject(of_field, faults, bad)

    def _read_classes(self, entries: Ints, classes: Classes) -> None:
        texts = self._records.texts(entries).tolist()
        for entry, text, meaning in zip(
            entries.tolist(), texts, self._meaning[entries].tolist(), strict=True
        ):
            if meaning == words.MISSING and not classes.is_listed(text):
                continue
            if meaning in (words.MISSING, words.MAYBE_MISSING) and not classes.is_known(text):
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

    def _reject_all(self, entries: Ints, fault: str, role: int) -> None:
        self._reject(entries, dict.fromkeys(range(entries.size), fault), role)

    def _reject(self, entries: Ints, faults: dict[int, str], role: int) -> None:
        """`faults` go by the place among `entries`."""
        if not faults:
            return
        rejected = entries[list(faults)]
        texts = self._records.texts(rejected).tolist()
        for entry, text, fault in zip(rejected.tolist(), texts, faults.values(), strict=True):
            name = self._records.fields[self._records.entry_field[entry]]
            reason = f"column {quote(name)}: {quote(text)} {fault}"
            if self.column[entry] == self._rules.weight_column >= 0:
                reason += ", so it cannot be a weight"
            elif role == BAD_FEATURE and fault != "is infinite":
                fix = f"`features: {{columns: {{{quote(name)[1:-1]}: category}}}}`"
                reason += (
                    f". If it means none, list it in features.missing. To read the column as a "
                    f"category, set {fix}"
                )
            self.role[entry] = role
            self.faults[entry] = reason
