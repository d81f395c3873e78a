"""The words that mean missing, true or false."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from streamlearn.columnar.arrays import Bytes, Codes, Floats, Ints, as_int64
from streamlearn.columnar.kinds import INTEGER, TIME
from streamlearn.columnar.strings import Strings
from streamlearn.kernels.decorators import inlined, lean_kernel
from streamlearn.values.numbers import binary_number

ORDINARY, MISSING, MAYBE_MISSING, TRUE, FALSE, NO_NUMBER = range(6)
NO_NUMBERS = (MISSING, MAYBE_MISSING, NO_NUMBER)
TRUE_WORDS = ("y", "yes", "true", "t", "1", "1.0")
FALSE_WORDS = ("n", "no", "false", "f", "0", "0.0")
# As databases, data frames and spreadsheets write a null.
_NULLS = ("null", r"\N", "(null)", "[null]", "<null>", "ᴺᵁᴸᴸ", "<na>", "#n/a", "#na")
# These are missing where a number or a label is expected, but can be real categories.
_MAYBE_MISSING = ("na", "n/a", "?")
# These are missing only where a number, a flag or a date is expected. They can be real labels.
_NO_NUMBER = (
    *("none", "nil", "nat", "undefined", "missing", "-nan"),
    *(".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"),
)


class WordTable(NamedTuple):
    letters: Bytes
    """A row is a word's length, then its letters in lower case."""
    meanings: Codes
    lengths: Ints
    """By first byte: a bit for each length, up to 63, that a word starting with it has."""
    missing_numbers: Floats
    """Those of the words for missing that are numbers, for values that came in binary."""


@inlined
def _lower(letter: int) -> int:
    return letter + 32 * (65 <= letter <= 90)


@lean_kernel
def meaning_of(data: Bytes, start: int, end: int, words: WordTable) -> int:
    while start < end and data[start] <= 32:
        start += 1
    while start < end and data[end - 1] <= 32:
        end -= 1
    if start == end:
        return MISSING
    if not words.lengths[_lower(as_int64(data[start]))] >> min(end - start, 63) & 1:
        return ORDINARY
    for word in range(len(words.letters)):
        if words.letters[word, 0] == end - start:
            same = 0
            while (
                same < end - start
                and _lower(as_int64(data[start + same])) == words.letters[word, same + 1]
            ):
                same += 1
            if same == end - start:
                return int(words.meanings[word])
    return ORDINARY


@lean_kernel
def meaning_of_entry(data: Bytes, start: int, end: int, kind: int, words: WordTable) -> int:
    if kind < INTEGER:
        return meaning_of(data, start, end, words)
    number = binary_number(data, start, kind)
    for missing in words.missing_numbers:
        if number == missing:
            return MISSING
    if kind == TIME or (number != 0 and number != 1):
        return ORDINARY
    return TRUE if number else FALSE


@lean_kernel
def _meanings(data: Bytes, offsets: Ints, words: WordTable, out: Codes) -> None:
    for entry in range(len(out)):
        out[entry] = meaning_of(data, offsets[entry], offsets[entry + 1], words)


def _table_of(groups: Mapping[int, Sequence[str]]) -> WordTable:
    spellings = {
        word.strip().encode().lower()[:255]: meaning
        for meaning, words in reversed(list(groups.items()))
        for word in words
        if word.strip()
    }
    letters = np.zeros((len(spellings), 1 + max(map(len, spellings))), np.uint8)
    lengths = np.zeros(256, np.uint64)
    for row, word in zip(letters, spellings, strict=True):
        row[: len(word) + 1] = [len(word), *word]
        lengths[word[0]] |= np.uint64(1 << min(len(word), 63))
    numbers = [float(word) for word in groups[MISSING] if re.fullmatch(r"-?\d+(\.\d+)?", word)]
    meanings = np.array(list(spellings.values()), np.int32)
    return WordTable(letters, meanings, lengths.view(np.int64), np.array(numbers, np.float64))


class Words:
    """`missing` are the config's own words for that."""

    def __init__(self, missing: Sequence[str] = ()) -> None:
        self.table = _table_with(tuple(missing))

    def meanings(self, texts: Strings) -> Codes:
        out = np.empty(len(texts), np.int32)
        _meanings(texts.data, texts.offsets, self.table, out)
        return out


@functools.cache
def _table_with(missing: tuple[str, ...]) -> WordTable:
    spellings = [form for word in missing for form in (word, word.lower(), word.upper())]
    return _table_of(
        {
            MISSING: ("nan", *_NULLS, *spellings),
            MAYBE_MISSING: _MAYBE_MISSING,
            NO_NUMBER: _NO_NUMBER,
            TRUE: TRUE_WORDS,
            FALSE: FALSE_WORDS,
        }
    )


NULLS = _table_of({MISSING: _NULLS})
"""For values that are otherwise passed on as they came, such as ids."""
