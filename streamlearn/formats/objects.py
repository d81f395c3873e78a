"""For formats whose library gives a Python object for each record."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import msgspec

from streamlearn.aliases import Json
from streamlearn.columnar.arrays import Bytes, Ints
from streamlearn.columnar.flatten import Numeral
from streamlearn.columnar.records import NOT_UTF8, Records
from streamlearn.columnar.strings import Strings
from streamlearn.contracts.format import NOT_THE_RECORDS_FAULT, Expectations, Format
from streamlearn.formats.json.format import JsonLinesFormat


def _as_json(value: object) -> Json:
    return msgspec.Raw(value.encode()) if isinstance(value, Numeral) else str(value)


_ENCODER = msgspec.json.Encoder(enc_hook=_as_json, decimal_format="number")


def records_of(objects: Sequence[Json], expected: Expectations) -> Records:
    """By way of JSON: it is the quickest, and gives the very cells that JSON input would.

    An item may be a ValueError, which rejects its row.
    """
    faults = {
        row: _reason(record) for row, record in enumerate(objects) if isinstance(record, ValueError)
    }
    lines = Strings.of_bytes(
        [b"{}" if row in faults else _line(record) for row, record in enumerate(objects)]
    )
    parser = JsonLinesFormat()
    parser.expected = expected
    records = parser.parse(lines.data, lines.offsets[:-1], lines.offsets[1:])
    return replace(records, faults=records.faults | faults)


def _reason(error: ValueError) -> str:
    return NOT_UTF8 if isinstance(error, UnicodeDecodeError) else str(error)


def _line(value: Json) -> bytes:
    try:
        return _ENCODER.encode(value)
    except (TypeError, ValueError, RecursionError):
        return b"null"


def attempts(
    decode: Callable[[bytes], Json], raws: Iterable[bytes], expected: Expectations
) -> list[Json]:
    """Each object, or the ValueError that says why there is none."""
    objects: list[Json] = []
    for raw in raws:
        try:
            if len(raw) > expected.limits.record_bytes:
                raise ValueError(expected.limits.too_large)
            objects.append(decode(raw))
        except NOT_THE_RECORDS_FAULT:
            raise
        except Exception as error:
            objects.append(
                error
                if isinstance(error, ValueError)
                else ValueError(f"it cannot be read: {error!r}")
            )
    return objects


class ObjectFormat(Format):
    """Needs only `decode`, whose objects may also hold decimals, dates and bytes."""

    def parse(self, data: Bytes, starts: Ints, ends: Ints) -> Records:
        raws = Strings.of_spans(data, starts, ends).bytes_list()
        return records_of(attempts(self.decode, raws, self.expected), self.expected)
