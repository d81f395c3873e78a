"""Where posted records meet the loop: repeats are skipped, and answers go back to their senders.

The server hands each record to the source with a `PostInfo`, which names its request. The source
stores the two together, in its log or as a message and a header, and the loop reads it as any
record. Its answer goes to the sender once the batch is committed. The answers are in the
checkpoint, and the source stores the later ones with its commits, for a replay.
"""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence

import msgspec
import numpy as np

from streamlearn.aliases import JsonObject
from streamlearn.columnar.coded import Coded
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.output import Column, Columns, Output
from streamlearn.pipeline.pipeline import Outputs, Pipeline
from streamlearn.runtime.given_answers import (
    Given,
    GivenAnswers,
    Outcome,
    PostInfo,
    Reply,
    read_post_info,
)
from streamlearn.runtime.trouble import Trouble

Replies = list[tuple[str, Reply]]
"""Each with its post's token."""


class PostedRecords:
    def __init__(self, pipeline: Pipeline, horizon: int, trouble: Trouble) -> None:
        self._trouble = trouble
        self.pipeline = pipeline
        self.given = GivenAnswers(horizon)
        self._replies: Replies = []
        self._committed = 0
        self.answers: dict[str, bytes] = {}
        """The predictions for the latest chunk's posts, by their tokens."""

    def recall(self, post: PostInfo) -> Reply | None:
        """From any thread: the answer to a retry, if the first is known and is committed."""
        given = self.given.find(post, self._committed)
        return (
            Reply(Outcome.ANSWERED, given.body)
            if given and given.position < self._committed
            else None
        )

    def process(self, chunk: Chunk) -> Outputs:
        self.answers = {}
        posts = list(map(read_post_info, chunk.tickets())) if chunk.tickets else []
        if not any(posts):
            yield from self.pipeline.process(chunk)
            return
        for run in _without_repeats(posts):
            part = chunk.slice(run.start, run.stop)
            yield from self._process(part, posts[run], chunk.answers or {})
        self.given.forget_old(self.pipeline.counts.read)

    def _process(
        self, chunk: Chunk, posts: Sequence[PostInfo | None], stored: Mapping[str, bytes]
    ) -> Outputs:
        """In a replay, `stored` has the answers that were given. They stand, come what may."""
        first = self.pipeline.counts.read
        replies = {
            row: Reply(Outcome.ANSWERED, given.body)
            for row, post in enumerate(posts)
            if post and (given := self.given.find(post, first + row))
        }
        repeats = frozenset(replies)
        for addressed in self.pipeline.process(chunk, repeats):
            if addressed.positions is None:
                yield addressed
                continue
            output = addressed.output
            changed: dict[int, JsonObject] = {}
            for place, record in enumerate(output.dicts()):
                row = int(addressed.positions[place]) - first
                if (post := posts[row]) is None:
                    continue
                if addressed.role != "predictions":
                    replies[row] = Reply.refusal(Outcome.REJECTED, record["reason"])
                    continue
                is_unanswered = (
                    addressed.is_unanswered is not None and addressed.is_unanswered[place]
                )
                if is_unanswered and post.token not in stored:
                    replies[row] = _UNANSWERED
                    continue
                made = msgspec.json.encode(record)
                body = self.answers[post.token] = stored.get(post.token, made)
                replies[row] = Reply(Outcome.ANSWERED, body)
                if body != made:
                    changed[place] = msgspec.json.decode(body)
            yield addressed._replace(output=_with_rows(output, changed)) if changed else addressed
        for row, post in enumerate(posts):
            if post is None:
                continue
            if post.token in stored:
                replies[row] = Reply(Outcome.ANSWERED, stored[post.token])
            # A retry of an event that got no answer is skipped, and must not look any better.
            skipped = _UNANSWERED if self._trouble.none_answers else _SKIPPED
            reply = replies.get(row) or (_ACCEPTED if post.is_label else skipped)
            self._replies.append((post.token, reply))
            if (
                post.key
                and reply.outcome is Outcome.ANSWERED
                and reply is not _SKIPPED
                and row not in repeats
            ):
                self.given.add(Given(post.key, first + row, post.digest, reply.body))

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


_ACCEPTED = Reply(Outcome.ANSWERED, b'{"accepted":true}')
_UNANSWERED = Reply.refusal(
    Outcome.UNAVAILABLE, "The record is kept, but every learner has failed on it."
)
_SKIPPED = Reply(Outcome.ANSWERED, b'{"skipped":true,"prediction":null}')


def _without_repeats(posts: Sequence[PostInfo | None]) -> Iterator[slice]:
    """Whether a record is a retry depends on what became of the earlier one with its id."""
    start = 0
    keys: set[str] = set()
    for row, post in enumerate(posts):
        if post and (key := post.key):
            if key in keys:
                yield slice(start, row)
                start = row
                keys = set()
            keys.add(key)
    yield slice(start, len(posts))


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
