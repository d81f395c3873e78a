"""Where posted records meet the loop: repeats are skipped, and answers go back to their senders."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import msgspec

from streamlearn.contracts.chunk import Chunk
from streamlearn.pipeline.pipeline import Outputs, Pipeline
from streamlearn.runtime.given_answers import Given, GivenAnswers
from streamlearn.runtime.tickets import Reply, Ticket, read_ticket

Replies = list[tuple[str, Reply]]
"""Each with its ticket's token."""


class Door:
    def __init__(self, pipeline: Pipeline, horizon: int) -> None:
        self._pipeline = pipeline
        self.given = GivenAnswers(horizon)
        self._replies: Replies = []
        self._committed = 0

    def recall(self, ticket: Ticket) -> Reply | None:
        """From any thread: the answer to a retry, if the first is known and is committed."""
        # Whether a label repeats the last one depends on those that are still on their way.
        given = None if ticket.is_label else self.given.find(ticket, self._committed)
        return Reply(200, given.body) if given and given.position < self._committed else None

    def process(self, chunk: Chunk) -> Outputs:
        tickets = list(map(read_ticket, chunk.tickets())) if chunk.tickets else []
        if not any(tickets):
            yield from self._pipeline.process(chunk)
            return
        for run in _without_repeats(tickets):
            yield from self._process(chunk.slice(run.start, run.stop), tickets[run])
        self.given.forget_old(self._pipeline.counts.read)

    def _process(self, chunk: Chunk, tickets: Sequence[Ticket | None]) -> Outputs:
        first = self._pipeline.counts.read
        replies = {
            row: Reply(200, given.body)
            for row, ticket in enumerate(tickets)
            if ticket and (given := self.given.find(ticket, first + row))
        }
        repeats = frozenset(replies)
        if repeats:
            faults = {row: own for row, own in chunk.records.faults.items() if row not in repeats}
            skipped = chunk.records.skipped | repeats
            chunk = replace(chunk, records=replace(chunk.records, faults=faults, skipped=skipped))
        for addressed in self._pipeline.process(chunk):
            if addressed.positions is not None:
                rows = (addressed.positions - first).tolist()
                for row, record in zip(rows, addressed.output.dicts(), strict=True):
                    replies[row] = (
                        Reply(200, msgspec.json.encode(record))
                        if addressed.role == "predictions"
                        else Reply.refusal(422, record["reason"])
                    )
            yield addressed
        for row, ticket in enumerate(tickets):
            if ticket is None:
                continue
            reply = replies.get(row) or (_ACCEPTED if ticket.is_label else _SKIPPED)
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
        self._committed = self._pipeline.counts.read


_ACCEPTED = Reply(200, b'{"accepted":true}')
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
