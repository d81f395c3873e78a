"""Finds what in a file is worth remembering: its time, its repeated ids, and a rare class."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from streamlearn.aliases import Json
from streamlearn.columnar.arrays import Floats
from streamlearn.columnar.records import Records
from streamlearn.columnar.strings import Strings
from streamlearn.commands.data_files import chunks_of, file_source, plain_context
from streamlearn.commands.sample import Sample, count_by_class
from streamlearn.config.settings import Features
from streamlearn.connectors.files.ordering import is_plainly_out_of_order
from streamlearn.contracts.format import Expectations
from streamlearn.text.folding import class_key, fold
from streamlearn.values.column_types import A_SERIAL, IN_BASE64, KEY_NAME, TIME_NAME
from streamlearn.values.date_formats import DateFormats
from streamlearn.values.fields import Field, Fields
from streamlearn.values.leaks import Input, Leak, find_leaks
from streamlearn.values.words import MAYBE_MISSING, Words

_MOST_RECORDS = 50_000
_MOST_CELLS = 2_000_000
_MOST_KEYS = 3
# Only such a name marks the time of a file that is in no order, where a date of birth is alike.
_EVENT_TIME_NAME = re.compile(
    r"(?i)((event|order|invoice|payment|transaction|tx|purchase|visit|click|pickup|log)[_. -]?)?"
    r"(time|timestamp|ts|date|datetime|date_time)|(created|occurred|ordered|paid|sent)[_. -]?at"
)
_EARLIEST_UNIX_TIME = 1e8
_AMOUNT_NAME = re.compile(r"(?i)amount|amt|price|value|total|cost|fare|bytes|quantity")


@dataclass
class HistorySample:
    records: int
    classes: Counter[str]
    time: str | None = None
    seconds: float = 0.0
    """How much event time the sample covers."""
    is_out_of_order: bool = False
    shares_labels: bool = False
    """Whether rows with the same time tend to have the same label."""
    keys: dict[str, int] = field(default_factory=dict)
    """Columns of repeated ids, each with its number of different values."""
    amount: str | None = None
    leaks: list[Leak] = field(default_factory=list)


def sample_history(data: Path, sample: Sample, **options: Json) -> HistorySample:
    """Takes more records than typing needs, since an id may repeat only among thousands."""
    if str(data) == "-" or data.is_fifo():
        return HistorySample(sample.records, sample.classes)
    limit = max(sample.records, min(_MOST_RECORDS, _MOST_CELLS // (1 + len(sample.types))))
    context = plain_context(Expectations(required={sample.label: "--label"}))
    records = Records.concat(
        [chunk.records for chunk in chunks_of(file_source(data, **options), context, limit)]
    )
    rows = np.setdiff1d(np.arange(len(records)), [*records.faults, *records.skipped]).astype(
        np.int64
    )
    types = sample.types
    formats = {name: reading.format for name, reading in sample.readings.items()}
    dates = DateFormats(Features.model_validate(sample.style | {"date_formats": formats}))
    dates.note(records, [name for name in types if types[name] == "date" or TIME_NAME.search(name)])
    fields = Fields(records, rows, dates, Words())
    history = HistorySample(len(rows), _classes(fields(sample.label)))
    history.leaks = _leaks(sample, fields)
    candidates = {
        name: fields(name).seconds()
        for name, kind in types.items()
        if kind == "date" or (kind in ("number", "ignore") and TIME_NAME.search(name))
    }
    ranks = {name: _rank_as_time(name, times, types[name]) for name, times in candidates.items()}
    if not any(ranks.values()):
        return history
    history.time = max(ranks, key=ranks.__getitem__)
    times = candidates[history.time]
    history.seconds = float(np.nanpercentile(times, 99) - np.nanpercentile(times, 1))
    history.is_out_of_order = is_plainly_out_of_order(times)
    history.shares_labels = _shares_labels(times, fields(sample.label))
    others = [
        name
        for name, kind in types.items()
        if name != history.time
        and kind in ("number", "category", "ignore")
        and sample.columns[name] not in (A_SERIAL, IN_BASE64)
        and not any(name in leak.columns for leak in history.leaks if leak.is_certain)
    ]
    keys = {
        name: count for name in others if (count := _repeated_ids(name, fields(name), types[name]))
    }
    history.keys = {name: keys[name] for name in list(keys)[:_MOST_KEYS]}
    numbers = [name for name in others if types[name] == "number" and name not in keys]
    history.amount = next(filter(_AMOUNT_NAME.search, numbers), None)
    return history


def _leaks(sample: Sample, fields: Fields) -> list[Leak]:
    """Where leaving them out would leave nothing to learn from, none is certain."""
    label = fields(sample.label)
    labels = label.numbers() if sample.is_regression else _codes(label, class_key)
    is_labelled = ~np.isnan(labels)
    inputs = []
    for name, kind in sample.types.items():
        if kind != "ignore":
            is_number = kind in ("number", "flag")
            values = fields(name).numbers() if is_number else _codes(fields(name), fold)
            inputs.append(Input(name, values[is_labelled], is_number))
    leaks = find_leaks(inputs, labels[is_labelled], sample.is_regression)
    left_out = {name for leak in leaks if leak.is_certain for name in leak.columns}
    if left_out.issuperset(each.name for each in inputs):
        return [leak._replace(is_certain=False) for leak in leaks]
    return leaks


def _codes(column: Field, key: Callable[[str], str]) -> Floats:
    """From 1 up, the same for every spelling of a value."""
    texts, index = column.coded()
    numbers: dict[str, int] = {}
    codes = [numbers.setdefault(key(text), 1 + len(numbers)) for text in texts.tolist()]
    codes_or_nan = np.where(Words().meanings(texts) == MAYBE_MISSING, np.nan, codes)
    return np.append(codes_or_nan, np.nan).take(index)


def _classes(labels: Field) -> Counter[str]:
    counts = Counter(map(str, filter(None, labels.tolist())))
    meanings = Words().meanings(Strings.of(list(counts))).tolist()
    for text, meaning in zip(list(counts), meanings, strict=True):
        if meaning == MAYBE_MISSING:
            del counts[text]
    return count_by_class(counts)


def _rank_as_time(name: str, times: Floats, kind: str) -> int:
    """0 for a column that is not the events' time. It must be nearly always there."""
    known = times[~np.isnan(times)]
    if len(known) < max(20, 0.9 * len(times)) or np.ptp(np.percentile(known, [1, 99])) == 0:
        return 0
    is_named = bool(TIME_NAME.search(name))
    stride = max(1, len(known) // 50)
    if np.mean(known[stride:] >= known[:-stride]) >= 0.95:
        return 4 + is_named
    if kind != "date" and np.median(known) < _EARLIEST_UNIX_TIME:
        return 0
    # Newest first, or in order within each customer.
    steps = np.diff(known)
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    if max(rises, falls) >= 0.7 * (rises + falls) >= 20:
        return 2 + is_named
    return int(bool(_EVENT_TIME_NAME.fullmatch(name)))


def _shares_labels(times: Floats, labels: Field) -> bool:
    """Whether neighbours with one time agree far more often than those with different times."""
    order = np.argsort(times, kind="stable")
    values = labels.digests()[order, 0]
    are_labelled = (values[1:] != 0) & (values[:-1] != 0)
    is_same_time = np.diff(times[order]) == 0
    differ = values[1:] != values[:-1]
    together, apart = differ[are_labelled & is_same_time], differ[are_labelled & ~is_same_time]
    if len(together) < 0.05 * len(times) or not len(apart):
        return False
    expected = len(together) * apart.mean()
    return bool(expected >= 10 and together.sum() < expected / 2)


def _repeated_ids(name: str, values: Field, kind: str) -> int:
    """How many different ids the column holds, or 0 if it is something else."""
    digests = values.digests()
    present = digests[digests[:, 1] != 0, 0]
    distinct = len(np.unique(present))
    if distinct < 20 or distinct > 0.9 * len(present):
        return 0
    numbers = values.numbers()
    numbers = numbers[~np.isnan(numbers)]
    if kind == "number" and (numbers % 1).any():
        return 0
    if KEY_NAME.search(name):
        return distinct
    if distinct < 200 or _AMOUNT_NAME.search(name):
        return 0
    if kind != "number":
        return distinct
    # Ids spread evenly over their range, as amounts seldom do.
    quartiles = (np.percentile(numbers, [25, 50, 75]) - numbers.min()) / np.ptp(numbers)
    return distinct if np.abs(quartiles - [0.25, 0.5, 0.75]).max() < 0.05 else 0
