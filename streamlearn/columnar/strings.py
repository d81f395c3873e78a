"""Many strings in one buffer, laid out as in Arrow, so that kernels can read them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamlearn.columnar.arrays import Bytes, Ints, join_offsets
from streamlearn.kernels.decorators import kernel, lean_kernel
from streamlearn.kernels.intrinsics import load_eight, store_eight


@lean_kernel
def copy_bytes(source: Bytes, start: int, stop: int, target: Bytes, at: int) -> int:
    """Returns where the copy ends. The two stretches must not overlap."""
    size = stop - start
    if size < 8:
        for place in range(size):
            target[np.uint64(at + place)] = source[np.uint64(start + place)]
    else:
        # A word at a time. The last overlaps the one before it.
        for place in range(0, size - 8, 8):
            store_eight(target, at + place, load_eight(source, start + place))
        store_eight(target, at + size - 8, load_eight(source, stop - 8))
    return at + size


@kernel
def _gather(data: Bytes, starts: Ints, ends: Ints) -> tuple[Bytes, Ints]:
    offsets = np.zeros(len(starts) + 1, np.int64)
    for number in range(len(starts)):
        offsets[number + 1] = offsets[number] + ends[number] - starts[number]
    out = np.empty(offsets[-1], np.uint8)
    for number in range(len(starts)):
        copy_bytes(data, starts[number], ends[number], out, offsets[number])
    return out, offsets


@dataclass(frozen=True, slots=True)
class Strings:
    """String `i` is the UTF-8 in `data[offsets[i]:offsets[i + 1]]`.

    >>> Strings.of(["red", "green", "blue"]).take(np.array([2, 0])).tolist()
    ['blue', 'red']
    """

    data: Bytes
    offsets: Ints

    @classmethod
    def of_bytes(cls, items: Sequence[bytes]) -> Strings:
        offsets = np.fromiter(itertools.accumulate(map(len, items), initial=0), np.int64)
        # A bytearray, since numba would compile every kernel again for a read-only buffer.
        return cls(np.frombuffer(bytearray().join(items), np.uint8), offsets)

    @classmethod
    def of(cls, items: Sequence[str] | Strings) -> Strings:
        if isinstance(items, Strings):
            return items
        return cls.of_bytes(list(map(str.encode, items)))

    @classmethod
    def of_spans(cls, data: Bytes, starts: Ints, ends: Ints) -> Strings:
        return cls(*_gather(data, starts, ends))

    @classmethod
    def of_arrow(cls, array: pa.Array) -> Strings:
        """From a large string array. A null becomes an empty string."""
        _, offsets, data = array.buffers()
        bounds = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
        content = np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]
        return cls(np.require(content, requirements="W"), bounds - bounds[0])

    @classmethod
    def concat(cls, parts: Sequence[Strings]) -> Strings:
        data = np.concatenate([part.data[: part.offsets[-1]] for part in parts])
        return cls(data, join_offsets([part.offsets for part in parts]))

    def __len__(self) -> int:
        return self.offsets.size - 1

    def __getitem__(self, index: int) -> str:
        return self.data[self.offsets[index] : self.offsets[index + 1]].tobytes().decode()

    def take(self, indices: Ints) -> Strings:
        return Strings.of_spans(self.data, self.offsets[indices], self.offsets[indices + 1])

    def slice(self, start: int, stop: int) -> Strings:
        offsets = self.offsets[start : stop + 1]
        return Strings(self.data[offsets[0] : offsets[-1]], offsets - offsets[0])

    def arrow(self, kind: pa.DataType) -> pa.Array:
        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.data)]
        return pa.Array.from_buffers(kind, len(self), buffers)

    def tolist(self) -> list[str]:
        return list(map(bytes.decode, self.bytes_list()))

    def bytes_list(self) -> list[bytes]:
        content = self.data[: self.offsets[-1]].tobytes()
        return [content[start:stop] for start, stop in itertools.pairwise(self.offsets.tolist())]

    def not_utf8(self) -> list[int]:
        """The indices of the strings that are not valid UTF-8."""
        try:
            self.arrow(pa.large_string()).validate(full=True)
        except pa.ArrowInvalid:
            items = enumerate(self.bytes_list())
            return [i for i, item in items if item.decode(errors="ignore").encode() != item]
        return []


NO_STRINGS = Strings.of_bytes([])
