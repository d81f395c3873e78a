"""The answers that posted ids have had, so that a retry gets the same one."""

import collections
from typing import NamedTuple

import msgspec

from streamlearn.aliases import State
from streamlearn.contracts.frozen import Frozen
from streamlearn.runtime.tickets import Ticket

_IN_A_BLOCK = 2048


class Given(NamedTuple):
    key: str
    position: int
    digest: int
    body: bytes


class _Block(NamedTuple):
    last_position: int
    frozen: Frozen


class GivenAnswers:
    """Each is kept until `horizon` more records have been read, wherever batches are cut."""

    def __init__(self, horizon: int) -> None:
        self._horizon = horizon
        self._by_key: dict[str, Given] = {}
        self._in_order: collections.deque[Given] = collections.deque()
        self._blocks: collections.deque[_Block] = collections.deque()
        self._recent: list[Given] = []

    def find(self, ticket: Ticket, position: int) -> Given | None:
        key = ticket.key or ""
        # An answer that was stored with no digest is for its id, whatever else the record holds.
        for given in map(self._by_key.get, (key, key.partition("\0")[0])):
            if given and position - given.position <= self._horizon:
                return given
        return None

    def add(self, given: Given) -> None:
        self._remember(given)
        self._recent.append(given)
        if len(self._recent) == _IN_A_BLOCK:
            self._blocks.append(_Block(given.position, Frozen(_packed(self._recent))))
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
        self._blocks = collections.deque(_Block(*own) for own in state["blocks"])
        for block in self._blocks:
            for given in _unpacked(block.frozen.get()):
                self._remember(given)
        for given in _unpacked(state):
            self.add(given)


def _packed(answers: list[Given]) -> State:
    return {"answers": msgspec.msgpack.encode(answers)}


def _unpacked(state: State) -> list[Given]:
    return msgspec.msgpack.decode(state["answers"], type=list[Given])
