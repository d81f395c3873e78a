"""The form in which ids and keys are compared."""

import re
from decimal import Decimal

import numpy as np

from streamlearn.columnar.arrays import Bytes, Flags, Ints
from streamlearn.columnar.strings import Strings
from streamlearn.kernels.decorators import lean_kernel

_EXPONENT_FORM = re.compile(rb"-?\d(\.\d+)?[eE]\+\d\d?|-?\d\.\d+E\d\d?")


@lean_kernel
def _find_whole_numbers(data: Bytes, offsets: Ints, ends: Ints, has_exponent: Flags) -> None:
    """Moves the end of each text like `12.00` back to its point."""
    for number in range(len(ends)):
        at = offsets[number]
        end = offsets[number + 1]
        at += at < end and data[at] == ord("-")
        first = at
        while at < end and ord("0") <= data[at] <= ord("9"):
            at += 1
        point = at
        if first < at < end - 1 and data[at] == ord("."):
            at += 1
            while at < end and data[at] == ord("0"):
                at += 1
            if at == end:
                ends[number] = point
        while at < end and ord("0") <= data[at] <= ord("9"):
            at += 1
        has_exponent[number] = point == first + 1 and at < end and data[at] | 32 == ord("e")


def canonical_keys(texts: Strings) -> Strings:
    """A whole number is one key, even where a data frame has saved it as `1000.0` or `1e+16`."""
    ends = texts.offsets[1:].copy()
    has_exponent = np.zeros(len(texts), np.bool_)
    _find_whole_numbers(texts.data, texts.offsets, ends, has_exponent)
    if (ends != texts.offsets[1:]).any():
        texts = Strings.of_spans(texts.data, texts.offsets[:-1], ends)
    if not has_exponent.any():
        return texts
    keys = texts.bytes_list()
    for number in np.flatnonzero(has_exponent).tolist():
        if _EXPONENT_FORM.fullmatch(keys[number]):
            value = Decimal(keys[number].decode())
            keys[number] = b"%d" % int(value) if value == int(value) else keys[number]
    return Strings.of_bytes(keys)
