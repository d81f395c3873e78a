"""Reads Avro straight into typed cells, where the schema holds only records, unions and scalars.

The schema is compiled to a list of instructions, which a kernel follows for each record.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar import kinds
from streamlearn.columnar.arrays import Bytes, Codes, Flags, Ints, as_int64
from streamlearn.columnar.limits import RecordLimits
from streamlearn.columnar.records import Records
from streamlearn.columnar.strings import Strings, copy_bytes
from streamlearn.formats.connect_values import EARLIEST_MICROSECOND, LATEST_MICROSECOND
from streamlearn.kernels.decorators import kernel, lean_kernel
from streamlearn.kernels.intrinsics import load_eight, store_eight

# An instruction is an operation, a field's number, and two arguments.
_JUMP, _UNION, _LONG, _TIME, _DOUBLE, _FLOAT, _STRING, _SYMBOL, _BOOLEAN = range(9)
_PLAIN = {"int": _LONG, "long": _LONG, "double": _DOUBLE, "string": _STRING, "boolean": _BOOLEAN}
_DAY_SPELLING, _MOMENT_SPELLING = 0, len(kinds.TIME_SPELLINGS) - 1
# By the logical types that `avro.py` gives: the microseconds in a unit, and the spelling.
_TIMES = {
    "streamlearn-date": (86_400_000_000, _DAY_SPELLING),
    "streamlearn-timestamp-millis": (1000, _MOMENT_SPELLING),
    "streamlearn-timestamp-micros": (1, _MOMENT_SPELLING),
}
_LONGEST_BINARY = 9
_POWERS_OF_TEN = 10.0 ** np.arange(23)
_FAULT = -1


class _Program(NamedTuple):
    instructions: Ints
    symbols: Bytes
    symbol_offsets: Ints


class _CellBuffers(NamedTuple):
    values: Bytes
    ends: Ints
    """Of each cell's value, after a first 0."""
    fields: Codes
    kinds: Codes


