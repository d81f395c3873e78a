"""Cuts many texts into tokens at once."""

import functools
import unicodedata

import numpy as np

from streamlearn.columnar.arrays import Bytes, Codes, Ints
from streamlearn.columnar.strings import Strings
from streamlearn.kernels.decorators import kernel

_SPACE, _LETTER, _SYMBOL = range(3)

_LONGEST_TOKEN = 64


def token_spans(texts: Strings) -> tuple[Ints, Codes, Codes]:
    """The offsets of each text's tokens, and where in `texts.data` they start and end."""
    indptr = np.zeros(len(texts) + 1, np.int64)
    starts, ends = np.empty((2, len(texts.data)), np.int32)
    _cut(texts.data, texts.offsets, _character_classes(), indptr, starts, ends)
    return indptr, starts[: indptr[-1]], ends[: indptr[-1]]


@functools.cache
def _character_classes() -> Bytes:
    classes = {"Z": _SPACE, "C": _SPACE, "L": _LETTER, "N": _LETTER, "M": _LETTER}
    table = np.array(
        [classes.get(unicodedata.category(chr(code))[0], _SYMBOL) for code in range(0x10000)],
        np.uint8,
    )
    # Chinese and Japanese are written without spaces.
    table[0x3041:0x3100] = table[0x3400:0xA000] = _SYMBOL
    return table


@kernel
def _cut(
    data: Bytes, offsets: Ints, classes: Bytes, indptr: Ints, starts: Codes, ends: Codes
) -> None:
    count = 0
    for text in range(len(offsets) - 1):
        at = offsets[text]
        in_word = False
        while at < offsets[text + 1]:
            lead = np.int64(data[at])
            size = 1 if lead < 0x80 else 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
            code = lead if size == 1 else lead & (0x7F >> size)
            for extra in range(1, size):
                code = (code << 6) | (data[at + extra] & 0x3F)
            kind = classes[code] if code < 0x10000 else _SYMBOL
            if kind == _LETTER and in_word:
                if at - starts[count - 1] < _LONGEST_TOKEN:
                    ends[count - 1] = at + size
            elif kind != _SPACE:
                starts[count] = at
                ends[count] = at + size
                count += 1
            in_word = kind == _LETTER
            at += size
        indptr[text + 1] = count
