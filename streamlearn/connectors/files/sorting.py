"""Sorts records by time in bounded memory, through a temporary file."""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamlearn.columnar.arrays import Floats, Ints
from streamlearn.columnar.records import Records
from streamlearn.columnar.strings import Strings
from streamlearn.contracts.chunk import Chunk

_SORTED_AT_ONCE = 1 << 17
_BYTES_SORTED_AT_ONCE = 32 << 20
_PIECES_IN_A_RUN = 128
_FEWEST_IN_A_PIECE = 256


@dataclass(frozen=True)
class TimedRecords:
    """A chunk's records, in a form that can be written to a file."""

    records: Records
    raws: Strings
    origins: Strings
    times: Floats
    numbers: Ints
    """Each record's place among all that are sorted, as they were read."""

    @classmethod
    def of(cls, chunk: Chunk, times: Floats, first_number: int) -> TimedRecords:
        rows = range(len(chunk))
        raws = Strings.of_bytes(list(map(chunk.raw, rows)))
        origins = Strings.of(list(map(chunk.origin, rows)))
        return cls(chunk.records, raws, origins, times, first_number + np.arange(len(chunk)))

    @classmethod
    def sorted_from(cls, parts: Sequence[TimedRecords]) -> TimedRecords:
        whole = cls(
            Records.concat([part.records for part in parts]),
            Strings.concat([part.raws for part in parts]),
            Strings.concat([part.origins for part in parts]),
            np.concatenate([part.times for part in parts]),
            np.concatenate([part.numbers for part in parts]),
        )
        return whole._take(np.lexsort((whole.numbers, whole.times)))

    def __len__(self) -> int:
        return len(self.times)

    def slice(self, start: int, stop: int) -> TimedRecords:
        return self._take(np.arange(start, min(stop, len(self))))

    def _take(self, rows: Ints) -> TimedRecords:
        return TimedRecords(
            self.records.take(rows),
            self.raws.take(rows),
            self.origins.take(rows),
            self.times[rows],
            self.numbers[rows],
        )


class _Piece(NamedTuple):
    """A stretch of a sorted run, on disk. Pieces sort by their first records."""

    time: float
    number: int
    offset: int


class Sorter:
    """Equal times keep the order in which they were added."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="streamlearn-sort-")  # noqa: SIM115
        self._pieces: list[_Piece] = []
        self._held: list[TimedRecords] = []
        self._held_count = 0
        self._held_bytes = 0
        self._longest_run = 0

    def add(self, records: TimedRecords) -> None:
        self._held.append(records)
        self._held_count += len(records)
        self._held_bytes += len(records.raws.data)
        if self._held_count >= _SORTED_AT_ONCE or self._held_bytes >= _BYTES_SORTED_AT_ONCE:
            self._write_a_run()

    def _write_a_run(self) -> None:
        run = TimedRecords.sorted_from(self._held)
        self._held = []
        self._held_count = self._held_bytes = 0
        self._longest_run = max(self._longest_run, len(run))
        size = max(_FEWEST_IN_A_PIECE, len(run) // _PIECES_IN_A_RUN)
        for start in range(0, len(run), size):
            self._pieces.append(_Piece(run.times[start], run.numbers[start], self._file.tell()))
            pickle.dump(run.slice(start, start + size), self._file)

    def in_order(self) -> Iterator[TimedRecords]:
        """Reads pieces by their first records. All before the next one's first is then in hand."""
        if self._held:
            self._write_a_run()
        pieces = sorted(self._pieces, reverse=True)
        pool: list[TimedRecords] = []
        while pieces:
            wanted = max(self._longest_run // 2, sum(map(len, pool)), 1)
            while pieces and wanted > 0:
                self._file.seek(pieces.pop().offset)
                pool.append(pickle.load(self._file))
                wanted -= len(pool[-1])
            merged = TimedRecords.sorted_from(pool)
            count = len(merged)
            if pieces:
                time, number, _ = pieces[-1]
                is_tied = (merged.times == time) & (merged.numbers < number)
                count = int(np.count_nonzero((merged.times < time) | is_tied))
            pool = [merged.slice(count, len(merged))]
            yield merged.slice(0, count)

    def close(self) -> None:
        self._file.close()
