"""The rows of a CSV file that are not data: those above and in its header, and a total below."""

import csv
import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from streamlearn.columnar.arrays import Bytes
from streamlearn.columnar.records import Records
from streamlearn.contracts.errors import ConfigError
from streamlearn.contracts.format import Expectations
from streamlearn.text.folding import fold, narrowed
from streamlearn.text.wording import did_you_mean, quote, suggest

_DELIMITERS = ",;\t|"
_LINES_SEARCHED = 30
_LINE = re.compile(rb"[^\r\n]*(?:\r*\n|\r)|[^\r\n]+")
log = logging.getLogger("streamlearn")
_WORD = r"(?:grand |sub)?totals?|sum|summe|gesamt|totale?s?|totaal"
_TOTAL = re.compile(rf"(?:{_WORD}):?", re.IGNORECASE)
_IN_A_CELL = re.compile(
    rf"(?:^|[,;\t|\r\"])(?:{_WORD}):?[,;\t|\"]".encode(), re.IGNORECASE | re.MULTILINE
)
_FIGURE = re.compile(r"[^A-Za-z]*\d[^A-Za-z]*")
_MOST_BLANK_BYTES = 4096


class Quoting(NamedTuple):
    quote: str | None
    escape: str | None


class Header(NamedTuple):
    names: list[str]
    delimiter: str
    start: int
    end: int


def find_header(
    head: bytes,
    final: bool,
    delimiter: str | None,
    quoting: Quoting,
    expected: Expectations,
    place: str,
) -> Header | None:
    """The first line that names a column of the config. None if more bytes are needed to tell."""
    lines = _first_lines(head, final)
    wanted = {fold(name) for name in (*expected.required, *expected.known)}
    candidates = list(_candidates(lines, delimiter or _DELIMITERS, quoting))
    named = [header for header in candidates if wanted & set(map(fold, header.names))]
    required = set(map(fold, expected.required))
    complete = [header for header in named if required <= set(map(fold, header.names))]
    if table := [header for header in complete if len(header.names) > 1]:
        return _checked(table[0], head, expected, place)
    # A list of one column, such as a deny list, may stay short for good.
    is_a_list = bool(complete) and len(lines) > 1 and all(len(h.names) == 1 for h in candidates)
    if not final and len(lines) < _LINES_SEARCHED and not is_a_list:
        return None
    if not candidates:
        return Header([], delimiter or ",", len(head), len(head))
    # No line has all the names. The one that comes closest gives the most useful error.
    widths = Counter((header.delimiter, len(header.names)) for header in candidates)
    best = max(
        complete or named or candidates,
        key=lambda header: (len(header.names) > 1, widths[header.delimiter, len(header.names)]),
    )
    return _checked(best, head, expected, place)


def delimiter_for(columns: Sequence[str], head: bytes, final: bool, quoting: Quoting) -> str | None:
    """For a file without a header. None if more bytes are needed to tell."""
    lines = _first_lines(head, final)
    for header in _candidates(lines, _DELIMITERS, quoting):
        if len(header.names) == len(columns):
            return header.delimiter
    return "," if final or len(lines) >= _LINES_SEARCHED else None


def check_names(names: Sequence[str], expected: Expectations, place: str) -> None:
    if len(names) > expected.limits.fields:
        raise ConfigError(f"{place}: {expected.limits.too_wide}.")
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise ConfigError(f"{place}: the column name {quote(name)} is repeated. Rename one.")
    present = set(map(fold, names))
    for name, setting in expected.required.items():
        if fold(name) not in present:
            shown = [_printable(column) for column in names if column]
            hint = did_you_mean(name, shown) or (
                f"{suggest(name, shown)} For a file with no header, set the source's `columns`, "
                "and for an unusual separator its `delimiter`."
            )
            if narrowed(fold(name)) in map(narrowed, present):
                hint = (
                    "One has full-width letters or digits, and the other plain ones. Spell it as "
                    "the file does."
                )
            key, comma, spot = setting.partition(", ")
            raise ConfigError(
                f"{place}: there is no column {name!r} for `{key}`{comma}{spot}. {hint}"
            )


def _printable(name: str) -> str:
    return quote(name)[1:-1]


def _first_lines(head: bytes, final: bool) -> list[re.Match[bytes]]:
    filled = (line for line in _LINE.finditer(head) if line[0].strip(b',;\t|" \r\n'))
    lines = list(itertools.islice(filled, _LINES_SEARCHED))
    is_cut = not final and lines and lines[-1].end() == len(head) and not head.endswith(b"\n")
    return lines[:-1] if is_cut else lines


def _candidates(
    lines: list[re.Match[bytes]], delimiters: str, quoting: Quoting
) -> Iterator[Header]:
    texts = [line[0].decode(errors="replace") for line in lines]
    for number, line in enumerate(lines):
        readings = []
        for delimiter in delimiters:
            reader = csv.reader(
                texts[number:],
                delimiter=delimiter,
                skipinitialspace=True,
                quotechar=quoting.quote,
                escapechar=quoting.escape,
                quoting=csv.QUOTE_MINIMAL if quoting.quote else csv.QUOTE_NONE,
            )
            try:
                names = [name.strip() for name in next(reader)]
            except csv.Error:
                continue
            end = lines[number + reader.line_num - 1].end()
            readings.append(Header(names, delimiter, line.start(), end))
        yield from sorted(readings, key=lambda header: -len(header.names))


def _checked(header: Header, head: bytes, expected: Expectations, place: str) -> Header:
    if any("\0" in name or "\ufffd" in name for name in header.names):
        raise ConfigError(
            f"{place}: the header is not UTF-8 text. Set the source's `encoding`, such as utf-16 "
            "or cp1252 (or its `format`, if this is not CSV)."
        )
    if head.lstrip().startswith(b'{"'):
        raise ConfigError(f"{place} holds JSON, not CSV. Set the source's `format` to jsonl.")
    check_names(header.names, expected, place)
    return header


class TotalRow:
    """It is a file's last row, starts with a word such as Total, and otherwise holds only figures.

    A file whose `head` has that word in another row too may mean it as a category.
    """

    def __init__(self, head: bytes = b"", place: str = "") -> None:
        self._head = head[: 1 << 20]
        self._place = place
        self._is_at_end = False

    def note_rest(self, rest: Bytes, final: bool) -> None:
        self._is_at_end = (
            final and len(rest) < _MOST_BLANK_BYTES and not rest.tobytes().strip(b',;\t|" \r\n')
        )

    def skipped_in(self, records: Records) -> Records:
        row = len(records) - 1
        if not self._is_at_end or row < 0 or row in records.faults:
            return records
        first, *others = [
            records.entry_text[entry] for entry in records.cells[records.indptr[row] :].tolist()
        ] or [""]
        if not (_TOTAL.fullmatch(first) and others and all(map(_FIGURE.fullmatch, others))):
            return records
        if len(_IN_A_CELL.findall(self._head.partition(b"\n")[2])) > 1:
            return records
        log.warning("%s ends with a row of totals (%r), which is skipped.", self._place, first)
        return replace(records, skipped=records.skipped | {row})
