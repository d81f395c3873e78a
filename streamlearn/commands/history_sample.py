"""Finds what in a file is worth remembering: its time, its repeated ids, and a rare class."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from streamlearn.aliases import Json
from streamlearn.columnar.arrays import Floats
from streamlearn.columnar.records import Records
from streamlearn.columnar.strings import Strings
from streamlearn.commands.data_files import chunks_of, file_source, plain_context
from streamlearn.commands.sample import Sample
from streamlearn.config.settings import Features
from streamlearn.contracts.format import Expectations
from streamlearn.features.schema.date_formats import DateFormats
from streamlearn.features.schema.fields import Field, Fields
from streamlearn.features.schema.words import MAYBE_MISSING, Words
from streamlearn.text.folding import class_key

_MOST_RECORDS = 50_000
_MOST_CELLS = 2_000_000
_MOST_KEYS = 3
_TIME_NAME = re.compile(r"(?i)(^|[_. -])(time|timestamp|ts|date|datetime|epoch)$|_at$")
_OWNERS = "id|ip|customer|user|card|terminal|account|merchant|device|session|client|shop|store"
_KEY_NAME = re.compile(rf"(?i:(^|[_. -])({_OWNERS}|seller|buyer|visitor|email)$)|[a-z]I[dD]$")
_AMOUNT_NAME = re.compile(r"(?i)amount|amt|price|value|total|cost|fare|bytes|quantity")


@dataclass
class HistorySample:
    records: int
    classes: Counter[str]
    time: str | None = None
    seconds: float = 0.0
    """How much event time the sample covers."""
    keys: dict[str, int] = field(default_factory=dict)
    """Columns of repeated ids, each with its number of different values."""
    amount: str | None = None


def sample_history(data: Path, found: Sample, **options: Json) -> HistorySample:
    """Takes more records than typing needs, since an id may repeat only among thousands."""
    if str(data) == "-" or data.is_fifo():
        return HistorySample(found.records, found.classes)
    limit = max(found.records, min(_MOST_RECORDS, _MOST_CELLS // (1 + len(found.types))))
    context = plain_context(Expectations(required={found.label: "--label"}))
    records = Records.concat(
        [own.records for own in chunks_of(file_source(data, **options), context, limit)]
    )
    rows = np.setdiff1d(np.arange(len(records)), [*records.faults, *records.skipped]).astype(
        np.int64
    )
    dates = DateFormats(Features.model_validate(found.style))
    dates.note(records, list(filter(_TIME_NAME.search, found.types)))
    fields = Fields(records, rows, dates, Words())
    history = HistorySample(len(rows), _classes(fields(found.label)))
    for name, kind in found.types.items():
        is_timely = kind == "date" or (kind in ("number", "ignore") and _TIME_NAME.search(name))
        is_better = history.time is None or (
            _TIME_NAME.search(name) and not _TIME_NAME.search(history.time)
        )
        if is_timely and is_better and (seconds := _span_if_in_order(fields(name).seconds())):
            history.time = name
            history.seconds = seconds
    if history.time is None:
        return history
    others = [
        name
        for name, kind in found.types.items()
        if name != history.time and kind in ("number", "category", "ignore")
    ]
    keys = {
        name: count
        for name in others
        if (count := _repeated_ids(name, fields(name), found.types[name]))
    }
    history.keys = {name: keys[name] for name in list(keys)[:_MOST_KEYS]}
    numbers = [name for name in others if found.types[name] == "number" and name not in keys]
    history.amount = next(filter(_AMOUNT_NAME.search, numbers), None)
    return history


def _classes(labels: Field) -> Counter[str]:
    classes: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    counts = Counter(map(str, filter(None, labels.tolist())))
    meanings = Words().meanings(Strings.of(list(counts))).tolist()
    for (text, count), meaning in zip(counts.items(), meanings, strict=True):
        if meaning != MAYBE_MISSING:
            classes[spellings.setdefault(class_key(text), text.strip())] += count
    return classes


def _span_if_in_order(times: Floats) -> float:
    """0 unless it is nearly always there, and mostly rises. A date of birth does not."""
    known = times[~np.isnan(times)]
    if len(known) < max(20, 0.9 * len(times)):
        return 0.0
    stride = max(1, len(known) // 50)
    if np.mean(known[stride:] >= known[:-stride]) < 0.95:
        return 0.0
    return float(np.percentile(known, 99) - np.percentile(known, 1))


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
    if _KEY_NAME.search(name):
        return distinct
    if distinct < 200 or _AMOUNT_NAME.search(name):
        return 0
    if kind != "number":
        return distinct
    # Ids spread evenly over their range, as amounts seldom do.
    quartiles = (np.percentile(numbers, [25, 50, 75]) - numbers.min()) / np.ptp(numbers)
    return distinct if np.abs(quartiles - [0.25, 0.5, 0.75]).max() < 0.05 else 0
