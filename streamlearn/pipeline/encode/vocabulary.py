"""Names the categories and tokens: readably up to a cap, and by hash beyond it."""

import hashlib
import itertools
import logging
import re
import zlib
from typing import NamedTuple, cast

import msgspec
import numpy as np

from streamlearn.columnar import table as types
from streamlearn.columnar.arrays import NEVER, Flags, first_rows
from streamlearn.columnar.table import Table
from streamlearn.contracts.batch import Feature, FeatureType
from streamlearn.pipeline.encode.naming import Naming
from streamlearn.pipeline.read import Columns
from streamlearn.text.folding import fold, narrowed

log = logging.getLogger("streamlearn")
BUCKETS = 16384
_LONGEST_NAME = 200
# A word processor puts these in place of what was typed.
_TYPED_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u2013", "''\"\"-")
_WITH_A_POINT = re.compile(r"(-?\d+)\.0")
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


class TermsState(msgspec.Struct):
    column: int
    type: FeatureType
    spellings: dict[str, str]
    """By key. In an export, a digest of each key and its locked spelling, both in hexadecimal."""
    is_sealed: bool


VocabularyState = list[TermsState]


class Vocabulary:
    """A term is admitted, in its first spelling, by the first row that is learned with it."""

    def __init__(self, cap: int) -> None:
        self._cap = cap
        self._size = 0
        self._terms: dict[_Group, dict[str, Feature]] = {}
        self._sealed: dict[_Group, dict[bytes, bytes]] = {}
        """An export's terms, by their digests. Only the term itself unlocks its spelling."""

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
            if group in self._sealed:
                self._unseal(group, spellings[start:stop], columns)
            # Most values come spelled just as their key is, and are known.
            exact = list(map(self._terms.get(group, {}).get, spellings[start:stop]))
            if None not in exact:
                numbers += naming.numbers(cast(list[Feature], exact))
                continue
            texts, keys = self._spelled(spellings[start:stop], group, columns)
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
        naming.before[entries] = numbers
        return new

    def _unseal(self, group: _Group, texts: list[str], columns: Columns) -> None:
        stem = _stem(group, columns)
        for key in {*map(fold, texts), *self._spelled(texts, group, columns)[1]}:
            if (locked := self._sealed[group].get(_digest(key))) is not None:
                spelling = _locked(locked, key).decode() or key
                self._terms.setdefault(group, {})[key] = _term(stem, spelling)

    def _spelled(
        self, texts: list[str], group: _Group, columns: Columns
    ) -> tuple[list[str], list[str]]:
        """How each term is shown, and the key that it is matched by."""
        if columns.is_case_sensitive(columns.names[group.column]):
            keys = texts
        else:
            known = self._terms.get(group, {})
            # A term that was saved in another form keeps it.
            texts = [text.strip() if fold(text) in known else _plain(text) for text in texts]
            keys = list(map(fold, texts))
        if max(map(len, keys)) > _LONGEST_NAME:
            pairs = zip(texts, keys, strict=True)
            texts = [text if len(key) <= _LONGEST_NAME else _shortened(key) for text, key in pairs]
            keys = [key if len(key) <= _LONGEST_NAME else _shortened(key) for key in keys]
        return keys if group.type == types.TOKEN else texts, keys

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
        naming.after = naming.before.copy()
        first_row = first_rows(table.indptr, table.cells, learn, len(table.entry_type)).tolist()
        stems = {group: _stem(group, columns) for group in {term.group for term in new}}
        admitted_at: dict[tuple[_Group, str], int] = {}
        # The cap is checked between rows, so that the order of a record's fields cannot matter.
        last_open_row = NEVER
        for entry, group, key, new_term in sorted(
            new, key=lambda t: (first_row[t.entry], t.feature.value)
        ):
            row = first_row[entry]
            term = self._terms.get(group, {}).get(key)
            if term is None and row <= last_open_row and row != NEVER:
                term = self._terms.setdefault(group, {})[key] = new_term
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
        if self._size >= self._cap:
            log.warning("Features beyond the first %d are hashed (limits.features).", self._cap)

    def get_state(self) -> VocabularyState:
        return [
            TermsState(
                column, _TERM_TYPES[kind], {key: terms[key].value for key in sorted(terms)}, False
            )
            for (column, kind), terms in sorted(self._terms.items())
            if terms
        ]

    def state_for_export(self) -> VocabularyState:
        state = self.get_state()
        for terms in state:
            sealed = (
                (_digest(key).hex(), _locked((text * (text != key)).encode(), key).hex())
                for key, text in terms.spellings.items()
            )
            terms.spellings = dict(sorted(sealed))
            terms.is_sealed = True
        return state

    def set_state(self, state: VocabularyState, columns: Columns) -> None:
        codes = {kind: code for code, kind in _TERM_TYPES.items()}
        for terms in state:
            group = _Group(terms.column, codes[terms.type])
            pairs = terms.spellings.items()
            if terms.is_sealed:
                self._sealed[group] = {
                    bytes.fromhex(key): bytes.fromhex(text) for key, text in pairs
                }
            else:
                stem = _stem(group, columns)
                self._terms[group] = {key: _term(stem, text) for key, text in pairs}
        self._size = sum(map(len, self._terms.values())) + sum(map(len, self._sealed.values()))


def _digest(key: str) -> bytes:
    return hashlib.blake2b(key.encode(), digest_size=12).digest()


def _locked(spelling: bytes, key: str) -> bytes:
    """Doing it twice undoes it."""
    pad = hashlib.shake_128(key.encode()).digest(len(spelling))
    return bytes(one ^ other for one, other in zip(spelling, pad, strict=True))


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


def _plain(text: str) -> str:
    """A data frame saves the code 12 as `12.0` once its column has a gap."""
    text = narrowed(text).strip()
    text = text if text.isascii() else text.translate(_TYPED_MARKS)
    return text[:-2] if text.endswith(".0") and _WITH_A_POINT.fullmatch(text) else text


def _shortened(key: str) -> str:
    return f"{key[:_LONGEST_NAME]}#{zlib.crc32(key.encode()):08x}"
