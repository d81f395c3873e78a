"""Where posted records meet the loop: repeats are skipped, and answers go back to their senders."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence

import msgspec
import numpy as np

from streamlearn.aliases import JsonObject
from streamlearn.columnar.coded import Coded
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.output import Column, Columns, Output
from streamlearn.pipeline.pipeline import Outputs, Pipeline
from streamlearn.pipeline.repeats import with_repeats
from streamlearn.runtime.given_answers import Given, GivenAnswers
from streamlearn.runtime.tickets import Reply, Ticket, read_ticket
from streamlearn.runtime.trouble import Trouble

Replies = list[tuple[str, Reply]]
"""Each with its ticket's token."""


class Door:
    def __init__(self, pipeline: Pipeline, horizon: int, trouble: Trouble) -> None:
        self._trouble = trouble
        self.pipeline = pipeline
        self.given = GivenAnswers(horizon)
        self._replies: Replies = []
        self._committed = 0
        self.answers: dict[str, bytes] = {}
        """The predictions for the latest chunk's posts, by their tickets' tokens."""

    def recall(self, ticket: Ticket) -> Reply | None:
        """From any thread: the answer to a retry, if the first is known and is committed."""
        given = self.given.find(ticket, self._committed)
        return Reply(200, given.body) if given and given.position < self._committed else None

    def process(self, chunk: Chunk) -> Outputs:
        self.answers = {}
        tickets = list(map(read_ticket, chunk.tickets())) if chunk.tickets else []
        if not any(tickets):
            yield from self.pipeline.process(chunk)
            return
        for run in _without_repeats(tickets):
            part = chunk.slice(run.start, run.stop)
            yield from self._process(part, tickets[run], chunk.answers or {})
        self.given.forget_old(self.pipeline.counts.read)

    def _process(
        self, chunk: Chunk, tickets: Sequence[Ticket | None], stored: Mapping[str, bytes]
    ) -> Outputs:
        """In a replay, `stored` has the answers that were given. They stand, come what may."""
        first = self.pipeline.counts.read
        replies = {
            row: Reply(200, given.body)
            for row, ticket in enumerate(tickets)
            if ticket and (given := self.given.find(ticket, first + row))
        }
        repeats = frozenset(replies)
        for addressed in self.pipeline.process(with_repeats(chunk, repeats) if repeats else chunk):
            if addressed.positions is None:
                yield addressed
                continue
            output = addressed.output
            changed: dict[int, JsonObject] = {}
            for place, record in enumerate(output.dicts()):
                row = int(addressed.positions[place]) - first
                if (ticket := tickets[row]) is None:
                    continue
                if addressed.role != "predictions":
                    replies[row] = Reply.refusal(422, record["reason"])
                    continue
                is_unanswered = (
                    addressed.is_unanswered is not None and addressed.is_unanswered[place]
                )
                if is_unanswered and ticket.token not in stored:
                    replies[row] = _UNANSWERED
                    continue
                made = msgspec.json.encode(record)
                body = self.answers[ticket.token] = stored.get(ticket.token, made)
                replies[row] = Reply(200, body)
                if body != made:
                    changed[place] = msgspec.json.decode(body)
            yield addressed._replace(output=_with_rows(output, changed)) if changed else addressed
        for row, ticket in enumerate(tickets):
            if ticket is None:
                continue
            if ticket.token in stored:
                replies[row] = Reply(200, stored[ticket.token])
            # A retry of an event that got no answer is skipped, and must not look any better.
            skipped = _UNANSWERED if self._trouble.none_answers else _SKIPPED
            reply = replies.get(row) or (_ACCEPTED if ticket.is_label else skipped)
            self._replies.append((ticket.token, reply))
            if ticket.key and reply.status == 200 and reply is not _SKIPPED and row not in repeats:
                self.given.add(Given(ticket.key, first + row, ticket.digest, reply.body))

    def release(self, settle: Callable[[], object], deliver: Callable[[Replies], None]) -> None:
        """`settle` waits until all that has been processed is committed."""
        if self._replies:
            settle()
            replies = self._replies
            self._replies = []
            self.note_committed()
            deliver(replies)

    def note_committed(self) -> None:
        self._committed = self.pipeline.counts.read


_ACCEPTED = Reply(200, b'{"accepted":true}')
_UNANSWERED = Reply.refusal(503, "The record is kept, but every learner has failed on it.")
_SKIPPED = Reply(200, b'{"skipped":true,"prediction":null}')


def _without_repeats(tickets: Sequence[Ticket | None]) -> Iterator[slice]:
    """Whether a record is a retry depends on what became of the earlier one with its id."""
    start = 0
    keys: set[str] = set()
    for row, ticket in enumerate(tickets):
        if ticket and (key := ticket.key):
            if key in keys:
                yield slice(start, row)
                start = row
                keys = set()
            keys.add(key)
    yield slice(start, len(tickets))


def _with_rows(output: Output, records: Mapping[int, JsonObject]) -> Output:
    mended = copy.copy(output)
    mended.columns = _with_values(output.columns or {}, records)
    return mended


def _with_values(columns: Columns, records: Mapping[int, JsonObject]) -> Columns:
    """Each column keeps its type. A field that a record lacks stays as it is."""
    mended: dict[str, Column | Columns] = {}
    for name, column in columns.items():
        values = {row: record[name] for row, record in records.items() if name in record}
        if isinstance(column, Mapping):
            mended[name] = _with_values(column, values)
        elif isinstance(column, Coded):
            mended[name] = Coded.of([values.get(*pair) for pair in enumerate(column.tolist())])
        else:
            numbers = [values.get(*pair) for pair in enumerate(column.tolist())]
            mended[name] = np.array(numbers, column.dtype.name)
    return mended
