"""Reads finished files in the order of their times: the file source's `order`."""

import collections
import contextlib
import itertools
import logging
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

import numpy as np

from streamlearn.aliases import JsonObject
from streamlearn.columnar.arrays import Floats
from streamlearn.connectors.files.followed import replaced
from streamlearn.connectors.files.sorting import Sorter, TimedRecords
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.text.folding import fold

log = logging.getLogger("streamlearn")

ORDER_KEY = "\0order"
"""In the source's position, beside those of its files."""
_FIRST_STRETCH = 10_000
_READ_AT_ONCE = 16_384
_CUT_AT_ONCE = 1024
_OUT_OF_ORDER_SHARE = 0.25
# Only a sample is watched, so that a file in order pays next to nothing. A prime, so that it does
# not fall in step with the data. A block of it is over twice the longest burst of wrong times.
_SAMPLE_EVERY = 13
_SAMPLES_IN_A_BLOCK = 160
_HEAD_OF_A_FILE = 25


class FileChunk(NamedTuple):
    chunk: Chunk
    file: str
    progress: float | None


@dataclass
class _Saved:
    is_sorted: bool | None = None
    """None until the first stretch has been judged."""
    median: float | None = None
    """Of the last block that was watched."""
    count: int = 0
    """While records are being given out in order: how many were sorted together."""
    done: int = 0
    checksum: int = 0


