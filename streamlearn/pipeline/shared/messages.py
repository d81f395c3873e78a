"""What partitions send each other. For each batch, one sends another one message at most.

A message's key says enough to tell whether a batch is worth starting, and its value has the rest.
"""

import io
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from streamlearn import archive
from streamlearn.columnar.arrays import Array, Floats, Ints
from streamlearn.columnar.as_bytes import from_bytes, to_bytes
from streamlearn.columnar.steps import Counts
from streamlearn.columnar.strings import Strings
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.contracts.sharing import TRAINER, Exchange, SentMessage, Unread
from streamlearn.pipeline.encode import EncodeState
from streamlearn.pipeline.read import ReaderState
from streamlearn.pipeline.saved_model import SavedModel
from streamlearn.pipeline.schedule import JoinCounts
from streamlearn.pipeline.score import ChampionState
from streamlearn.pipeline.shared.sent_records import SentRecords

_PIECE_BYTES = 900_000
_LONGEST_WAIT = 1.0
# A round of a backlog is only cut short if a sender has stopped.
_LONGEST_WAIT_IN_A_ROUND = 10.0
_MOST_BYTES_WAITING = 8 << 20
EXAMPLE = np.dtype(
    [("label", "f8"), ("time", "f8"), ("repeats", "i8"), ("is_scored", "?"), ("is_learned", "?")]
)


class Watermark(NamedTuple):
    """A stage has passed on every record whose turn is before `time`."""

    time: float = -np.inf
    round: int = 0
    """The trainer counts these, so that a stage can wait to hear from all, and work once."""


LIVE = Watermark(np.inf)
"""Of a stage that has no backlog, and so holds no other back."""


class MessageKey(msgspec.Struct, frozen=True, array_like=True):
    sender: int
    watermarks: list[Watermark]
    """Of each of the sender's stages that sends to this receiver."""
    is_urgent: bool
    examples: int
    is_last_piece: bool


class KnownLabels(msgspec.Struct, frozen=True):
    """For the windows of one repartition."""

    labels: Floats
    times: Floats
    notes: dict[str, Strings]


class Examples(msgspec.Struct, frozen=True):
    turn: float
    facts: Array
    """An EXAMPLE for each."""
    packed: Strings
    """Each one's values and answers, as a waiting event has them."""
    layout: dict[str, int]


class NewValues(msgspec.Struct, frozen=True):
    """A sample of records that have columns or classes which the trainer has yet to settle."""

    number: int
    records: SentRecords


class PartitionReport(msgspec.Struct, frozen=True):
    counts: Counts = Counts()
    join: JoinCounts | None = None
    waiting: int | None = None
    records_sent: int = 0
    records_scored: int = 0
    input_offsets: int | None = None
    """If the run ends with its input, and this partition has read all of its own."""


class ModelVersion(msgspec.Struct):
    number: int
    learned: int
    samples: list[int]
    """For each partition, its latest sample that the trainer has seen."""
    reader: ReaderState
    encode: EncodeState
    models: dict[str, SavedModel]
    champion: ChampionState

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        archive.write(file, self)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "ModelVersion":
        return msgspec.convert(archive.read(content, "The trainer's model"), cls)


class Parcel(msgspec.Struct, omit_defaults=True):
    """A message's value."""

    records: dict[int, list[SentRecords]] = {}
    """By the stage that they are for, as the next are."""
    labels: dict[int, list[KnownLabels]] = {}
    label_times: list[tuple[float, float]] = []
    """Of some labels that went to any partition: the turn and the time of each."""
    examples: list[Examples] = []
    sample: NewValues | None = None
    report: PartitionReport | None = None
    version: bytes | None = None
    finished: list[int] | None = None
    """Each partition's `input_offsets`, once all before them is scored and learned."""


class Outbox:
    def __init__(self, sender: int) -> None:
        self._sender = sender
        self.parcels: defaultdict[int, Parcel] = defaultdict(Parcel)
        self.urgent: set[int] = set()
        self._watermarks: dict[int, list[Watermark]] = {}

    def has_sent(self, receiver: int, watermarks: Sequence[Watermark]) -> bool:
        """Whether its latest message began with those."""
        return self._watermarks.get(receiver, [])[: len(watermarks)] == list(watermarks)

    def send(self, exchange: Exchange, watermarks: dict[int, list[Watermark]]) -> None:
        """To each receiver for which it has a parcel or a new watermark. A replay sends nothing."""
        parcels, self.parcels = self.parcels, defaultdict(Parcel)
        urgent, self.urgent = self.urgent, set()
        for receiver, marks in watermarks.items():
            if exchange.is_replayed or (receiver not in parcels and self.has_sent(receiver, marks)):
                continue
            self._watermarks[receiver] = marks
            value = to_bytes(parcels[receiver])
            examples = sum(each.facts.size for each in parcels[receiver].examples)
            for start in range(0, len(value), _PIECE_BYTES):
                is_last = start + _PIECE_BYTES >= len(value)
                header = MessageKey(self._sender, marks, receiver in urgent, examples, is_last)
                piece = value[start : start + _PIECE_BYTES]
                exchange.outgoing.append(SentMessage(receiver, to_bytes(header), piece))


