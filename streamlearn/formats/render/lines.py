"""Writes columns as JSON Lines or CSV, a whole batch at a time."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np

from streamlearn.columnar.arrays import Codes, offsets_of
from streamlearn.columnar.coded import Coded
from streamlearn.columnar.kinds import STRING
from streamlearn.columnar.strings import Strings
from streamlearn.contracts.output import Column, Columns, Output
from streamlearn.formats.render import kernels
from streamlearn.kernels.intrinsics import STRIDE

_JSON = 0
_ENCODER = msgspec.json.Encoder()
_Column = TypeVar("_Column")


def json_lines(output: Output) -> Strings:
    if output.columns is None:
        return Strings.of_bytes([msgspec.json.encode(row) + b"\n" for row in output.dicts()])
    return _assemble(*glue_and_columns(_json_pieces(output.columns)), _JSON)


def csv_lines(output: Output, delimiter: str) -> Strings:
    columns = list(_flat(output).values())
    glue = [b"", *[delimiter.encode()] * (len(columns) - 1), b"\n"]
    return _assemble(glue, columns, ord(delimiter))


def csv_header(output: Output, delimiter: str) -> bytes:
    names = {name: Coded.of([name]) for name in _flat(output)}
    return csv_lines(Output(1, names), delimiter).data.tobytes()


def glue_and_columns(parts: Iterable[bytes | _Column]) -> tuple[list[bytes], list[_Column]]:
    """Parts a line into its columns, and the fixed bytes before, between and after them."""
    glue = [b""]
    columns = []
    for part in parts:
        if isinstance(part, bytes):
            glue[-1] += part
        else:
            columns.append(part)
            glue.append(b"")
    glue[-1] += b"\n"
    return glue, columns


def _json_pieces(columns: Columns) -> Iterator[bytes | Column]:
    for number, (name, column) in enumerate(columns.items()):
        yield (b"," if number else b"{") + msgspec.json.encode(name) + b":"
        if isinstance(column, Mapping):
            yield from _json_pieces(column)
        else:
            yield column
    yield b"}"


def _flat(output: Output) -> dict[str, Column]:
    if output.columns is None:
        rows = output.dicts()
        return {name: Coded.of([row.get(name) for row in rows]) for name in output.header}
    return dict(_dotted(output.columns, ""))


def _dotted(columns: Columns, prefix: str) -> Iterator[tuple[str, Column]]:
    for name, column in columns.items():
        if isinstance(column, Mapping):
            yield from _dotted(column, f"{prefix}{name}.")
        else:
            yield prefix + name, column


class Pieces(NamedTuple):
    """A column, ready to be copied into rows."""

    texts: Strings
    picks: Codes
    """Which of them each row shows. -1 is null."""


def _pieces(column: Column, delimiter: int) -> Pieces:
    if isinstance(column, Coded):
        text = column.text
        if delimiter == _JSON and STRING not in column.kinds:
            return Pieces(text, column.index)
        out = np.empty(6 * len(text.data) + 3 * len(text), np.uint8)
        offsets = np.zeros(len(text) + 1, np.int64)
        if delimiter == _JSON:
            kernels.json_values(text.data, text.offsets, column.kinds, out, offsets)
        else:
            kernels.csv_cells(text.data, text.offsets, column.kinds, delimiter, out, offsets)
        return Pieces(Strings(out[: offsets[-1]], offsets), column.index)
    offsets = np.zeros(len(column) + 1, np.int64)
    if column.dtype.kind == "i":
        out = np.empty(20 * len(column), np.uint8)
        kernels.write_counts(np.asarray(column, np.int64), out, offsets)
        return Pieces(Strings(out[: offsets[-1]], offsets), np.arange(len(column), dtype=np.int32))
    is_finite = np.isfinite(column)
    listed = bytearray()
    _ENCODER.encode_into(column[is_finite].tolist(), listed)
    out = np.frombuffer(listed, np.uint8)
    picks = np.empty(len(column), np.int32)
    count = kernels.split_list(out, is_finite, offsets, picks)
    return Pieces(Strings(out[: offsets[count]], offsets[: count + 1]), picks)


def _assemble(glue: list[bytes], columns: list[Column], delimiter: int) -> Strings:
    pieces = [_pieces(column, delimiter) for column in columns]
    return rows_of_pieces(glue, pieces, b"null" if delimiter == _JSON else b"")


def rows_of_pieces(glue: list[bytes], columns: list[Pieces], null: bytes) -> Strings:
    """Each row is glue[0], its first piece, glue[1], and so on to the last glue."""
    texts, indices = zip(*columns, strict=True)
    fixed = Strings.of_bytes([*glue, null])
    pool = Strings.concat([fixed, *texts, Strings.of_bytes([bytes(STRIDE)])])
    bases = offsets_of([len(fixed), *map(len, texts)])[1:-1]
    picks = np.stack(indices)
    offsets = np.zeros(picks.shape[1] + 1, np.int64)
    kernels.measure_rows(pool.offsets, bases, picks, offsets)
    out = np.empty(offsets[-1] + STRIDE, np.uint8)
    kernels.copy_rows(pool.data, pool.offsets, picks, out)
    return Strings(out[: offsets[-1]], offsets)
