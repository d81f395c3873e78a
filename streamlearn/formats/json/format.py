"""JSON Lines, and JSON files that hold one array."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import pydantic_core

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.arrays import Bytes, Ints
from streamlearn.columnar.flatten import Numeral
from streamlearn.columnar.frames import Frames
from streamlearn.columnar.interning import intern, padded
from streamlearn.columnar.records import Records
from streamlearn.columnar.strings import Strings
from streamlearn.contracts.errors import ConfigError
from streamlearn.contracts.format import Format
from streamlearn.contracts.output import Output
from streamlearn.contracts.schemas import Schema
from streamlearn.formats import wire
from streamlearn.formats.json import kernels
from streamlearn.formats.output_types import fields_of, json_schema
from streamlearn.formats.render.lines import json_lines as render_lines
from streamlearn.text.folding import fold
from streamlearn.text.wording import quote

_LOOKED_AT = 1 << 18
_AS_RECORDS = "Write one object for each record, as `to_json(orient='records', lines=True)` does."


def _object(pairs: list[tuple[str, Json]]) -> JsonObject:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(repeated, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"the field {quote(repeated)} is given twice")
    return fields


_SECOND_VALUE = re.compile(rb"[}\]][ \t]*[\r\n]+[{\[]")
_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_int=Numeral, parse_float=Numeral)

# Apicurio knows a JSON schema only by this.
_DRAFT = "http://json-schema.org/draft-07/schema#"


class JsonLinesFormat(Format):
    """One JSON object on each line, or in each message. A file of one array is read too."""

    # An array of objects, or objects that are spread over lines.
    _opening = re.compile(rb"\s*(\[(?=\s*[{\]])|(?=\{[ \r]*\n\s*\"))")

    def begin(self, head: bytes, final: bool, place: str) -> int | None:
        if head.startswith((b"\xff\xfe", b"\xfe\xff", b"{\0", b"[\0", b"\0{", b"\0[")):
            raise ConfigError(f"{place} is not UTF-8 text. Set the source's `encoding` to utf-16.")
        mark = super().begin(head, final, place)
        if mark is None or (not final and head[mark:].strip() in (b"", b"[", b"{")):
            return None
        head = head[mark:]
        if (shape := table_shape(head, self.expected.required)) and not _SECOND_VALUE.search(
            head.strip()
        ):
            if not final and len(head) < self.expected.limits.record_bytes:
                return None
            raise ConfigError(f"{place} holds {shape}")
        if opening := self._opening.match(head):
            self.newline = None
            return mark + opening.end()
        self.newline = b"\r" if b"\n" not in head and re.search(rb"\}\s*\r\s*\{", head) else b"\n"
        return mark

    def frame(self, data: Bytes, final: bool, limit: int) -> Frames:
        if self.newline:
            return Frames.of_lines(data, final, limit, ord(self.newline))
        out = np.empty((3, min(limit, len(data))), np.int64)
        count, used_bytes, used_lines = kernels.frame_values(data, final, out)
        return Frames(out[0, :count], out[1, :count], out[2, :count], used_bytes, used_lines)

    def decode(self, raw: bytes) -> JsonObject:
        try:
            return _DECODER.decode(raw.decode("utf-8-sig"))  # type: ignore[no-any-return]
        except json.JSONDecodeError as error:
            reason = error.msg.removesuffix(" at")
            raise ValueError(f"not valid JSON: {reason} at character {error.pos + 1}") from None
        except RecursionError:
            raise ValueError(self.expected.limits.too_deep) from None

    def _decode_within_limit(self, raw: bytes) -> JsonObject:
        decoded: Json = super()._decode_within_limit(raw)
        # A producer that was handed JSON text often encodes it a second time.
        if type(decoded) is str and decoded.lstrip().startswith("{"):
            decoded = self.decode(decoded.encode(errors="replace"))
        if isinstance(decoded, list):
            raise ValueError(
                "the record is a JSON array, not an object: give each event a line or a message "
                "of its own"
            )
        return decoded  # type: ignore[no-any-return]

    def parse(self, data: Bytes, starts: Ints, ends: Ints) -> Records:
        limits = self.expected.limits
        buffer = padded(data)
        # The shortest field, with its comma, takes five bytes.
        spans = np.empty((5, len(buffer) // 5 + 1), np.int32)
        indptr = np.zeros(len(starts) + 1, np.int64)
        hard = np.zeros(len(starts), np.bool_)
        most = np.array([limits.record_bytes, limits.fields], np.int64)
        kernels.scan(buffer, starts, ends, most, spans, indptr, hard)
        key_starts, key_ends, value_starts, value_ends, kinds = spans[:, : indptr[-1]]
        keys, _, names = intern(buffer, key_starts, key_ends, np.zeros_like(kinds))
        last_row = np.full(len(names), -1, np.int64)
        last_row[names.not_utf8()] = len(starts)
        kernels.mark_bad_keys(indptr, keys, last_row, hard)
        cells, tags, text = intern(buffer, value_starts, value_ends, keys << 2 | kinds)
        fields = [name.decode(errors="replace") for name in names.bytes_list()]
        records = Records(fields, tags >> 2, tags & 3, text, indptr, cells).without_bad_text()
        if not hard.any():
            return records
        order = np.arange(len(starts))
        order[hard] = len(starts) + np.arange(hard.sum())
        return Records.concat([records, super().parse(data, starts[hard], ends[hard])]).take(order)

    def render(self, output: Output) -> Strings:
        lines = render_lines(output)
        if self.schemas is None:
            return lines
        schema = {"$schema": _DRAFT, "title": "Output", **json_schema(fields_of(output))}
        prefix = wire.prefix_for(self.schemas.register(Schema("JSON", json.dumps(schema))))
        return Strings.of_bytes([prefix + line for line in lines.bytes_list()])


class JsonFormat(JsonLinesFormat):
    """A file that holds one array of objects. JSON Lines under this extension is read too."""

    writes_whole_files = True
    _opening = re.compile(rb"\s*(\[|(?=\{[ \r]*\n))")

    def write_file(self, json_lines: Path, path: Path) -> None:
        with json_lines.open("rb") as lines, path.open("wb") as out:
            out.write(b"[")
            for number, line in enumerate(lines):
                out.write((b",\n" if number else b"\n") + line.rstrip())
            out.write(b"\n]\n")

    def read_back(self, path: Path) -> Iterator[bytes]:
        with path.open("rb") as file:
            yield from (line.rstrip(b",\r\n") + b"\n" for line in file if line.startswith(b"{"))


def table_shape(head: bytes, required: Collection[str]) -> str | None:
    """What the first value is, with advice, if it is a whole table. It may be cut short."""
    try:
        value = pydantic_core.from_json(head[:_LOOKED_AT], allow_partial=True)
    except ValueError:
        return None
    if isinstance(value, list):
        has_lists = value and all(isinstance(row, list) for row in value)
        return f"an array of arrays, with no field names. {_AS_RECORDS}" if has_lists else None
    if not isinstance(value, dict) or not value or _is_a_record(value, required):
        return None
    if {"columns", "data"} <= value.keys() or ({"columns", "index"} <= value.keys()):
        return f"a table as pandas writes it with orient='split'. {_AS_RECORDS}"
    for name, rows in value.items():
        if isinstance(rows, list) and rows and all(isinstance(row, dict) for row in rows):
            return (
                f"one object, with its records under {quote(name)}. Take them out, as `jq -c "
                f"'.{name}[]'` does."
            )
    parts = list(value.values())
    if not all(isinstance(part, dict | list) for part in parts) or len(parts[0]) < 2:
        return None
    if isinstance(parts[0], dict) and set(map(fold, required)) & set(map(fold, parts[0])):
        return f"a table by row name, as pandas writes it with orient='index'. {_AS_RECORDS}"
    return f"a table by column, as pandas' `to_json()` writes it by default. {_AS_RECORDS}"


def _is_a_record(value: dict[str, Json], required: Collection[str]) -> bool:
    """Whether it has a single value for a field that the config needs."""
    for name in required:
        nested: Json = value
        for part in [name] if name in value else name.split("."):
            nested = (
                {fold(key): child for key, child in nested.items()}.get(fold(part), [])
                if isinstance(nested, dict)
                else []
            )
        if not isinstance(nested, dict | list):
            return True
    return not required