class InboxState(msgspec.Struct):
    times: Floats
    """By stage and sender, as the next is."""
    rounds: Ints
    trainer: tuple[float, int]
    released: tuple[float, int]
    pieces: dict[int, bytes]


class Preview(NamedTuple):
    """Of the messages that have been fetched."""

    is_due: bool
    trainer: Watermark
    examples: int


class Inbox:
    """Keeps each sender's watermarks, and puts its messages' pieces together.

    On a backlog, what comes from `held_stage` is held for the trainer's next round, since its next
    stage uses labels or the model. So the earlier stages work a round ahead, in the same batches.
    """

    def __init__(self, stages: int, partitions: int, held_stage: int | None = None) -> None:
        self._held_stage = held_stage
        self._released = Watermark(round=-1)
        self._times = np.full((stages, partitions), -np.inf)
        self._rounds = np.full((stages, partitions), -1)
        self.trainer = Watermark()
        self._pieces: dict[int, bytes] = {}
        self._waiting_since: float | None = None

    def watermark(self, stage: int) -> Watermark:
        """The lowest of all senders', or as much of that as has been released."""
        if stage == self._held_stage:
            return self._released
        return _lowest(self._times[stage], self._rounds[stage])

    def _release(self) -> None:
        if (stage := self._held_stage) is None:
            return
        lowest, round = _lowest(self._times[stage], self._rounds[stage]), self.trainer.round
        if lowest == LIVE:
            self._released = LIVE
        elif self._released == LIVE or (
            self._released.round != round and lowest.round >= max(0, round - 1)
        ):
            self._released = Watermark(lowest.time, round)

    def watermark_of(self, stage: int, sender: int) -> Watermark:
        return Watermark(float(self._times[stage, sender]), int(self._rounds[stage, sender]))

    def preview(self, unread: Unread) -> Preview:
        """A batch is due once a stage has heard from every sender in a round."""
        if not unread.keys:
            return Preview(False, self.trainer, 0)
        self._waiting_since = self._waiting_since or time.monotonic()
        headers = [header for header in map(_header_of, unread.keys) if header.is_last_piece]
        ahead = Inbox(len(self._times), self._times.shape[1], self._held_stage)
        ahead.set_state(self.get_state())
        for header in headers:
            ahead._note(header)
        ahead._release()
        rounds = self._lowest_rounds()
        longest = _LONGEST_WAIT if set(rounds) == {None} else _LONGEST_WAIT_IN_A_ROUND
        is_due = (
            any(header.is_urgent for header in headers)
            or ahead._lowest_rounds() != rounds
            or unread.message_bytes > _MOST_BYTES_WAITING
            or time.monotonic() - self._waiting_since > longest
        )
        return Preview(is_due, ahead.trainer, sum(header.examples for header in headers))

    def _lowest_rounds(self) -> list[int | None]:
        lowest = map(self.watermark, range(len(self._times)))
        return [None if each == LIVE else each.round for each in lowest]

    def _note(self, header: MessageKey) -> None:
        if header.sender == TRAINER:
            [self.trainer] = header.watermarks
        else:
            by_stage = zip(*header.watermarks, strict=True)
            self._times[:, header.sender], self._rounds[:, header.sender] = by_stage

    def open(self, exchange: Exchange) -> Iterator[tuple[int, Parcel]]:
        """Each whole message, with its sender."""
        self._waiting_since = None
        for header, piece in zip(map(_header_of, exchange.keys), exchange.values, strict=True):
            value = self._pieces.pop(header.sender, b"") + piece
            if header.is_last_piece:
                self._note(header)
                yield header.sender, from_bytes(value, Parcel)
            else:
                self._pieces[header.sender] = value
        self._release()

    def get_state(self) -> InboxState:
        return InboxState(
            self._times.copy(),
            self._rounds.copy(),
            (self.trainer.time, self.trainer.round),
            (self._released.time, self._released.round),
            dict(self._pieces),
        )

    def set_state(self, state: InboxState) -> None:
        if state.times.shape != self._times.shape:
            raise StreamlearnError(
                f"The state is of {state.times.shape[1]} partitions, and the repartition topic "
                f"now has {self._times.shape[1]} and the trainer's. Their number cannot change. "
                "Seed a deployment with another `group` and `state`, by --from-state."
            )
        self._times, self._rounds = state.times.copy(), state.rounds.copy()
        self.trainer, self._released = Watermark(*state.trainer), Watermark(*state.released)
        self._pieces = dict(state.pieces)


def _lowest(times: Floats, rounds: Ints) -> Watermark:
    has_backlog = times < np.inf
    if not has_backlog.any():
        return LIVE
    return Watermark(float(times.min()), int(rounds[has_backlog].min()))


def _header_of(key: bytes) -> MessageKey:
    try:
        return msgspec.msgpack.decode(key, type=MessageKey)
    except msgspec.DecodeError:
        raise StreamlearnError(
            "The repartition topic holds a message that no worker sent. Nothing else may write "
            "to it. Seed a deployment with another `group` and `state`, by --from-state."
        ) from None
