"""Replaces each text with its tokens, and each date with its hour and weekday."""

import numpy as np

from streamlearn.columnar.arrays import Ints, offsets_of
from streamlearn.columnar.interning import intern, padded
from streamlearn.columnar.strings import Strings
from streamlearn.columnar.table import CLOCK, DATE, TEXT, TOKEN, Table, rows_of
from streamlearn.columnar.tokens import token_spans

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
    return _substituted(table, entries, Table.of_texts(columns, types, tokens, indptr, codes))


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
    parts = Table.of_texts(columns.astype(np.int32), types, text, indptr, codes.astype(np.int32))
    return _substituted(table, entries, parts)


def _substituted(table: Table, entries: Ints, parts: Table) -> Table:
    """Row `i` of `parts` takes the place of every cell that points at `entries[i]`."""
    count = len(table.entry_type)
    # A table with a row for each entry, which holds only that entry.
    alone = table._replace(indptr=np.arange(count + 1), cells=np.arange(count, dtype=np.int32))
    stand_in = np.arange(count)
    stand_in[entries] = count + np.arange(len(entries))
    by_cell = rows_of(alone, parts, stand_in.take(table.cells))
    return by_cell._replace(indptr=by_cell.indptr[table.indptr])
