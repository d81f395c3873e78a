"""Writes a struct that holds arrays as bytes, and reads it back. Nothing is unpickled."""

import functools
from typing import TypeVar

import msgspec
import numpy as np

from streamlearn.columnar.arrays import Array

Kind = TypeVar("Kind")
_LENGTH_BYTES = 2
_WORTH_NARROWING = 256


@functools.lru_cache(256)
def _description(dtype: np.dtype[np.generic], shape: tuple[int, ...]) -> bytes:
    text = msgspec.msgpack.encode([dtype.descr if dtype.names else dtype.str, shape])
    return len(text).to_bytes(_LENGTH_BYTES) + text


@functools.lru_cache(256)
def _described(description: bytes) -> tuple[np.dtype[np.generic], list[int]]:
    kind, shape = msgspec.msgpack.decode(description)
    return np.dtype(kind if isinstance(kind, str) else list(map(tuple, kind))), shape


def _array_as_bytes(array: Array) -> msgspec.msgpack.Ext:
    """Offsets and codes are mostly small, so they go in as few bytes as hold them all.

    The extension's code is that number of bytes, or 0.
    """
    description = _description(array.dtype, array.shape if array.ndim > 1 else ())
    values, width = array.ravel(), 0
    if array.dtype.kind == "i" and array.size >= _WORTH_NARROWING:
        narrow = np.min_scalar_type(np.bitwise_or.reduce(values))
        if narrow.kind == "u" and narrow.itemsize < array.itemsize:
            values, width = values.astype(narrow), narrow.itemsize
    return msgspec.msgpack.Ext(width, b"".join([description, values.view(np.uint8).data]))


def _array_of_bytes(width: int, content: memoryview) -> Array:
    start = _LENGTH_BYTES + int.from_bytes(content[:_LENGTH_BYTES])
    dtype, shape = _described(bytes(content[_LENGTH_BYTES:start]))
    sent = np.frombuffer(content, f"u{width}" if width else dtype, offset=start)
    # Always a copy, since numba would compile every kernel again for a read-only array.
    array = sent.astype(dtype) if width else sent.view(np.uint8).copy().view(dtype)
    return array.reshape(shape) if shape else array


def to_bytes(value: object) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=_array_as_bytes)


def from_bytes(content: bytes, kind: type[Kind]) -> Kind:
    return msgspec.convert(msgspec.msgpack.decode(content, ext_hook=_array_of_bytes), kind)
