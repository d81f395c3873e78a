"""The promises that a format must keep."""

import random
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamlearn.aliases import JsonObject
from streamlearn.columnar.arrays import Bytes
from streamlearn.columnar.frames import Frames
from streamlearn.columnar.limits import RecordLimits
from streamlearn.columnar.records import Records
from streamlearn.columnar.strings import Strings
from streamlearn.connectors.files.reader import TextReader
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.format import Expectations, Format
from streamlearn.formats.render.lines import json_lines
from streamlearn.testing.checklist import require, run_checks
from streamlearn.testing.sink_checks import sample_output
from streamlearn.testing.source_checks import contents


@dataclass(frozen=True)
class _FormatUnderTest:
    make: Callable[[], Format]
    sample: bytes
    folder: Path

    def read(
        self, content: bytes, block: int = 1 << 20, limit: int = 1000
    ) -> list[JsonObject | None]:
        format = self.make()
        if format.reads_whole_files:
            return self.read_whole(content, 0)
        blocks = (content[at : at + block] for at in range(0, len(content), block))
        return contents(
            list(TextReader("the sample", format, blocks, None, False).chunks(lambda: limit))
        )

    def read_whole(self, content: bytes, skip: int) -> list[JsonObject | None]:
        (self.folder / "sample").write_bytes(content)
        return [
            r
            for part in self.make().read_file(self.folder / "sample", skip)
            for r in _contents(part)
        ]

    def framed(self) -> tuple[Format, list[bytes]]:
        """A format that has read the sample's header, and the bytes of each record."""
        format = self.make()
        data: Bytes = np.frombuffer(bytearray(self.sample), np.uint8)
        data = data[format.begin(self.sample, True, "the sample") :]
        frames: Frames = format.frame(data, True, len(data))
        return format, Strings.of_spans(data, frames.starts, frames.ends).bytes_list()


def _contents(records: Records) -> list[JsonObject | None]:
    return contents([Chunk(records, None, str, bytes)])


def _parsed(format: Format, raws: list[bytes]) -> list[JsonObject | None]:
    spans = Strings.of_bytes(raws)
    return _contents(format.parse(spans.data, spans.offsets[:-1], spans.offsets[1:]))


def reads_the_sample(subject: _FormatUnderTest) -> None:
    records = subject.read(subject.sample)
    require(
        len(records) >= 3 and all(records),
        f"it must hold 3 or more good records, but gives {records}",
    )


def cuts_change_nothing(subject: _FormatUnderTest) -> None:
    whole = subject.read(subject.sample)
    if subject.make().reads_whole_files:
        require(
            subject.read_whole(subject.sample, 2) == whole[2:], "`read_file` skips the wrong rows"
        )
        return
    for block, limit in ((1, 1000), (7, 2), (len(subject.sample), 1)):
        records = subject.read(subject.sample, block, limit)
        require(
            records == whole,
            f"read {block} bytes and {limit} records at a time, it gives {records}",
        )


def a_bad_record_costs_only_itself(subject: _FormatUnderTest) -> None:
    if subject.make().reads_whole_files:
        return
    format, (first, second, *_) = subject.framed()
    good = _parsed(format, [first, second])
    draw = random.Random(0)
    cut_short = [second[:size] for size in range(min(len(second), 100))]
    for bad in (*cut_short, *(draw.randbytes(size) for size in range(1, 40))):
        try:
            records = _parsed(format, [first, bad, second])
        except Exception as error:
            raise AssertionError(f"{bad!r} raises {error!r}; reject it with ValueError") from error
        require(len(records) == 3 and records[::2] == good, f"around {bad!r}, it gives {records}")


def keeps_to_the_size_limit(subject: _FormatUnderTest) -> None:
    if subject.make().reads_whole_files:
        return
    format, (first, *_) = subject.framed()
    format.expected = Expectations(RecordLimits(record_bytes=len(first) - 1))
    require(_parsed(format, [first]) == [None], "it accepts a record over `expected.limits`")


def parse_agrees_with_decode(subject: _FormatUnderTest) -> None:
    if type(subject.make()).decode is Format.decode:
        return
    format, raws = subject.framed()
    expected = _contents(Records.decode(raws, format.expected.limits, format.decode))
    parsed = _parsed(format, raws)
    require(parsed == expected, f"`parse` gives {parsed}, but `decode` gives {expected}")


def reads_what_it_writes(subject: _FormatUnderTest) -> None:
    format = subject.make()
    ids = ["a", "b", "c"]
    output = sample_output(ids)
    try:
        if format.writes_whole_files:
            (subject.folder / "lines").write_bytes(json_lines(output).data.tobytes())
            format.write_file(subject.folder / "lines", subject.folder / "written")
            content = (subject.folder / "written").read_bytes()
        else:
            content = format.header(output) + format.render(output).data.tobytes()
    except NotImplementedError:
        return
    read_back = [
        record and (record["id"], float(record["score"])) for record in subject.read(content)
    ]
    require(
        read_back == [(name, 0.25) for name in ids], f"it wrote {content!r}, and read {read_back}"
    )


_CHECKS = [
    reads_the_sample,
    cuts_change_nothing,
    a_bad_record_costs_only_itself,
    keeps_to_the_size_limit,
    parse_agrees_with_decode,
    reads_what_it_writes,
]


def check_format(make: Callable[[], Format], sample: bytes, *, skip: Collection[str] = ()) -> None:
    """Raise AssertionError, naming each check that the formats from `make` fail.

    `sample` is a small file of three or more good records. The checks are `reads_the_sample`,
    `cuts_change_nothing`, `a_bad_record_costs_only_itself`, `keeps_to_the_size_limit`,
    `parse_agrees_with_decode` and `reads_what_it_writes`.

    >>> class Pairs(Format):
    ...     def decode(self, raw):
    ...         return dict(pair.split("=") for pair in raw.decode().split())
    >>> check_format(Pairs, b"a=1 b=2\\na=3\\nb=4\\n")
    """
    with tempfile.TemporaryDirectory() as folder:
        run_checks(
            type(make()).__name__, _CHECKS, _FormatUnderTest(make, sample, Path(folder)), skip
        )
