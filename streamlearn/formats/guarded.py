"""Calls a format so that a record which makes it raise costs only itself."""

from dataclasses import replace
from typing import NamedTuple

from streamlearn.columnar.arrays import Bytes, Ints
from streamlearn.columnar.records import Records
from streamlearn.columnar.strings import Strings
from streamlearn.contracts.format import NOT_THE_RECORDS_FAULT, Format
from streamlearn.contracts.output import Output


class Rendered(NamedTuple):
    lines: Strings
    """Of the records that were not refused."""
    refused: dict[int, str]


def parse_each(format: Format, data: Bytes, starts: Ints, ends: Ints) -> Records:
    try:
        return format.parse(data, starts, ends)
    except NOT_THE_RECORDS_FAULT:
        raise
    except Exception as error:
        if len(starts) == 1:
            reason = f"{type(format).__name__} cannot read it: {error!r}"
            return replace(Records.decode([{}], format.expected.limits), faults={0: reason})
    half = len(starts) // 2
    parts = slice(None, half), slice(half, None)
    return Records.concat([parse_each(format, data, starts[part], ends[part]) for part in parts])


def render_each(format: Format, output: Output) -> Rendered:
    try:
        return Rendered(format.render(output), {})
    except NOT_THE_RECORDS_FAULT:
        raise
    except Exception:
        lines = [Strings.of([])]
        refused = {}
    for row, record in enumerate(output.dicts()):
        try:
            lines.append(
                format.render(Output(1, rows=[record], header=output.header or list(record)))
            )
        except Exception as error:
            refused[row] = f"{type(format).__name__} cannot write its output: {error!r}"
    return Rendered(Strings.concat(lines), refused)
