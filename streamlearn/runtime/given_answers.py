"""What travels with a posted record, and the answers that were given, so a retry gets the same."""

import collections
import enum
from typing import NamedTuple

import msgspec

from streamlearn.aliases import State
from streamlearn.contracts.frozen import Frozen

_IN_A_BLOCK = 2048


class PostInfo(msgspec.Struct, array_like=True, frozen=True, gc=False):
    token: str
    """Names the post, so that its answer finds its sender."""
    is_label: bool
    id: str | None
    digest: int = 0
    """Of its content. Another record with the same id is a retry only if this is the same too."""

    @property
    def key(self) -> str | None:
        """Under which its answer is remembered. A label's answer is always the same."""
        if self.is_label or not self.id:
            return None
        return f"event:{self.id}" + (f"\0{self.digest}" if self.digest else "")

    def encode(self) -> bytes:
        return msgspec.json.encode(self)


_DECODER = msgspec.json.Decoder(PostInfo)


def read_post_info(raw: bytes | None) -> PostInfo | None:
    """Any producer can write a header, so one that makes no sense is as good as none."""
    try:
        return _DECODER.decode(raw) if raw else None
    except (msgspec.DecodeError, ValueError):
        return None


class Outcome(enum.Enum):
    ANSWERED = enum.auto()
    REJECTED = enum.auto()
    TOO_LARGE = enum.auto()
    UNAVAILABLE = enum.auto()
    """A retry may succeed."""


class Reply(NamedTuple):
    outcome: Outcome
    body: bytes
    """In JSON."""

    @classmethod
    def refusal(cls, outcome: Outcome, reason: str) -> "Reply":
        return cls(outcome, msgspec.json.encode({"error": reason}))


class Given(NamedTuple):
    key: str
    position: int
    digest: int
    body: bytes


class _AnswerBlock(NamedTuple):
    last_position: int
    frozen: Frozen


class GivenAnswers:
    """Each is kept until `horizon` more records have been read, wherever batches are cut."""

    def __init__(self, horizon: int) -> None:
        self._horizon = horizon
        self._by_key: dict[str, Given] = {}
        self._in_order: collections.deque[Given] = collections.deque()
        self._blocks: collections.deque[_AnswerBlock] = collections.deque()
        self._recent: list[Given] = []

    def find(self, post: PostInfo, position: int) -> Given | None:
        key = post.key or ""
        # An answer that was stored with no digest is for its id, whatever else the record holds.
        for given in map(self._by_key.get, (key, key.partition("\0")[0])):
            if given and position - given.position <= self._horizon:
                return given
        return None

    def add(self, given: Given) -> None:
        self._remember(given)
        self._recent.append(given)
        if len(self._recent) == _IN_A_BLOCK:
            self._blocks.append(_AnswerBlock(given.position, Frozen(_packed(self._recent))))
            self._recent = []

    def _remember(self, given: Given) -> None:
        self._by_key[given.key] = given
        self._in_order.append(given)

    def forget_old(self, position: int) -> None:
        oldest = position - self._horizon
        while self._in_order and self._in_order[0].position < oldest:
            given = self._in_order.popleft()
            if self._by_key[given.key] is given:
                del self._by_key[given.key]
        while self._blocks and self._blocks[0].last_position < oldest:
            self._blocks.popleft()

    def get_state(self) -> State:
        return {"blocks": list(map(list, self._blocks)), **_packed(self._recent)}

    def set_state(self, state: State) -> None:
        self._blocks = collections.deque(
            _AnswerBlock(*saved_block) for saved_block in state["blocks"]
        )
        for block in self._blocks:
            for given in _unpacked(block.frozen.get()):
                self._remember(given)
        for given in _unpacked(state):
            self.add(given)


def _packed(answers: list[Given]) -> State:
    return {"answers": msgspec.msgpack.encode(answers)}


def _unpacked(state: State) -> list[Given]:
    return msgspec.msgpack.decode(state["answers"], type=list[Given])
