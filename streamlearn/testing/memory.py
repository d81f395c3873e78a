"""A source and a sink in memory. Put them in a dict config, in place of their sections."""

from collections.abc import Iterable, Mapping
from typing import Any

from streamlearn.contracts.delivery import Chunk, Context, Sink, Source
from streamlearn.contracts.output import Output


class MemorySource(Source):
    """Reads `records`. An exception among them is raised, once, when it is reached."""

    def __init__(self, records: Iterable[Mapping[str, Any] | BaseException]) -> None:
        self.records = list(records)

    def open(self, context: Context, position: int | None) -> None:
        self._done, self._limits = position or 0, context.expected.limits

    def read(self, limit: int, wait: float) -> Chunk | None:
        taken: list[Mapping[str, Any]] = []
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
    """Collects dicts in `records`, and like a file is cut back to the checkpoint on resuming."""

    rewinds = True

    def __init__(self) -> None:
        self.records: list[dict[str, Any]] = []

    def open(self, context: Context, position: int | None) -> None:
        del self.records[position or 0 :]

    def write(self, output: Output) -> None:
        self.records += output.dicts()

    def prepare(self) -> int:
        return len(self.records)
