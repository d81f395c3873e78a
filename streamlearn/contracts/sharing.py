"""What a source carries between the workers of `scale: shared`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from streamlearn.columnar.arrays import Floats

TRAINER = -1
"""In place of a partition's number."""


def partition_name(partition: int) -> str:
    return "trainer" if partition == TRAINER else str(partition)


def place_of(partition: int) -> str:
    return "the trainer" if partition == TRAINER else f"partition {partition}"


class Sharing(NamedTuple):
    partitions: int
    """How many the work is cut into, besides the trainer's."""
    input_ends: list[int] | None = None
    """If the run ends with its input: for each partition, the sum of its input's end offsets."""

    def is_reached_by(self, offsets: Sequence[int] | None) -> bool:
        if self.input_ends is None or offsets is None:
            return False
        return all(at >= end for at, end in zip(offsets, self.input_ends, strict=True))


class Unread(NamedTuple):
    """What one partition could take in its next batch."""

    keys: Sequence[bytes]
    """Of the messages from other partitions that have been fetched."""
    message_bytes: int
    unfetched_messages: int
    lag: int
    """The records of its input, fetched or not."""
    times: Callable[[int], Floats]
    """Of up to so many of those, in the order in which they would be taken."""
    is_catching_up: bool
    """Whether some of them were there when the partition was taken over."""
    input_offsets: int
    """The sum of the offsets that its input has been fetched to."""


class Plan(NamedTuple):
    """A batch has every message that has been fetched, and so many records of the input."""

    records: int = 0
    one_in: int = 1
    """How thinly the trainer samples. The journal keeps it for a replay."""
    is_end: bool = False


class SentMessage(NamedTuple):
    partition: int
    key: bytes
    value: bytes


@dataclass
class Exchange:
    """The messages that came with a chunk, and those that are to be committed with it."""

    keys: Sequence[bytes]
    values: Sequence[bytes]
    one_in: int = 1
    is_replayed: bool = False
    outgoing: list[SentMessage] = field(default_factory=list)
