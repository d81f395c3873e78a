"""Names the categories and tokens: readably up to a cap, and by hash beyond it."""

import logging
import zlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamlearn.contracts.arrays import Codes, Flags, Ints, State
from streamlearn.contracts.batch import Feature, FeatureType
from streamlearn.contracts.errors import quote
from streamlearn.contracts.jit import lean_kernel
from streamlearn.contracts.text import fold
from streamlearn.features import table as types
from streamlearn.features.columns import Columns
from streamlearn.features.numbers import styles_that_read
from streamlearn.features.table import Table

log = logging.getLogger("streamlearn")
BUCKETS = 16384
_LONGEST_NAME = 200
_NEVER = np.iinfo(np.int64).max
_TERM_TYPES: dict[int, FeatureType] = {
    types.CATEGORY: "category",
    types.ITEM: "item",
    types.TOKEN: "token",
}
_Group = tuple[int, int]


@dataclass
class Naming:
    """Which feature each entry is. From row `switch[entry]` on, it is `after[entry]` instead."""

    features: list[Feature]
    before: Codes
    after: Codes
    switch: Ints


@lean_kernel
def _first_learned(indptr: Ints, cells: Codes, learn: Flags, first_row: Ints) -> None:
    for row in range(len(learn) - 1, -1, -1):
        if learn[row]:
            for entry in cells[indptr[row] : indptr[row + 1]]:
                first_row[np.uint32(entry)] = row


