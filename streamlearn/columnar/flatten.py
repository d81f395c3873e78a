"""Turns one nested Python record into flat (field, kind, text) cells."""

from collections.abc import Iterable, Mapping
from decimal import Decimal

import numpy as np

from streamlearn.aliases import Json
from streamlearn.columnar.kinds import BOOL, ITEM, NUMBER, STRING
from streamlearn.columnar.limits import RecordLimits
from streamlearn.text.wording import quote

Cell = tuple[str, int, str]
_PLAIN_KINDS = {str: STRING, int: NUMBER, float: NUMBER, type(None): NUMBER}
_HOLDERS = (dict, list, Mapping, tuple, set, frozenset, np.ndarray)
_INFINITE = (float("inf"), float("-inf"))


class Numeral(str):
    """A JSON number as it was written, so that a long id keeps every digit."""


def flatten(record: object, limits: RecordLimits) -> list[Cell]:
    """Raises ValueError with the reason for rejecting the record."""
    if type(record) is dict and _is_flat(record, limits):
        cells = [
            (name, STRING if value in _INFINITE else _PLAIN_KINDS[type(value)], str(value))
            for name, value in record.items()
            if value is not None and value == value
        ]
    elif isinstance(record, Mapping):
        cells = _nested(record, limits)
    else:
        raise ValueError("the record is not an object of named fields")
    try:
        size = len("".join([name + text for name, _, text in cells]).encode())
    except UnicodeEncodeError:
        raise ValueError("the record holds half of a surrogate pair, which is not text") from None
    # Dotted names repeat their prefix, so a small record could otherwise become a huge one.
    if size > 16 * limits.record_bytes:
        raise ValueError(limits.too_large)
    return cells


def _is_flat(record: dict[object, object], limits: RecordLimits) -> bool:
    """Most are, and need no walk."""
    kinds = {*map(type, record.values())}
    return (
        kinds <= _PLAIN_KINDS.keys()
        and {*map(type, record)} <= {str}
        and len(record) <= limits.fields
    )


def _nested(record: Mapping[object, object], limits: RecordLimits) -> list[Cell]:
    cells: list[Cell] = []
    names: set[str] = set()

    def visit(prefix: str, children: Iterable[tuple[object, Json]], depth: int) -> None:
        for key, value in children:
            name = f"{prefix}{key}"
            kind = _PLAIN_KINDS.get(type(value))
            if kind is None and not isinstance(value, str) and isinstance(value, _HOLDERS):
                if depth >= limits.depth:
                    raise ValueError(limits.too_deep)
                if isinstance(value, dict | Mapping):
                    visit(f"{name}.", value.items(), depth + 1)
                elif all(type(item) is str or item is None for item in value):
                    items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
                    cells.extend((name, ITEM, item) for item in items if item)
                else:
                    visit(f"{name}.", enumerate(value), depth + 1)
            elif name in names:
                raise ValueError(f"the field {quote(name)} is given twice")
            else:
                names.add(name)
                if kind == STRING or type(value) is Numeral:
                    cells.append((name, STRING if kind == STRING else NUMBER, value))
                elif scalar := _scalar(value):
                    cells.append((name, *scalar))
            if len(cells) > limits.fields or len(names) > limits.fields:
                raise ValueError(limits.too_wide)

    visit("", record.items(), 1)
    return cells


def text_of_bytes(value: bytes) -> str:
    """Bytes that are not UTF-8, such as a binary id, are read as their hexadecimal digits."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.hex()


def _scalar(value: object) -> tuple[int, str] | None:
    if type(value) in (int, float):
        return None if value != value else (STRING if value in _INFINITE else NUMBER, str(value))
    if isinstance(value, str):
        return (NUMBER if isinstance(value, Numeral) else STRING), str(value)
    if isinstance(value, bool | np.bool_):
        return BOOL, "true" if value else "false"
    if isinstance(value, bytes):
        return STRING, text_of_bytes(value)
    # pandas has markers of its own for a missing value, and may not be installed.
    if value is None or type(value).__name__ in ("NAType", "NaTType") or value != value:
        return None
    if isinstance(value, int | float | Decimal | np.number):
        return (STRING if abs(value) == float("inf") else NUMBER), str(value)
    return STRING, str(value)
