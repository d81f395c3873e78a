"""Works out column types from a file's first records."""

import contextlib
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.strings import Strings
from streamlearn.commands.data_files import chunks_of, file_source, plain_context
from streamlearn.config.settings import Features
from streamlearn.contracts.errors import ConfigError
from streamlearn.contracts.format import Expectations
from streamlearn.features.schema import words
from streamlearn.features.schema.dates import looks_like_date, order_shown_by
from streamlearn.features.schema.numbers import parse_number, styles_that_read
from streamlearn.features.schema.numeric_dates import compact
from streamlearn.text.folding import class_key, fold
from streamlearn.text.wording import quote, suggest

Value = TypeVar("Value")
SAMPLE_SIZE = 1000
_MOST = 0.9
_MOST_NUMBERED_CLASSES = 20
_FEWEST_AMOUNTS = 4
_ID_NAME = re.compile(r"(?i:(^|[_. -])(id|uuid|key|index)$)|[a-z]I[dD]$")


@dataclass
class Sample:
    records: int
    label: str
    classes: Counter[str]
    is_regression: bool
    types: dict[str, str] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    ids: list[str] = field(default_factory=list)
    style: dict[str, str] = field(default_factory=dict)
    """The `features` settings for numbers and dates that the sample leaves no doubt about."""


def sample(data: Path, label: str, task: str | None = None, **options: Json) -> Sample:
    context = plain_context(Expectations(required={label: "--label"}))
    rows = []
    faults = []
    fields: set[str] = set()
    for chunk in chunks_of(file_source(data, **options), context, SAMPLE_SIZE):
        records = chunk.records
        fields.update(map(fold, records.fields))
        faults += [f"{chunk.origin(row)}: {reason}" for row, reason in records.faults.items()]
        unusable = records.faults.keys() | records.skipped
        rows += [record for row, record in enumerate(records.dicts()) if row not in unusable]
    if not rows:
        raise ConfigError(f"{data} has no usable records. {''.join(faults[:1])}".strip())
    columns = _decisive_values(rows)
    name = label if label in columns else next((c for c in columns if fold(c) == fold(label)), None)
    if name is None or not columns[name]:
        name = name or label
        columns[name] = _later_labels(data, label, **options)
    if not columns[name] and fold(label) in fields:
        raise ConfigError(
            f"{data}: the column {label!r}, for `--label`, is empty in every record, so there is "
            "nothing to learn from."
        )
    if not columns[name]:
        hint = suggest(label, [quote(column)[1:-1] for column in columns if column != name])
        raise ConfigError(f"{data}: there is no field {label!r} for `--label`. {hint}")
    labels = columns.pop(name)
    spellings: dict[str, str] = {}
    classes = Counter(spellings.setdefault(class_key(text), text.strip()) for text in labels)
    are_numbers = _mostly(_given(labels), styles_that_read)
    if task == "regression" and not are_numbers:
        raise ConfigError(f"--task regression: the column {name!r} does not hold numbers.")
    is_regression = task == "regression" if task else are_numbers and _are_amounts(classes)
    found = Sample(len(rows), name, classes, is_regression)
    for column, values in columns.items():
        _classify(found, column, values)
    numbers = [v for c, values in columns.items() if found.types[c] == "number" for v in values]
    found.style = _number_style(numbers + labels * found.is_regression)
    dates = [v for c, values in columns.items() if found.types[c] == "date" for v in values]
    if len(orders := set(map(order_shown_by, dates)) - {None}) == 1:
        found.style["date_order"] = str(orders.pop())
    return found


def _are_amounts(counts: Counter[str]) -> bool:
    """Many values, or one usual value among others that hardly ever repeat, as with spend."""
    others = [count for _, count in counts.most_common()[1:]]
    are_one_offs = len(others) >= _FEWEST_AMOUNTS and _mostly(others, lambda count: count == 1)
    return len(counts) > _MOST_NUMBERED_CLASSES or (
        are_one_offs and counts.total() > 2 * len(counts)
    )


def _later_labels(data: Path, label: str, **options: Json) -> list[str]:
    """Labels may begin long after the events do. A pipe cannot be read again for them."""
    labels: list[str] = []
    if str(data) == "-" or data.is_fifo():
        return labels
    context = plain_context(Expectations(required={label: "--label"}))
    for chunk in chunks_of(file_source(data, **options), context):
        records = chunk.records
        is_label = np.array([fold(name) == fold(label) for name in records.fields], np.bool_)
        entries = np.delete(records.find(is_label[records.entry_field]), list(records.faults))
        texts = records.entry_text.take(entries[entries >= 0].astype(np.int64)).tolist()
        labels += _decisive_values([{label: texts}])[label]
        if len(labels) >= SAMPLE_SIZE:
            break
    return labels[:SAMPLE_SIZE]


