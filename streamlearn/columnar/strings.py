"""Many strings in one buffer, laid out as in Arrow, so that kernels can read them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamlearn.columnar.arrays import Bytes, Ints, join_offsets, offsets_of
from streamlearn.kernels.decorators import kernel


@kernel
def _copy_spans(data: Bytes, starts: Ints, offsets: Ints, out: Bytes) -> None:
    for i in range(len(starts)):
        source = data[starts[i] :]
        target = out[offsets[i] : offsets[i + 1]]
        for j in range(len(target)):
            target[j] = source[j]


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
        lengths = np.fromiter(map(len, items), np.int64, len(items))
        # A bytearray, since numba would compile every kernel again for a read-only buffer.
        return cls(np.frombuffer(bytearray().join(items), np.uint8), offsets_of(lengths))

    @classmethod
    def of(cls, items: Sequence[str] | Strings) -> Strings:
        if isinstance(items, Strings):
            return items
        return cls.of_bytes(list(map(str.encode, items)))

    @classmethod
    def of_spans(cls, data: Bytes, starts: Ints, ends: Ints) -> Strings:
        offsets = offsets_of(ends - starts)
        out = np.empty(offsets[-1], np.uint8)
        _copy_spans(data, starts, offsets, out)
        return cls(out, offsets)

    @classmethod
    def of_arrow(cls, array: pa.Array) -> Strings:
        """From a large string array. A null becomes an empty string."""
        _, offsets, data = array.buffers()
        bounds = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
        content = np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]
        return cls(np.require(content, requirements="W"), bounds - bounds[0])

    @classmethod
    def concat(cls, parts: Sequence[Strings]) -> Strings:
        data = np.concatenate([part.data for part in parts])
        return cls(data, join_offsets([part.offsets for part in parts]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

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
        return self.arrow(pa.large_string()).to_pylist()  # type: ignore[no-any-return]

    def bytes_list(self) -> list[bytes]:
        return self.arrow(pa.large_binary()).to_pylist()  # type: ignore[no-any-return]

    def not_utf8(self) -> list[int]:
        """The indices of the strings that are not valid UTF-8."""
        try:
            self.arrow(pa.large_string()).validate(full=True)
        except pa.ArrowInvalid:
            items = enumerate(self.bytes_list())
            return [i for i, item in items if item.decode(errors="ignore").encode() != item]
        return []
