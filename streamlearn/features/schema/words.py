"""The words that mean missing, true or false."""

from collections.abc import Mapping, Sequence

import numpy as np

from streamlearn.columnar.arrays import Bytes, Codes, Flags, Ints
from streamlearn.columnar.strings import Strings
from streamlearn.kernels.decorators import kernel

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


@kernel
def _match(data: Bytes, offsets: Ints, table: Bytes, meanings: Codes, out: Codes) -> None:
    """A row of `table` is a word's length, then its letters in lower case."""
    for entry in range(len(out)):
        start = offsets[entry]
        end = offsets[entry + 1]
        while start < end and data[start] <= 32:
            start += 1
        while start < end and data[end - 1] <= 32:
            end -= 1
        for word in range(len(table) if end - start < table.shape[1] else 0):
            if table[word, 0] == end - start:
                same = 0
                while same < end - start:
                    letter = data[start + same]
                    if letter + 32 * (65 <= letter <= 90) != table[word, same + 1]:
                        break
                    same += 1
                if same == end - start:
                    out[entry] = meanings[word]
                    break


def _table_of(groups: Mapping[int, Sequence[str]]) -> tuple[Bytes, Codes]:
    pairs = [(w.strip().encode().lower()[:255], m) for m, ws in groups.items() for w in ws]
    table = np.zeros((len(pairs), 1 + max(len(word) for word, _ in pairs)), np.uint8)
    for row, (word, _) in zip(table, pairs, strict=True):
        row[: len(word) + 1] = [len(word), *word]
    return table, np.array([meaning for _, meaning in pairs], np.int32)


class Words:
    def __init__(self, missing: Sequence[str] = ()) -> None:
        spellings = [form for word in missing for form in (word, word.lower(), word.upper())]
        groups = {
            MISSING: ("", "nan", *_NULLS, *spellings),
            MAYBE_MISSING: _MAYBE_MISSING,
            NO_NUMBER: _NO_NUMBER,
            TRUE: TRUE_WORDS,
            FALSE: FALSE_WORDS,
        }
        self._table, self._meanings = _table_of(groups)

    def meanings(self, texts: Strings) -> Codes:
        out = np.zeros(len(texts), np.int32)
        _match(texts.data, texts.offsets, self._table, self._meanings, out)
        return out


_NULL_WORDS = _table_of({MISSING: ("", *_NULLS)})


def are_null(texts: Strings) -> Flags:
    """For values that are otherwise passed on as they came, such as ids."""
    out = np.zeros(len(texts), np.int32)
    _match(texts.data, texts.offsets, *_NULL_WORDS, out)
    return np.equal(out, MISSING)
