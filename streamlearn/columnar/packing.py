"""Writes numbers and texts into a row of bytes, and reads them back, for kernels."""

import numpy as np

from streamlearn.columnar.arrays import Bytes, as_int64
from streamlearn.columnar.strings import copy_bytes
from streamlearn.kernels.decorators import lean_kernel
from streamlearn.kernels.intrinsics import load_eight, store_eight

NUMBER_SIZE = 8
LONGEST_VARINTS = 10
"""The bytes that a text's tag and its length can take."""


@lean_kernel
def put_varint(out: Bytes, at: int, number: int) -> int:
    while number >= 128:
        out[at] = number & 127 | 128
        at = at + 1
        number = number >> 7
    out[np.uint64(at)] = number
    return at + 1


@lean_kernel
def get_varint(data: Bytes, at: int) -> tuple[int, int]:
    number = shift = 0
    while data[np.uint64(at)] >= 128:
        number |= as_int64(data[at] & 127) << shift
        at = at + 1
        shift = shift + 7
    return at + 1, number | as_int64(data[np.uint64(at)]) << shift


@lean_kernel
def put_float(out: Bytes, at: int, number: float) -> int:
    store_eight(out, at, np.float64(number).view(np.int64))
    return at + NUMBER_SIZE


@lean_kernel
def get_float(data: Bytes, at: int) -> float:
    return float(np.int64(load_eight(data, at)).view(np.float64))


@lean_kernel
def put_text(out: Bytes, at: int, tag: int, data: Bytes, start: int, end: int) -> int:
    return copy_bytes(data, start, end, out, put_varint(out, put_varint(out, at, tag), end - start))
