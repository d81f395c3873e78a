"""How bytes become records, and records become bytes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from streamlearn.aliases import Record
from streamlearn.columnar.arrays import Bytes, Ints
from streamlearn.columnar.frames import Frames
from streamlearn.columnar.limits import RecordLimits
from streamlearn.columnar.records import Records
from streamlearn.columnar.strings import Strings
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.contracts.output import Output
from streamlearn.contracts.schemas import Schemas

BYTE_ORDER_MARK = b"\xef\xbb\xbf"
NOT_THE_RECORDS_FAULT = (
    StreamlearnError,
    NotImplementedError,
    ImportError,
    MemoryError,
    ConnectionError,
    TimeoutError,
)
"""These stop the run. Any other error from a format rejects only the record that caused it."""


@dataclass(frozen=True)
class Expectations:
    """What the config says about the input, for a format to check its header against."""

    limits: RecordLimits = field(default_factory=RecordLimits)
    required: dict[str, str] = field(default_factory=dict)
    """Columns that must be there, each with the setting that names it."""
    known: Sequence[str] = ()
    """Other columns that help to tell the header from a title."""
    is_used: Callable[[str], bool] | None = None
    """Whether anything reads a column or a field within it. A format may leave out the rest."""
    message_fields: Sequence[str] = ()
    """Those that the config names of `_key`, `_key.FIELD`, `_timestamp` and `_headers.NAME`."""
    joined_label: str | None = None
    """The label's column, if labels come apart from their events."""
    missing: Sequence[str] = ()


class Format:
    """A format with one record per line or message needs only `decode`, `encode`, or both.

    One instance serves one file or topic. The other methods are for speed, headers and formats
    that are not made of lines.

    >>> class Pairs(Format):
    ...     def decode(self, raw):
    ...         return dict(pair.split("=") for pair in raw.decode().split())
    >>> import numpy as np
    >>> data = np.frombuffer(bytearray(b"color=red size=3\\n"), np.uint8)
    >>> frames = Pairs().frame(data, True, 100)
    >>> Pairs().parse(data, frames.starts, frames.ends).dicts()
    [{'color': 'red', 'size': '3'}]
    """

    newline: bytes | None = b"\n"
    """Where reading resumes after a record over the size limit; None if there is no such place."""
    is_text = False
    """Whether a line end after a message is no part of its record."""
    reads_whole_files = False
    writes_whole_files = False
    expected = Expectations()
    """Set by the source before it reads."""
    schemas: Schemas | None = None
    """Set by a source or a sink that has a `registry`."""

    def decode(self, raw: bytes) -> Record:
        """One record. Raise ValueError with the reason to reject it."""
        raise NotImplementedError(f"{type(self).__name__} cannot read")

    def encode(self, record: Record) -> bytes:
        """One record, without a line end."""
        raise NotImplementedError(f"{type(self).__name__} cannot write")

    def begin(self, head: bytes, final: bool, place: str) -> int | None:
        """How many bytes at the start of a file come before its records; None to see more first."""
        if len(head) < 3 and not final and BYTE_ORDER_MARK.startswith(head):
            return None
        return 3 * head.startswith(BYTE_ORDER_MARK)

    def frame(self, data: Bytes, final: bool, limit: int) -> Frames:
        """Find up to `limit` whole records. Unless `final`, more bytes may follow."""
        return Frames.of_lines(data, final, limit)

    def parse(self, data: Bytes, starts: Ints, ends: Ints) -> Records:
        """One row for each span, whether it is good or not."""
        raws = Strings.of_spans(data, starts, ends).bytes_list()
        return Records.decode(raws, self.expected.limits, self._decode_within_limit)

    def _decode_within_limit(self, raw: bytes) -> Record:
        if len(raw) > self.expected.limits.record_bytes:
            raise ValueError(self.expected.limits.too_large)
        try:
            return self.decode(raw)
        except (ValueError, *NOT_THE_RECORDS_FAULT):
            raise
        except Exception as error:
            raise ValueError(f"{type(self).__name__} cannot read it: {error!r}") from error

    def header(self, output: Output) -> bytes:
        """What a file of such records starts with."""
        return b""

    def render(self, output: Output) -> Strings:
        """Each record's bytes, ending in a line feed."""
        return Strings.of_bytes([self.encode(record) + b"\n" for record in output.dicts()])

    def read_file(self, path: Path, skip: int) -> Iterator[Records]:
        """With `reads_whole_files`: the file's rows after the first `skip`."""
        raise NotImplementedError

    def write_file(self, json_lines: Path, path: Path) -> None:
        """With `writes_whole_files`: convert the output, which was collected as JSON Lines."""
        raise NotImplementedError

    def read_back(self, path: Path) -> Iterator[bytes]:
        """The JSON lines that `write_file` made this file from, for when those have been lost."""
        raise NotImplementedError