@lean_kernel
def _read_long(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Where it ends, or _FAULT. And its value."""
    number = np.uint64(0)
    shift = 0
    while at < end and shift < 70:
        number |= np.uint64(data[at] & 127) << np.uint64(shift)
        at += 1
        shift += 7
        if data[at - 1] < 128:
            return at, as_int64(number >> np.uint64(1)) ^ -as_int64(number & np.uint64(1))
    return _FAULT, 0


@lean_kernel
def _as_written(single: np.float32) -> float:
    """The shortest decimal that is this float, as JSON has it. NaN if that is hard to say."""
    if single == 0:
        return float(single)
    leading = int(np.floor(np.log10(abs(np.float64(single)))))
    for digits in range(9 if -13 <= leading <= 13 else 0):
        power = _POWERS_OF_TEN[abs(digits - leading)]
        if digits >= leading:
            rounded = np.rint(np.float64(single) * power) / power
        else:
            rounded = np.rint(np.float64(single) / power) * power
        if np.float32(rounded) == single:
            return float(rounded)
    return np.nan


@lean_kernel
def _read_record(
    data: Bytes, at: int, end: int, program: _Program, cells: _CellBuffers, count: int
) -> tuple[int, int]:
    """Returns where it ends, or _FAULT, and the new count of cells."""
    step = 0
    while step < len(program.instructions):
        operation, field, first, second = program.instructions[step]
        step += 1
        number = 0
        if operation in (_UNION, _LONG, _TIME, _STRING, _SYMBOL):
            at, number = _read_long(data, at, end)
        size = (
            8
            if operation == _DOUBLE
            else 4
            if operation == _FLOAT
            else 1
            if operation == _BOOLEAN
            else 0
        )
        size = number if operation == _STRING else size
        is_choice = operation in (_UNION, _SYMBOL)
        if at == _FAULT or not 0 <= size <= end - at or (is_choice and not 0 <= number < first):
            return _FAULT, count
        start = cells.ends[count]
        stop = start + 8
        kind = kinds.INTEGER
        if operation == _JUMP:
            step = first
        elif operation == _UNION:
            step += number
        elif operation == _STRING:
            kind, stop = kinds.STRING, copy_bytes(data, at, at + size, cells.values, start)
        elif operation in (_SYMBOL, _BOOLEAN):
            kind = kinds.STRING if operation == _SYMBOL else kinds.BOOL
            symbol = second + number if operation == _SYMBOL else as_int64(data[at] != 0)
            offsets = program.symbol_offsets
            stop = copy_bytes(
                program.symbols, offsets[symbol], offsets[symbol + 1], cells.values, start
            )
        elif operation == _TIME:
            number = min(max(number, EARLIEST_MICROSECOND // first), LATEST_MICROSECOND // first)
            store_eight(cells.values, start, number * first)
            cells.values[stop] = second
            kind, stop = kinds.TIME, stop + 1
        elif operation == _LONG:
            store_eight(cells.values, start, number)
        else:
            copy_bytes(data, at, at + size, cells.values, start)
            bits = load_eight(cells.values, start)
            value = np.int64(bits).view(np.float64)
            if operation == _FLOAT:
                single = np.int32(bits).view(np.float32)
                value = _as_written(single) if np.isfinite(single) else np.inf  # type: ignore[assignment]
                if np.isnan(value):
                    return _FAULT, count
            store_eight(cells.values, start, np.float64(value).view(np.int64))
            # As in JSON, what is not finite is null.
            kind, field = kinds.FLOAT, field if np.isfinite(value) else -1
        at += size
        if field >= 0:
            cells.fields[count] = field
            cells.kinds[count] = kind
            count += 1
            cells.ends[count] = stop
    return at, count


@kernel
def _read_records(
    data: Bytes, starts: Ints, ends: Ints, are_packed: bool, program: _Program, cells: _CellBuffers
) -> tuple[Ints, Flags, int]:
    """Each row's first cell, whether it was read, and where the last one ended."""
    indptr = np.zeros(len(starts) + 1, np.int64)
    is_read = np.zeros(len(starts), np.bool_)
    at = 0
    for row in range(len(starts)):
        start = at if are_packed and row else starts[row]
        at, count = _read_record(data, start, ends[row], program, cells, indptr[row])
        is_read[row] = at != _FAULT and (are_packed or at == ends[row])
        indptr[row + 1] = count if is_read[row] else indptr[row]
        if are_packed and not is_read[row]:
            break
    return indptr, is_read, at


class _NeedsTheLibrary(Exception):
    pass


class CellReader:
    def __init__(self, parsed: Json, named: JsonObject, limits: RecordLimits) -> None:
        self._named = named
        self._limits = limits
        self._fields: dict[str, int] = {}
        self._symbols = ["false", "true"]
        self._instructions: list[list[int]] = []
        if not (isinstance(parsed, dict) and "fields" in parsed):
            raise _NeedsTheLibrary
        self._add(parsed, "", depth=0)
        symbols = Strings.of(self._symbols)
        instructions = np.array(self._instructions, np.int64).reshape(-1, 4)
        self._program = _Program(instructions, symbols.data, symbols.offsets)
        self._longest_value = max(_LONGEST_BINARY, int(np.diff(symbols.offsets).max()))

    @classmethod
    def of(cls, parsed: Json, named: JsonObject, limits: RecordLimits) -> CellReader | None:
        """None for a schema that holds lists, maps, bytes, decimals or itself."""
        try:
            return cls(parsed, named, limits)
        except _NeedsTheLibrary:
            return None

    def _add(self, schema: Json, name: str, depth: int) -> None:
        if isinstance(schema, str):
            schema = self._named.get(schema) or {"type": schema}
        if len(self._instructions) > self._limits.fields or depth >= self._limits.depth:
            raise _NeedsTheLibrary
        if isinstance(schema, list):
            self._add_union(schema, name, depth)
        elif "fields" in schema and "logicalType" not in schema:
            for field in schema["fields"]:
                self._add(
                    field["type"], f"{name}.{field['name']}" if name else field["name"], depth + 1
                )
        elif schema["type"] != "null":
            operation, *arguments = self._scalar(schema)
            self._instructions.append(
                [operation, self._fields.setdefault(name, len(self._fields)), *arguments]
            )

    def _add_union(self, branches: list[Json], name: str, depth: int) -> None:
        """A jump to each branch follows the instruction, and each branch jumps past the rest."""
        entries = [[_JUMP, -1, 0, 0] for _ in branches]
        exits = [[_JUMP, -1, 0, 0] for _ in branches]
        self._instructions += [[_UNION, -1, len(branches), 0], *entries]
        for branch, entry, leaving in zip(branches, entries, exits, strict=True):
            entry[2] = len(self._instructions)
            self._add(branch, name, depth)
            self._instructions.append(leaving)
        for leaving in exits:
            leaving[2] = len(self._instructions)

    def _scalar(self, schema: JsonObject) -> tuple[int, int, int]:
        type, logical = schema["type"], schema.get("logicalType")
        if type in ("int", "long") and logical in _TIMES:
            return _TIME, *_TIMES[logical]
        if type == "float":
            return _FLOAT, 0, 0
        if type == "enum":
            self._symbols += schema["symbols"]
            return _SYMBOL, len(schema["symbols"]), len(self._symbols) - len(schema["symbols"])
        if logical is None and isinstance(type, str) and type in _PLAIN:
            return _PLAIN[type], 0, 0
        raise _NeedsTheLibrary

    def read(self, data: Bytes, starts: Ints, ends: Ints) -> tuple[Records, Flags]:
        """A row for each message's body, and which were read. The library says why one was not."""
        records, is_read, _ = self._read(data, starts, ends, int((ends - starts).sum()), False)
        return records, is_read

    def read_packed(self, data: Bytes, start: int, count: int) -> tuple[Records, int] | None:
        """So many records that lie end to end, and where they end. None unless all can be read."""
        starts, ends = np.full(count, start), np.full(count, len(data))
        records, is_read, end = self._read(data, starts, ends, len(data) - start, True)
        return (
            (records, end) if is_read.all() and end - start <= self._limits.record_bytes else None
        )

    def _read(
        self, data: Bytes, starts: Ints, ends: Ints, size: int, are_packed: bool
    ) -> tuple[Records, Flags, int]:
        # Each cell takes a byte at least.
        most = min(size, len(starts) * len(self._fields)) + 1
        cells = _CellBuffers(
            np.empty(size + most * self._longest_value, np.uint8),
            np.zeros(most + 1, np.int64),
            np.empty(most, np.int32),
            np.empty(most, np.int32),
        )
        indptr, is_read, end = _read_records(data, starts, ends, are_packed, self._program, cells)
        indptr = np.maximum.accumulate(indptr)
        count = indptr[-1]
        bounds = cells.ends[: count + 1].astype(np.int32)
        records = Records.of_spans(
            list(self._fields),
            cells.values[: bounds[-1]],
            indptr,
            bounds[:-1],
            bounds[1:],
            cells.fields[:count],
            cells.kinds[:count],
        )
        return records, is_read, end
