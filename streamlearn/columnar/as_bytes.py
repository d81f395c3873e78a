"""Writes a struct that holds arrays as bytes, and reads it back. Nothing is unpickled."""

import functools
from typing import TypeVar

import msgspec
import numpy as np

from streamlearn.columnar.arrays import Array

Kind = TypeVar("Kind")
_LENGTH_BYTES = 2


@functools.lru_cache(256)
def _description(dtype: np.dtype[np.generic], shape: tuple[int, ...]) -> bytes:
    text = msgspec.msgpack.encode([dtype.descr if dtype.names else dtype.str, shape])
    return len(text).to_bytes(_LENGTH_BYTES) + text


@functools.lru_cache(256)
def _described(description: bytes) -> tuple[np.dtype[np.generic], list[int]]:
    kind, shape = msgspec.msgpack.decode(description)
    return np.dtype(kind if isinstance(kind, str) else list(map(tuple, kind))), shape


def _array_as_bytes(array: Array) -> msgspec.msgpack.Ext:
    shape = array.shape if array.ndim > 1 else ()
    return msgspec.msgpack.Ext(0, _description(array.dtype, shape) + array.tobytes())


def _array_of_bytes(code: int, content: memoryview) -> Array:
    start = _LENGTH_BYTES + int.from_bytes(content[:_LENGTH_BYTES])
    dtype, shape = _described(bytes(content[_LENGTH_BYTES:start]))
    # A copy, since numba would compile every kernel again for a read-only array.
    array = np.frombuffer(content, dtype, offset=start).copy()
    return array.reshape(shape) if shape else array


def to_bytes(value: object) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=_array_as_bytes)


def from_bytes(content: bytes, kind: type[Kind]) -> Kind:
    return msgspec.convert(msgspec.msgpack.decode(content, ext_hook=_array_of_bytes), kind)
