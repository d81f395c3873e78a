"""Many messages in one buffer."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamlearn.columnar.arrays import Bytes, Floats, Ints
from streamlearn.columnar.blobs import Blobs

# The columns of a table. Each of the last three is a start, and is followed by a length.
OFFSET, TIMESTAMP, KEY, VALUE, HEADERS = 0, 1, 2, 4, 6
WIDTH = 8
_STARTS = slice(KEY, WIDTH, 2)


class Message(NamedTuple):
    offset: int
    timestamp: int
    """In milliseconds, or -1."""
    key: bytes | None
    value: bytes | None
    headers: bytes | None
    """In Kafka's own encoding."""


MessageFields = tuple[int, int, bytes | None, bytes | None, bytes | None]
"""A `Message`, or a plain tuple of its fields, which is quicker to make."""


@dataclass(frozen=True)
class Messages:
    data: Bytes
    table: Ints

    @classmethod
    def of(cls, messages: Sequence[MessageFields]) -> Messages:
        table = np.empty((len(messages), WIDTH), np.int64)
        table[:, OFFSET] = [message[0] for message in messages]
        table[:, TIMESTAMP] = [message[1] for message in messages]
        blobs = Blobs.of([part for message in messages for part in message[2:]])
        table[:, _STARTS] = blobs.starts.reshape(-1, 3)
        table[:, KEY + 1 :: 2] = blobs.lengths.reshape(-1, 3)
        return cls(blobs.data, table)

    @classmethod
    def concat(cls, parts: Sequence[Messages]) -> Messages:
        """Of parts whose messages lie in their order. Only the bytes that they use are copied."""
        parts = [part for part in parts if len(part)]
        table = np.concatenate([np.empty((0, WIDTH), np.int64), *(part.table for part in parts)])
        pieces = [np.empty(0, np.uint8)]
        row = size = 0
        for part in parts:
            first = part.table[0, KEY]
            pieces.append(
                part.data[first : part.table[-1, HEADERS] + max(part.table[-1, HEADERS + 1], 0)]
            )
            table[row : row + len(part), _STARTS] += size - first
            row += len(part)
            size += len(pieces[-1])
        return cls(np.concatenate(pieces), table)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: slice | Ints) -> Messages:
        return Messages(self.data, self.table[rows])

    @property
    def offsets(self) -> Ints:
        return self.table[:, OFFSET]

    def before(self, offset: int) -> int:
        """How many come before this offset."""
        return int(np.searchsorted(self.offsets, offset))

    def seconds(self) -> Floats:
        stamps = self.table[:, TIMESTAMP]
        return np.where(stamps < 0, np.nan, stamps / 1000)

    def blobs(self, column: int) -> Blobs:
        """KEY, VALUE or HEADERS."""
        return Blobs(self.data, self.table[:, column].copy(), self.table[:, column + 1].copy())

    def tolist(self) -> list[Message]:
        numbers = self.table[:, :KEY].T.tolist()
        return list(map(Message, *numbers, *map(self.blobs, (KEY, VALUE, HEADERS))))


class MessageQueue:
    """One partition's messages, held as they were fetched."""

    def __init__(self) -> None:
        self._parts: collections.deque[Messages] = collections.deque()
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def extend(self, messages: Messages) -> None:
        if len(messages):
            self._parts.append(messages)
            self._count += len(messages)

    def parts(self) -> list[Messages]:
        return list(self._parts)

    def first_offset(self) -> int | None:
        return int(self._parts[0].offsets[0]) if self._parts else None

    def before(self, offset: int) -> int:
        return sum(part.before(offset) for part in self._parts)

    def after(self, count: int) -> Messages:
        """All but the first `count`, which stay in the queue too."""
        parts = []
        for part in self._parts:
            parts.append(part[count:])
            count = max(0, count - len(part))
        return Messages.concat(parts)

    def take(self, count: int) -> list[Messages]:
        self._count -= count
        taken = []
        while count:
            part = self._parts.popleft()
            if count < len(part):
                self._parts.appendleft(part[count:])
            taken.append(part[:count])
            count -= len(taken[-1])
        return taken
