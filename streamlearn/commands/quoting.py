"""Finds how a CSV file quotes its cells, by which way rejects the fewest rows."""

import contextlib
from pathlib import Path

import numpy as np

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.records import Records
from streamlearn.commands.data_files import chunks_of, file_source, plain_context
from streamlearn.contracts.errors import ConfigError
from streamlearn.contracts.format import Expectations

_RECORDS = 50_000
_WAYS: tuple[JsonObject, ...] = (
    {"escape": "\\"},
    {"quote": "none"},
    {"quote": "none", "escape": "\\"},
    {"quote": "'"},
    {"quote": "'", "escape": "\\"},
)


def with_quoting(data: Path, label: str, options: JsonObject) -> JsonObject:
    """The source's options, with `quote` and `escape` if the sample leaves no doubt of them."""
    if options.get("quote") or options.get("escape") or str(data) == "-" or data.is_fifo():
        return options
    reasons = _rejections(data, label, **options)
    quoting_faults = sum("`quote:" in reason or "`escape:" in reason for reason in reasons)
    for way in _WAYS if quoting_faults else ():
        with contextlib.suppress(ConfigError):
            if len(_rejections(data, label, **options | way)) <= len(reasons) - quoting_faults and (
                way != {"quote": "none"} or _has_few_quoted_cells(data, label, **options | way)
            ):
                return options | way
    return options


def _sampled(data: Path, label: str, **options: Json) -> list[Records]:
    context = plain_context(Expectations(required={label: "--label"}))
    return [chunk.records for chunk in chunks_of(file_source(data, **options), context, _RECORDS)]


def _rejections(data: Path, label: str, **options: Json) -> list[str]:
    return [
        reason for records in _sampled(data, label, **options) for reason in records.faults.values()
    ]


def _has_few_quoted_cells(data: Path, label: str, **options: Json) -> bool:
    """A file that quotes a whole column does have quoting, and merely some broken rows."""
    records = _sampled(data, label, **options)[0]
    is_quoted = np.array(
        [len(text) > 1 and text[0] == text[-1] == '"' for text in records.entry_text.tolist()], bool
    )
    return bool(np.mean(records.find(is_quoted) >= 0) < 0.2)
