"""What a file's first records say of its label and its columns."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.arrays import Ints
from streamlearn.columnar.records import Records
from streamlearn.columnar.strings import Strings
from streamlearn.commands.data_files import chunks_of, file_source, plain_context
from streamlearn.contracts.errors import ConfigError
from streamlearn.contracts.format import Expectations
from streamlearn.text.folding import END_MARKS, class_key, fold
from streamlearn.text.wording import quote, suggest
from streamlearn.values import column_types
from streamlearn.values.column_types import (
    STRETCH,
    ColumnType,
    Form,
    Values,
    stretch_for,
    values_in,
)
from streamlearn.values.date_formats import (
    Reading,
    is_ambiguous,
    likeliest_reading,
    numbers_in,
)
from streamlearn.values.dates import needs_an_order, order_shown_by
from streamlearn.values.words import Words

_MOST = 0.9
_MOST_NUMBERED_CLASSES = 20
_FEWEST_AMOUNTS = 4


@dataclass
class Sample:
    records: int
    label: str
    classes: Counter[str]
    is_regression: bool
    columns: dict[str, ColumnType] = field(default_factory=dict)
    style: dict[str, str] = field(default_factory=dict)
    """The `features` settings for numbers and dates that the sample leaves no doubt about."""
    readings: dict[str, Reading] = field(default_factory=dict)
    """For each column that may hold dates as numbers, which need a format."""

    @property
    def types(self) -> dict[str, str]:
        return {name: column.type for name, column in self.columns.items()}

    @property
    def ids(self) -> list[str]:
        return [name for name, column in self.columns.items() if column == column_types.AN_ID]


def sample(data: Path, label: str, task: str | None = None, **options: Json) -> Sample:
    context = plain_context(Expectations(required={label: "--label"}))
    chunks = list(chunks_of(file_source(data, **options), context, 2 * STRETCH))
    records = Records.concat([chunk.records for chunk in chunks]) if chunks else None
    if records is None or not len(rows := _usable_rows(records)):
        faults = (
            f"{c.origin(row)}: {why}" for c in chunks for row, why in c.records.faults.items()
        )
        raise ConfigError(f"{data} has no usable records. {next(faults, '')}".strip())
    rows = rows[: stretch_for(records, rows[0])]
    columns = _values_by_column(records, rows)
    name = (
        label if label in columns else next((c for c in columns if fold(c) == fold(label)), label)
    )
    labels = columns.pop(name, None) or _later_labels(data, label, **options)
    if not labels and fold(label) in map(fold, records.fields):
        raise ConfigError(
            f"{data}: the column {label!r}, for `--label`, is empty in every record, so there is "
            "nothing to learn from."
        )
    if not labels:
        hint = suggest(label, [quote(column)[1:-1] for column in columns])
        raise ConfigError(f"{data}: there is no field {label!r} for `--label`. {hint}")
    sampled = _with_label(len(rows), name, labels, task)
    parsed = [labels] if sampled.is_regression else []
    for column, values in columns.items():
        empty = ColumnType("auto", "empty in the sample")
        sampled.columns[column] = column_types.type_of(column, values, True) if values else empty
        if sampled.columns[column].type in ("number", "date"):
            parsed.append(values)
        is_date = sampled.columns[column].type == "date" or column_types.TIME_NAME.search(column)
        if is_date and (reading := _reading_of(values)):
            sampled.readings[column] = reading
    sampled.style = column_types.style_of(parsed)
    if "date_order" not in sampled.style:
        sampled.style |= _later_date_order(data, columns, options)
    return sampled


def _usable_rows(records: Records) -> Ints:
    return np.setdiff1d(np.arange(len(records)), [*records.faults, *records.skipped]).astype(int)


def _values_by_column(records: Records, rows: Ints) -> dict[str, Values]:
    columns = {name: Values() for name in records.fields}
    for cell in values_in(records, rows, np.ones(len(records.fields), np.bool_), Words()):
        columns[cell.name].texts.append(cell.text)
        columns[cell.name].forms.append(cell.form)
    return columns


def count_by_class(labels: Counter[str]) -> Counter[str]:
    """Each class goes by its commonest spelling."""
    classes: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for text, count in labels.most_common():
        key = class_key(text)
        classes[spellings.setdefault(key.rstrip(END_MARKS) or key, text.strip())] += count
    return classes


def _with_label(count: int, name: str, labels: Values, task: str | None) -> Sample:
    classes = count_by_class(Counter(labels.texts))
    given = len(labels) - len(labels.of_form(Form.NO_NUMBER))
    are_numbers = len(labels.of_form(Form.WHOLE, Form.FRACTION)) >= max(1, _MOST * given)
    if task == "regression" and not are_numbers:
        raise ConfigError(f"--task regression: the column {name!r} does not hold numbers.")
    is_regression = task == "regression" if task else are_numbers and _are_amounts(classes)
    return Sample(count, name, classes, is_regression)


def _are_amounts(counts: Counter[str]) -> bool:
    """Many values, or one usual value among others that hardly ever repeat, as with spend."""
    others = [count for _, count in counts.most_common()[1:]]
    are_one_offs = len(others) >= _FEWEST_AMOUNTS and others.count(1) >= _MOST * len(others)
    return len(counts) > _MOST_NUMBERED_CLASSES or (
        are_one_offs and counts.total() > 2 * len(counts)
    )


def _reading_of(values: Values) -> Reading | None:
    numbers = numbers_in(Strings.of(values.of_form(Form.WHOLE, Form.FRACTION)))
    numbers = numbers[~np.isnan(numbers)]
    if len(numbers) < _MOST * len(values) or not len(numbers):
        return None
    # A file may be sorted before it is run.
    firsts = (numbers[0], numbers.min())
    return likeliest_reading(numbers.tolist()) if any(map(is_ambiguous, firsts)) else None


def _all_values(data: Path, name: str, **options: Json) -> Iterator[Values]:
    """Of one column, chunk by chunk. A pipe cannot be read again for them."""
    if str(data) == "-" or data.is_fifo():
        return
    for chunk in chunks_of(file_source(data, **options), plain_context(Expectations(known=[name]))):
        records = chunk.records
        is_wanted = np.array([fold(field) == fold(name) for field in records.fields], np.bool_)
        cells = list(values_in(records, _usable_rows(records), is_wanted, Words()))
        yield Values([cell.text for cell in cells], [cell.form for cell in cells])


def _later_labels(data: Path, label: str, **options: Json) -> Values:
    """Labels may begin long after the events do."""
    labels = Values()
    for values in _all_values(data, label, **options):
        labels.texts += values.texts[: STRETCH - len(labels)]
        labels.forms += values.forms[: STRETCH - len(labels.forms)]
        if len(labels) == STRETCH:
            break
    return labels


def _later_date_order(
    data: Path, columns: dict[str, Values], options: JsonObject
) -> dict[str, str]:
    """A file may open with many rows from the first twelve days of a month."""
    for name, values in columns.items():
        if any(map(needs_an_order, values.of_form(Form.DATE)[:1])):
            texts = (text for later in _all_values(data, name, **options) for text in later.texts)
            if order := next(filter(None, map(order_shown_by, texts)), None):
                return {"date_order": order}
    return {}