def _decisive_values(rows: list[JsonObject]) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        for name, value in row.items():
            items = value if isinstance(value, list) else [] if value is None else [value]
            columns[name] += [str(v).lower() if isinstance(v, bool) else str(v) for v in items]
    for name, values in columns.items():
        meanings = words.Words().meanings(Strings.of(values)).tolist()
        pairs = zip(values, meanings, strict=True)
        columns[name] = [v for v, m in pairs if m not in (words.MISSING, words.MAYBE_MISSING)]
    return dict(columns)


def _given(values: list[str]) -> list[str]:
    """Less the words that stand for no number."""
    meanings = words.Words().meanings(Strings.of(values)).tolist()
    return [v for v, m in zip(values, meanings, strict=True) if m != words.NO_NUMBER] or values


def _are_compact_dates(values: list[str]) -> bool:
    numbers = np.array([float(v) if v.isdecimal() and len(v) < 20 else np.nan for v in values])
    return len(values) >= 5 and not np.isnan(compact(numbers)).any()


def _mostly(values: Sequence[Value], test: Callable[[Value], object]) -> bool:
    return sum(bool(test(value)) for value in values) >= _MOST * len(values)


def _classify(found: Sample, name: str, values: list[str]) -> None:
    distinct = set(map(fold, values))
    is_unique = len(values) >= 20 and len(distinct) >= 0.95 * len(values)
    is_named_id = bool(_ID_NAME.search(name)) and len(distinct) == len(values) > 1
    given = _given(values)
    kind = "category"
    note = f"{len(distinct)} value{'s' * (len(distinct) != 1)}"
    if not values:
        kind = "auto"
        note = "empty in the sample"
    elif _are_compact_dates(given) and not is_named_id:
        kind = "date"
        note = "digits of a date, learned from as hour and weekday"
    elif is_named_id or (is_unique and _counts_rows(values)):
        kind = "ignore"
    elif _mostly(given, styles_that_read):
        if sum(bool(re.fullmatch(r"0\d+", value)) for value in values) <= len(values) // 50:
            kind = "number"
            note = ""
        else:
            note += "; leading zeros suggest codes, not amounts"
    elif _mostly(given, looks_like_date):
        kind = "date"
        note = "learned from as hour and weekday"
    elif distinct <= {*words.TRUE_WORDS, *words.FALSE_WORDS} and _is_one_pair(distinct):
        kind = "flag"
        note = ""
    elif (
        sum(len(v.split()) for v in values) >= 2.5 * len(values) and len(distinct) > len(values) / 4
    ):
        kind = "text"
        note = "looks like text, so it is cut into words"
    if kind == "ignore" or (kind == "category" and is_unique):
        kind = "ignore"
        note = "looks like an id: a new value on nearly every row"
        found.ids.append(name)
    found.types[name] = kind
    found.notes[name] = note


def _is_one_pair(distinct: set[str]) -> bool:
    """Tells y/n from a column of letter codes that happens to hold y and f."""
    return len({word[0] for word in distinct} & set("yn")) in (0, 2) and len(distinct) > 1


def _counts_rows(values: list[str]) -> bool:
    if not all(value.isdecimal() and len(value) < 20 for value in values):
        return False
    steps = [int(b) - int(a) for a, b in itertools.pairwise(values)]
    return _mostly(steps, lambda step: step == 1)


def _number_style(values: list[str]) -> dict[str, str]:
    """A style is chosen only if it reads the most values, and any rival reads them alike."""
    numbers = [value for value in set(values) if styles_that_read(value)]
    if all((".", None) in styles_that_read(value) for value in numbers):
        return {}
    readings = {}
    for decimal in ".,":
        for thousands in (None, *",. '".replace(decimal, "")):
            style = Features.model_validate({"decimal": decimal, "thousands": thousands})
            read = {}
            for value in numbers:
                with contextlib.suppress(ValueError):
                    read[value] = parse_number(value, style)
            readings[decimal, thousands] = read
    (decimal, thousands), best = max(readings.items(), key=lambda item: len(item[1]))
    if any(len(read) == len(best) and read != best for read in readings.values()):
        return {}
    return {"decimal": decimal} | ({"thousands": thousands} if thousands else {})
