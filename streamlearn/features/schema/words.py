"""The words that mean missing, true or false."""

from collections.abc import Sequence

import numpy as np

from streamlearn.columnar.arrays import Bytes, Codes, Ints
from streamlearn.columnar.strings import Strings
from streamlearn.kernels.decorators import kernel

ORDINARY, MISSING, MAYBE_MISSING, TRUE, FALSE, NO_NUMBER = range(6)
NO_NUMBERS = (MISSING, MAYBE_MISSING, NO_NUMBER)
TRUE_WORDS = ("y", "yes", "true", "t", "1", "1.0")
FALSE_WORDS = ("n", "no", "false", "f", "0", "0.0")
# These are missing where a number or a label is expected, but can be real categories.
_MAYBE_MISSING = (
    "na",
    "n/a",
    "#n/a",
    "null",
    "?",
    r"\N",
    "<na>",
    "#na",
    "(null)",
    "[null]",
    "<null>",
    "ᴺᵁᴸᴸ",
)
# These are missing only where a number, a flag or a date is expected. They can be real labels.
_NO_NUMBER = ("none", "nil", "nat", "undefined", "missing", "-nan", ".")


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


class Words:
    def __init__(self, missing: Sequence[str] = ()) -> None:
        spellings = [form for word in missing for form in (word, word.lower(), word.upper())]
        groups = {
            MISSING: ("", "nan", *spellings),
            MAYBE_MISSING: _MAYBE_MISSING,
            NO_NUMBER: _NO_NUMBER,
            TRUE: TRUE_WORDS,
            FALSE: FALSE_WORDS,
        }
        pairs = [(w.strip().encode().lower()[:255], m) for m, ws in groups.items() for w in ws]
        self._table = np.zeros((len(pairs), 1 + max(len(word) for word, _ in pairs)), np.uint8)
        for row, (word, _) in zip(self._table, pairs, strict=True):
            row[: len(word) + 1] = [len(word), *word]
        self._meanings = np.array([meaning for _, meaning in pairs], np.int32)

    def meanings(self, texts: Strings) -> Codes:
        out = np.zeros(len(texts), np.int32)
        _match(texts.data, texts.offsets, self._table, self._meanings, out)
        return out
