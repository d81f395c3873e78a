"""The fields of an output, with types that stay the same from batch to batch, for a schema."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

import msgspec

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.coded import Coded
from streamlearn.contracts.output import Column, Columns, Output

Kind = Literal["double", "long", "text", "any", "record", "records"]


class OutputField(NamedTuple):
    key: str
    """As in the output."""
    name: str
    """As a schema allows it."""
    kind: Kind
    """`any` is a boolean, a number or text, as the data has it. Any field may be null."""
    fields: tuple[OutputField, ...] = ()


def _plain(**kinds: Kind) -> tuple[OutputField, ...]:
    return tuple(OutputField(name, name, kind) for name, kind in kinds.items())


_LISTS = {
    "top": (
        OutputField("class", "class", "any"),
        OutputField("probability", "probability", "double"),
    ),
    "actions": _plain(action="any", probability="double", score="double"),
    "explain": _plain(
        feature="text", contribution="double", value="any", toward_positive="double", meaning="text"
    ),
}
_EXTRAS = (
    "fields",
    "top",
    "explain",
    "learners",
    "lower",
    "upper",
    "decision",
    "rule",
    "let_through",
    "model_version",
)
_TEXTS = (
    "learner",
    "position",
    "reason",
    "raw",
    "raw_base64",
    "kind",
    "champion",
    "decision",
    "rule",
)


def fields_of(output: Output) -> tuple[OutputField, ...]:
    if output.columns is None:
        # A dead letter that is too large is cut short, and then says so.
        keys = [*output.header, *["truncated"] * ("raw" in output.header)]
        return tuple(
            OutputField(key, name, "text" if key in _TEXTS else "any") for key, name in _named(keys)
        )
    return _of_columns(output.columns, is_top=True)


def _of_columns(columns: Columns, is_top: bool) -> tuple[OutputField, ...]:
    return tuple(_of_column(key, name, columns[key], is_top) for key, name in _named(columns))


def _of_column(key: str, name: str, column: Column | Columns, is_top: bool) -> OutputField:
    if isinstance(column, Mapping):
        return OutputField(key, name, "record", _of_columns(column, is_top=False))
    if not isinstance(column, Coded):
        return OutputField(key, name, "long" if column.dtype.kind == "i" else "double")
    if is_top and key in _LISTS:
        return OutputField(key, name, "records", _LISTS[key])
    return OutputField(key, name, "text" if is_top and key in _TEXTS else "any")


def _named(keys: Iterable[str]) -> Iterator[tuple[str, str]]:
    taken = set()
    for key in keys:
        name = re.sub(r"\W|^(?=\d)|^$", "_", key, flags=re.ASCII)
        # Protobuf takes names that differ only in case or underscores for one.
        while (plain := name.replace("_", "").lower()) in taken:
            name += "2"
        taken.add(plain)
        yield key, name


def fitted(record: JsonObject, fields: tuple[OutputField, ...]) -> JsonObject:
    """By the fields' names. What no type holds, such as a nested object, becomes JSON text."""
    converted = {}
    for key, name, kind, parts in fields:
        value = record.get(key)
        if value is None:
            pass
        elif kind == "record":
            value = fitted(value, parts)
        elif kind == "records":
            value = [fitted(item, parts) for item in value]
        elif isinstance(value, dict | list) or (type(value) is int and abs(value) >= 1 << 63):
            value = as_text(value)
        converted[name] = value
    return converted


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def json_schema(fields: tuple[OutputField, ...]) -> JsonObject:
    """The same whichever extras are on, since a registry refuses a new property that has a type."""
    types = {"double": "number", "long": "integer", "text": "string"}
    properties = {
        key: {"type": [types[kind], "null"]} if kind in types else {} for key, _, kind, _ in fields
    }
    if "prediction" in properties:
        properties = {
            key: definition for key, definition in properties.items() if key not in _EXTRAS
        }
        properties |= {key: {} for key in _EXTRAS}
    return {"type": "object", "properties": properties}