class Vocabulary:
    """A term is admitted, in its first spelling, by the first row that is learned with it."""

    def __init__(self, cap: int) -> None:
        self._cap, self._size, self._rows = cap, 0, 0
        self._terms: dict[_Group, dict[str, Feature]] = defaultdict(dict)
        self._buckets: dict[_Group, dict[int, Feature]] = defaultdict(dict)
        self._reviewed: set[tuple[int, int]] = set()

    def name(self, table: Table, learn: Flags, columns: Columns, naming: Naming) -> None:
        """Completes `naming` for the table's categories, items and tokens."""
        is_term = (table.entry_type >= types.CATEGORY) & (table.entry_type <= types.TOKEN)
        entries = np.flatnonzero(is_term)
        codes = table.entry_column[entries].astype(np.int64) * 8 + table.entry_type[entries]
        order = np.argsort(codes, kind="stable")
        entries, codes = entries[order], codes[order]
        spellings = table.entry_text.take(entries).tolist()
        numbers: dict[Feature, int] = {}
        unknown: list[tuple[int, _Group, str, str]] = []
        found: list[int] = []
        first = len(naming.features)

        def number(feature: Feature) -> int:
            return numbers.setdefault(feature, first + len(numbers))

        starts = np.flatnonzero(np.diff(codes, prepend=-1)).tolist()
        for start, stop in zip(starts, [*starts[1:], len(codes)], strict=False):
            group = divmod(int(codes[start]), 8)
            texts, keys = _spelled(spellings[start:stop], group, columns)
            known = list(map(self._terms[group].get, keys))
            if None not in known:
                found += map(number, known)  # type: ignore[arg-type]
            elif self._size >= self._cap:
                pairs = zip(known, keys, strict=True)
                found += [number(f or self._hashed(group, key, columns)) for f, key in pairs]
            else:
                found += [number(feature) if feature else -1 for feature in known]
                listed = zip(entries[start:stop].tolist(), known, keys, texts, strict=True)
                unknown += [(entry, group, key, text) for entry, f, key, text in listed if not f]
        naming.before[entries] = naming.after[entries] = found
        self._rows += int(np.count_nonzero(learn))
        if unknown:
            self._admit(unknown, table, learn, columns, naming, number)
        naming.features += numbers

    def _admit(
        self,
        unknown: list[tuple[int, _Group, str, str]],
        table: Table,
        learn: Flags,
        columns: Columns,
        naming: Naming,
        number: Callable[[Feature], int],
    ) -> None:
        first_rows = np.full(len(table.entry_type), _NEVER)
        _first_learned(table.indptr, table.cells, learn, first_rows)
        first_row = first_rows.tolist()
        admitted_at: dict[tuple[_Group, str], int] = {}
        # The cap is checked between rows, so that the order of a record's fields cannot matter.
        last_open_row = _NEVER
        for entry, group, key, text in sorted(unknown, key=lambda u: (first_row[u[0]], u[3])):
            own = Feature.of(columns.names[group[0]], _TERM_TYPES[group[1]], text)
            terms, row = self._terms[group], first_row[entry]
            if key not in terms and row <= last_open_row and row != _NEVER:
                terms[key], admitted_at[group, key] = own, row
                self._size += 1
                last_open_row = row if self._size >= self._cap else _NEVER
            naming.before[entry] = naming.after[entry] = number(own)
            if key in terms:
                naming.after[entry] = number(terms[key])
                naming.switch[entry] = admitted_at[group, key]
            elif last_open_row != _NEVER:
                naming.after[entry] = number(self._hashed(group, key, columns))
                naming.switch[entry] = last_open_row + 1
        for group in {group for group, _ in admitted_at if group[1] == types.CATEGORY}:
            self._review(group, columns)
        if self._size >= self._cap:
            log.warning("Features beyond the first %d are hashed (limits.features).", self._cap)

    def _hashed(self, group: _Group, key: str, columns: Columns) -> Feature:
        bucket, made = zlib.crc32(key.encode()) % BUCKETS, self._buckets[group]
        if bucket not in made:
            made[bucket] = Feature.of(columns.names[group[0]], _TERM_TYPES[group[1]], f"#{bucket}")
        return made[bucket]

    def _review(self, group: _Group, columns: Columns) -> None:
        """Warns, once, of a category column that is probably something else."""
        terms, name = self._terms[group], columns.names[group[0]]
        if len(terms) >= 20 and (group[0], 20) not in self._reviewed:
            self._reviewed.add((group[0], 20))
            first = [key for key, _ in zip(terms, range(20), strict=False)]
            if sum(bool(styles_that_read(key)) for key in first) >= 16 and columns.is_auto(name):
                log.warning(
                    "The category column %s holds mostly numbers. If they are amounts, declare it "
                    "as a number under features.columns.",
                    quote(name),
                )
        is_mostly_new = len(terms) >= max(200, 0.8 * min(self._rows, self._cap / 4))
        if is_mostly_new and (group[0], 200) not in self._reviewed:
            self._reviewed.add((group[0], 200))
            log.warning(
                "The column %s has a new value on most rows, and looks like an id. Name it under "
                "`id`, or declare it as ignore or text under features.columns.",
                quote(name),
            )

    def get_state(self) -> State:
        groups = [
            [column, _TERM_TYPES[kind], {key: terms[key].value for key in sorted(terms)}]
            for (column, kind), terms in sorted(self._terms.items())
            if terms
        ]
        return {"groups": groups, "rows": self._rows}

    def set_state(self, state: State, columns: Columns) -> None:
        codes = {kind: code for code, kind in _TERM_TYPES.items()}
        for column, kind, terms in state["groups"]:
            name = columns.names[column]
            made = {key: Feature.of(name, kind, text) for key, text in terms.items()}
            self._terms[column, codes[kind]] = made
        self._size, self._rows = sum(map(len, self._terms.values())), state["rows"]


def _spelled(texts: list[str], group: _Group, columns: Columns) -> tuple[list[str], list[str]]:
    """How each term is shown, and the key that it is matched by."""
    is_token = group[1] == types.TOKEN
    if columns.is_case_sensitive(columns.names[group[0]]):
        keys = texts
    else:
        texts = list(map(str.strip, texts))
        keys = list(map(fold, texts))
    if max(map(len, keys)) > _LONGEST_NAME:
        pairs = zip(texts, keys, strict=True)
        texts = [text if len(key) <= _LONGEST_NAME else _shortened(key) for text, key in pairs]
        keys = [key if len(key) <= _LONGEST_NAME else _shortened(key) for key in keys]
    return keys if is_token else texts, keys


def _shortened(key: str) -> str:
    return f"{key[:_LONGEST_NAME]}#{zlib.crc32(key.encode()):08x}"