def is_plainly_out_of_order(times: Floats) -> bool:
    """A few late records, or a jitter of some dozens, are the stream as it really came."""
    times = times[~np.isnan(times)]
    strides = {len(times) // 200, len(times) // 8, len(times) // 3}
    for stride in (max(1, stride) for stride in strides if len(times) > 1):
        steps = times[stride:] - times[:-stride]
        if np.count_nonzero(steps < 0) > _OUT_OF_ORDER_SHARE * np.count_nonzero(steps):
            return True
    return False


class TimeOrder:
    """Stands between the files' chunks and the source's."""

    def __init__(
        self,
        name: str,
        context: Context,
        position: JsonObject,
        limit: Callable[[], int],
        is_closed: Callable[[], bool],
    ) -> None:
        assert context.times
        self._name = name
        self._times = context.times
        self._label = context.expected.joined_label
        self._saved = _Saved(**position.get(ORDER_KEY, {}))
        self._files = {key: mark for key, mark in position.items() if key != ORDER_KEY}
        self._limit = limit
        self._is_closed = is_closed
        self._wanted: int | None = None

    def limit(self) -> int:
        """For the next chunk that is read from the files."""
        return self._wanted or self._limit()

    def chunks(self, read: Iterator[FileChunk], must_sort: bool) -> Iterator[FileChunk]:
        saved = self._saved
        saved.is_sorted = must_sort or saved.is_sorted
        if saved.is_sorted is None and not self._files:
            stretch, saved.is_sorted = self._judge_first_stretch(read)
            read = itertools.chain(_draining(stretch), read)
            if saved.is_sorted:
                log.info("%s is not in time order, so it is sorted first.", self._name)
        if not saved.is_sorted:
            yield from self._watched(read)
            return
        # What has been added to the files since a sort began is sorted after it.
        if saved.count:
            yield from self._sorted(read)
        yield from self._sorted(read)

    def _event_times(self, chunk: Chunk) -> Floats:
        """Labels among the events may be dated by those, and so are no sign of disorder."""
        times = self._times(chunk)
        if self._label:
            records = chunk.records
            is_label = np.array([fold(name) == fold(self._label) for name in records.fields], bool)
            has_text = np.diff(records.entry_text.offsets) > 0
            times = np.where(
                records.find(is_label[records.entry_field] & has_text) < 0, times, np.nan
            )
        return times

    def _judge_first_stretch(self, read: Iterator[FileChunk]) -> tuple[list[FileChunk], bool]:
        stretch: list[FileChunk] = []
        times = [np.zeros(0)]
        count = 0
        for item in read:
            stretch.append(item)
            if item.file != stretch[0].file:
                break
            times.append(self._event_times(item.chunk))
            if (count := count + len(item.chunk)) >= _FIRST_STRETCH:
                break
        return stretch, is_plainly_out_of_order(np.concatenate(times)[:_FIRST_STRETCH])

    def _watched(self, read: Iterable[FileChunk]) -> Iterator[FileChunk]:
        saved = self._saved
        block = head = last_head = np.zeros(0)
        file = None
        count = 0
        for chunk, name, progress in read:
            if name != file:
                file, last_head, head = name, head, np.zeros(0)
            if (missing := min(_HEAD_OF_A_FILE - len(head), len(chunk))) > 0:
                head = np.append(head, self._event_times(chunk.slice(0, missing)))
                if len(head) == len(last_head) == _HEAD_OF_A_FILE and (
                    np.fmax.reduce(head) < np.fmin.reduce(last_head)
                ):
                    raise self._too_late(name)
            rows = np.arange(-count % _SAMPLE_EVERY, len(chunk), _SAMPLE_EVERY)
            count += len(chunk)
            times = self._event_times(chunk.take(rows)) if len(rows) else np.zeros(0)
            block = np.append(block, times[~np.isnan(times)])
            while len(block) >= _SAMPLES_IN_A_BLOCK:
                median = float(np.sort(block[:_SAMPLES_IN_A_BLOCK])[_SAMPLES_IN_A_BLOCK // 2])
                if saved.median is not None and median < saved.median:
                    raise self._too_late(chunk.origin(0))
                saved.median = median
                block = block[_SAMPLES_IN_A_BLOCK:]
            position = chunk.position | {ORDER_KEY: asdict(saved)}
            yield FileChunk(replace(chunk, position=position), name, progress)

    def _too_late(self, place: str) -> StreamlearnError:
        return StreamlearnError(
            f"Time goes back near {place}, so what was learned before it has seen the future. To "
            "sort the records first, set the source's `order: time`, and start over (with `state`, "
            "by --fresh). If this is the order in which they really came, set `order: file`."
        )

    def _sorted(self, read: Iterator[FileChunk]) -> Iterator[FileChunk]:
        try:
            with contextlib.closing(Sorter()) as sorter:
                end = self._fill(sorter, read)
                yield from self._given_out(sorter, end)
        except OSError as error:
            raise StreamlearnError(
                f"Cannot sort {self._name} in the temporary folder: {error.strerror}. Make room, "
                "or set TMPDIR."
            ) from None
        self._files = end
        self._saved = _Saved(is_sorted=True)

    def _fill(self, sorter: Sorter, read: Iterator[FileChunk]) -> JsonObject:
        """Returns the files' position after the records that it took."""
        saved = self._saved
        end = self._files
        count = checksum = 0
        last_time = -np.inf
        while not (count == saved.count > 0 or self._is_closed()):
            self._wanted = min(_READ_AT_ONCE, saved.count - count if saved.count else _READ_AT_ONCE)
            if (item := next(read, None)) is None:
                break
            times = _filled_forward(self._times(item.chunk), last_time)
            sorter.add(TimedRecords.of(item.chunk, times, count))
            count += len(times)
            checksum = zlib.crc32(times.data, checksum)
            last_time = times[-1]
            end = item.chunk.position
        if saved.count and (count, checksum) != (saved.count, saved.checksum):
            raise replaced(self._name)
        saved.count, saved.checksum = count, checksum
        return end

    def _given_out(self, sorter: Sorter, end: JsonObject) -> Iterator[FileChunk]:
        saved = self._saved
        passed = 0
        for block in () if self._is_closed() else sorter.in_order():
            start = min(len(block), saved.done - passed)
            passed += len(block)
            for part in self._cut(block, start):
                moved = part.numbers - saved.done - np.arange(len(part))
                saved.done += len(part)
                position = self._files | {ORDER_KEY: asdict(saved)}
                if saved.done == saved.count:
                    position = end | {ORDER_KEY: asdict(_Saved(is_sorted=True))}
                raws = part.raws.bytes_list()
                chunk = Chunk(
                    part.records, position, part.origins.__getitem__, raws.__getitem__, moved=moved
                )
                yield FileChunk(chunk, self._name, saved.done / saved.count)

    def _cut(self, block: TimedRecords, start: int) -> Iterator[TimedRecords]:
        """In two steps, since taking even one record of a block costs a pass over its values."""
        while start < len(block):
            part = block.slice(start, start + max(_CUT_AT_ONCE, limit := self._limit()))
            start += len(part)
            if len(part) <= limit:
                yield part
            else:
                yield from (part.slice(at, at + limit) for at in range(0, len(part), limit))


def _draining(items: list[FileChunk]) -> Iterator[FileChunk]:
    """Lets go of each once it has been used."""
    queue = collections.deque(items)
    items.clear()
    while queue:
        yield queue.popleft()


def _filled_forward(times: Floats, before: float) -> Floats:
    """A record with no time stays just after the one before it."""
    last_timed = np.maximum.accumulate(np.where(np.isnan(times), 0, np.arange(1, len(times) + 1)))
    return np.append(before, times)[last_timed]
