"""Names the categories and tokens: readably up to a cap, and by hash beyond it."""

import itertools
import logging
import zlib
from typing import NamedTuple, cast

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import NEVER, Flags, first_rows
from streamlearn.contracts.batch import Feature, FeatureType
from streamlearn.features.encode.naming import Naming
from streamlearn.features.schema import table as types
from streamlearn.features.schema.columns import Columns
from streamlearn.features.schema.numbers import styles_that_read
from streamlearn.features.schema.table import Table
from streamlearn.text.folding import fold
from streamlearn.text.wording import quote

log = logging.getLogger("streamlearn")
BUCKETS = 16384
_LONGEST_NAME = 200
_TERM_TYPES: dict[int, FeatureType] = {
    types.CATEGORY: "category",
    types.ITEM: "item",
    types.TOKEN: "token",
}


class _Group(NamedTuple):
    column: int
    type: int


Buckets = dict[_Group, dict[int, Feature]]
"""The hashed features that have been made so far, to spare making them again."""


class NewTerm(NamedTuple):
    entry: int
    group: _Group
    key: str
    feature: Feature


class Vocabulary:
    """A term is admitted, in its first spelling, by the first row that is learned with it."""

    def __init__(self, cap: int) -> None:
        self._cap = cap
        self._size = 0
        self._rows = 0
        self._terms: dict[_Group, dict[str, Feature]] = {}
        self._reviewed: set[tuple[int, int]] = set()

    def look_up(
        self, table: Table, columns: Columns, naming: Naming, buckets: Buckets
    ) -> list[NewTerm]:
        """Names the table's categories, items and tokens. Returns those that could be admitted."""
        is_term = (table.entry_type >= types.CATEGORY) & (table.entry_type <= types.TOKEN)
        entries = np.flatnonzero(is_term)
        codes = table.entry_column[entries].astype(np.int64) * 8 + table.entry_type[entries]
        order = np.argsort(codes, kind="stable")
        entries = entries[order]
        codes = codes[order]
        spellings = table.entry_text.take(entries).tolist()
        new: list[NewTerm] = []
        numbers: list[int] = []
        starts = np.flatnonzero(np.diff(codes, prepend=-1)).tolist()
        for start, stop in itertools.pairwise([*starts, len(codes)]):
            group = _Group(*divmod(int(codes[start]), 8))
            # Most values come spelled just as their key is, and are known.
            exact = list(map(self._terms.get(group, {}).get, spellings[start:stop]))
            if None not in exact:
                numbers += naming.numbers(cast(list[Feature], exact))
                continue
            texts, keys = _spelled(spellings[start:stop], group, columns)
            known = map(self._terms.get(group, {}).get, keys)
            stem = _stem(group, columns)
            if self._size >= self._cap:
                made = buckets.setdefault(group, {})
                features = [
                    f or _hashed(stem, key, made) for f, key in zip(known, keys, strict=True)
                ]
            else:
                features = []
                for place, feature in enumerate(known):
                    if feature is None:
                        feature = _term(stem, texts[place])
                        new.append(
                            NewTerm(int(entries[start + place]), group, keys[place], feature)
                        )
                    features.append(feature)
            numbers += naming.numbers(features)
        naming.before[entries] = naming.after[entries] = numbers
        return new

    def admit(
        self,
        new: list[NewTerm],
        table: Table,
        learn: Flags,
        columns: Columns,
        naming: Naming,
        buckets: Buckets,
    ) -> None:
        """Takes in the terms of learned rows, and renames their entries from those rows on."""
        self._rows += int(np.count_nonzero(learn))
        if not new:
            return
        first_row = first_rows(table.indptr, table.cells, learn, len(table.entry_type)).tolist()
        stems = {group: _stem(group, columns) for group in {term.group for term in new}}
        admitted_at: dict[tuple[_Group, str], int] = {}
        # The cap is checked between rows, so that the order of a record's fields cannot matter.
        last_open_row = NEVER
        for entry, group, key, own in sorted(
            new, key=lambda t: (first_row[t.entry], t.feature.value)
        ):
            row = first_row[entry]
            term = self._terms.get(group, {}).get(key)
            if term is None and row <= last_open_row and row != NEVER:
                term = self._terms.setdefault(group, {})[key] = own
                admitted_at[group, key] = row
                self._size += 1
                last_open_row = row if self._size >= self._cap else NEVER
            if term:
                naming.after[entry] = naming.number(term)
                naming.switch[entry] = admitted_at[group, key]
            elif last_open_row != NEVER:
                naming.after[entry] = naming.number(
                    _hashed(stems[group], key, buckets.setdefault(group, {}))
                )
                naming.switch[entry] = last_open_row + 1
        for group in {group for group, _ in admitted_at if group.type == types.CATEGORY}:
            self._review(group, columns)
        if self._size >= self._cap:
            log.warning("Features beyond the first %d are hashed (limits.features).", self._cap)

    def _review(self, group: _Group, columns: Columns) -> None:
        """Warns, once, of a category column that is probably something else."""
        terms = self._terms[group]
        name = columns.names[group.column]
        if len(terms) >= 20 and (group.column, 20) not in self._reviewed:
            self._reviewed.add((group.column, 20))
            first = [key for key, _ in zip(terms, range(20), strict=False)]
            if sum(bool(styles_that_read(key)) for key in first) >= 16 and columns.is_auto(name):
                log.warning(
                    "The category column %s holds mostly numbers. If they are amounts, declare it "
                    "as a number under features.columns.",
                    quote(name),
                )
        is_mostly_new = len(terms) >= max(200, 0.8 * min(self._rows, self._cap / 4))
        if is_mostly_new and (group.column, 200) not in self._reviewed:
            self._reviewed.add((group.column, 200))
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
            self._terms[_Group(column, codes[kind])] = made
        self._size = sum(map(len, self._terms.values()))
        self._rows = state["rows"]


def _stem(group: _Group, columns: Columns) -> Feature:
    """What all the features of a group start with."""
    return Feature.of(columns.names[group.column], _TERM_TYPES[group.type])


def _term(stem: Feature, value: str) -> Feature:
    return Feature(stem.name + value, stem.column, stem.type, value)


def _hashed(stem: Feature, key: str, made: dict[int, Feature]) -> Feature:
    bucket = zlib.crc32(key.encode()) % BUCKETS
    if bucket not in made:
        made[bucket] = _term(stem, f"#{bucket}")
    return made[bucket]


def _spelled(texts: list[str], group: _Group, columns: Columns) -> tuple[list[str], list[str]]:
    """How each term is shown, and the key that it is matched by."""
    is_token = group.type == types.TOKEN
    if columns.is_case_sensitive(columns.names[group.column]):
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
