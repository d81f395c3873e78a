"""Replaces each text with its tokens, and each date with its hour and weekday."""

from dataclasses import replace

import numpy as np

from streamlearn.columnar.arrays import Codes, Ints, offsets_of, take_rows
from streamlearn.columnar.interning import intern, padded
from streamlearn.columnar.strings import Strings
from streamlearn.columnar.tokens import token_spans
from streamlearn.features.schema.table import CLOCK, DATE, TEXT, TOKEN, UNUSED, Table

# Entry types that only expansion makes.
HOUR = TOKEN + 1
WEEKDAY = TOKEN + 2
_CALENDAR = [*map(str, range(24)), "Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
_DAY = 86400
_THURSDAY = 3


def expand(table: Table) -> Table:
    if len(texts := np.flatnonzero(table.entry_type == TEXT)):
        table = _tokenized(table, texts)
    if len(dates := np.flatnonzero((table.entry_type == DATE) | (table.entry_type == CLOCK))):
        table = _calendar(table, dates)
    return table


def _tokenized(table: Table, entries: Ints) -> Table:
    texts = table.entry_text.take(entries)
    indptr, starts, ends = token_spans(texts)
    tags = np.repeat(table.entry_column[entries], np.diff(indptr))
    codes, columns, tokens = intern(padded(texts.data), starts, ends, tags)
    types = np.full(len(columns), TOKEN, np.int32)
    return _substituted(table, entries, _parts(columns, types, tokens, indptr, codes))


def _calendar(table: Table, entries: Ints) -> Table:
    seconds = np.floor(table.entry_number[entries]).astype(np.int64)
    slots = np.stack([seconds % _DAY // 3600, 24 + (seconds // _DAY + _THURSDAY) % 7], axis=1)
    kept = np.stack([np.ones(len(entries), np.bool_), table.entry_type[entries] == DATE], axis=1)
    keys = table.entry_column[entries, None].astype(np.int64) * len(_CALENDAR) + slots
    distinct, codes = np.unique(keys[kept], return_inverse=True)
    columns, slots = np.divmod(distinct, len(_CALENDAR))
    types = np.where(slots < 24, HOUR, WEEKDAY).astype(np.int32)
    text = Strings.of(_CALENDAR).take(slots)
    indptr = offsets_of(kept.sum(axis=1))
    parts = _parts(columns.astype(np.int32), types, text, indptr, codes.astype(np.int32))
    return _substituted(table, entries, parts)


def _parts(columns: Codes, types: Codes, text: Strings, indptr: Ints, cells: Codes) -> Table:
    return Table(columns, types, np.full(len(columns), np.nan), text, indptr, cells)


def _substituted(table: Table, entries: Ints, parts: Table) -> Table:
    """Row `i` of `parts` takes the place of every cell that points at `entries[i]`."""
    count = len(table.entry_type)
    itself = replace(table, indptr=np.arange(count + 1), cells=np.arange(count, dtype=np.int32))
    both = itself.followed_by(parts)
    stand_in = np.arange(count)
    stand_in[entries] = count + np.arange(len(entries))
    offsets, positions = take_rows(both.indptr, stand_in.take(table.cells))
    both.entry_type[entries] = UNUSED
    return replace(both, indptr=offsets[table.indptr], cells=both.cells.take(positions))
