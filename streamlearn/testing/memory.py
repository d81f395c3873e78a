"""A source and a sink in memory. Put them in a dict config, in place of their sections."""

from collections.abc import Iterable, Mapping

from streamlearn.aliases import Json, JsonObject
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.context import Context
from streamlearn.contracts.output import Output
from streamlearn.contracts.sink import Sink
from streamlearn.contracts.source import Source


class MemorySource(Source):
    """Reads `records`. An exception among them is raised, once, when it is reached.

    >>> import streamlearn
    >>> source = MemorySource([{"color": "red", "y": "stop"}] * 3)
    >>> streamlearn.run({"source": source, "label": "y", "learners": ["winnow"]})["learned"]
    3
    """

    def __init__(self, records: Iterable[Mapping[str, Json] | BaseException]) -> None:
        self.records = list(records)

    def open(self, context: Context, position: int | None) -> None:
        self._done = position or 0
        self._limits = context.expected.limits

    def read(self, limit: int, wait: float) -> Chunk | None:
        taken: list[Mapping[str, Json]] = []
        for record in self.records[self._done : self._done + limit]:
            if not isinstance(record, BaseException):
                taken.append(record)
            elif taken:
                break
            else:
                del self.records[self._done]
                raise record
        origins = [f"record {self._done + row}" for row in range(len(taken))]
        self._done += len(taken)
        return Chunk.of(taken, self._done, origins, self._limits) if taken else None


class MemorySink(Sink):
    """Collects dicts in `records`, and like a file is cut back to the checkpoint on resuming.

    >>> sink = MemorySink()
    >>> sink.write(Output(1, rows=[{"id": 7}]))
    >>> sink.records
    [{'id': 7}]
    """

    rewinds = True

    def __init__(self) -> None:
        self.records: list[JsonObject] = []

    def open(self, context: Context, position: int | None) -> None:
        del self.records[position or 0 :]

    def write(self, output: Output) -> None:
        self.records += output.dicts()

    def prepare(self) -> int:
        return len(self.records)
