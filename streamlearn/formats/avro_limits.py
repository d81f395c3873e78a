"""Finds the Avro that would take any amount of stack or memory, before the library reads it."""

import bz2
import io
import lzma
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import pyarrow as pa

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.limits import RecordLimits

LARGEST_BLOCK = 128 << 20
_MARKER_BYTES = 16
_WIDTHS = {"null": 0, "boolean": 1, "float": 4, "double": 8}
# Every few steps of a walk take a byte, unless the schema holds itself with no way out.
_STEPS_A_BYTE = 1000


class Block(NamedTuple):
    records: int
    content: bytes | None
    """None if it is over LARGEST_BLOCK."""


def _unsigned(data: BinaryIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        [byte] = data.read(1)
        number |= (byte & 127) << shift
        if byte < 128:
            return number
    raise ValueError("a number does not end")


def _long(data: BinaryIO) -> int:
    number = _unsigned(data)
    return (number >> 1) ^ -(number & 1)


def blocks_of(file: io.BufferedReader, codec: str) -> Iterator[Block]:
    """`file` is a container, just past its header."""
    file.seek(-_MARKER_BYTES, io.SEEK_CUR)
    marker = file.read(_MARKER_BYTES)
    while file.peek(1):
        records = _long(file)
        size = _long(file)
        if not 0 <= size <= LARGEST_BLOCK:
            file.seek(max(size, 0), io.SEEK_CUR)
            content = None
        else:
            content = _inflated(file.read(size), codec)
        if file.read(_MARKER_BYTES) != marker:
            raise ValueError("a block does not end where it says")
        yield Block(records, content)


def _inflated(packed: bytes, codec: str) -> bytes | None:
    most = LARGEST_BLOCK + 1
    match codec:
        case "null":
            content = packed
        case "deflate":
            content = zlib.decompressobj(-15).decompress(packed, most)
        case "bzip2":
            content = bz2.BZ2Decompressor().decompress(packed, most)
        case "xz":
            content = lzma.LZMADecompressor().decompress(packed, most)
        case "zstandard":
            content = pa.CompressedInputStream(pa.BufferReader(packed), "zstd").read(most)
        case "snappy":
            if (size := _unsigned(io.BytesIO(packed))) >= most:
                return None
            # A checksum follows the data.
            content = pa.decompress(packed[:-4], size, "snappy", asbytes=True)
        case _:
            raise ValueError(f"its codec {codec!r} is not one of Avro's")
    return content if len(content) < most else None


class _Items(NamedTuple):
    """The rest of an array or a map."""

    of_each: tuple[Json, ...]
    left_in_block: int


class LimitCheck:
    """Most schemas need no check: a record's size then bounds what reading it takes."""

    def __init__(self, parsed: Json, named: JsonObject, limits: RecordLimits) -> None:
        self._schema = parsed
        self._named = named
        self._limits = limits
        self.is_needed = self._can_blow_up(parsed, frozenset())

    def _resolved(self, schema: Json) -> Json:
        if isinstance(schema, str):
            return self._named.get(schema) or {"type": schema}
        return schema

    def _can_blow_up(self, schema: Json, within: frozenset[str]) -> bool:
        schema = self._resolved(schema)
        if isinstance(schema, list):
            return any(self._can_blow_up(branch, within) for branch in schema)
        if "fields" in schema:
            inside = within | {schema["name"]}
            return inside == within or any(
                self._can_blow_up(field["type"], inside) for field in schema["fields"]
            )
        inner = schema.get("items") or schema.get("values")
        return inner is not None and (self._can_blow_up(inner, within) or self._is_empty(inner))

    def _is_empty(self, schema: Json, within: frozenset[str] = frozenset()) -> bool:
        """Whether a value takes no bytes."""
        schema = self._resolved(schema)
        if isinstance(schema, list):
            return False
        if "fields" in schema:
            inside = within | {schema["name"]}
            return inside != within and all(
                self._is_empty(field["type"], inside) for field in schema["fields"]
            )
        return bool(schema["type"] == "null" or schema.get("size") == 0)

    def fault_of_next(self, data: io.BytesIO) -> str | None:
        """Moves past a record, and says which limit it breaks. A corrupt one is a ValueError."""
        size = data.getbuffer().nbytes
        deepest = empty_items = 0
        steps_left = _STEPS_A_BYTE
        stack: list[tuple[Json, int]] = [(self._schema, 0)]
        while stack:
            before = data.tell()
            item, depth = stack.pop()
            deepest = max(deepest, depth)
            if isinstance(item, _Items):
                empty_items += self._next_item(item, depth, data, stack)
            else:
                self._enter(self._resolved(item), depth, data, stack)
            steps_left = _STEPS_A_BYTE if data.tell() > before else steps_left - 1
            if not steps_left or not before <= data.tell() <= size:
                raise ValueError("the value does not fit its Avro schema")
        if deepest > self._limits.depth:
            return self._limits.too_deep
        return self._limits.too_large if empty_items > self._limits.record_bytes else None

    def _next_item(
        self, items: _Items, depth: int, data: BinaryIO, stack: list[tuple[Json, int]]
    ) -> int:
        """Returns how many items it has passed over that take no bytes."""
        count = items.left_in_block or _long(data)
        if count < 0:
            count = -count
            _long(data)
        if count and all(map(self._is_empty, items.of_each)):
            stack.append((items, depth))
            return count
        if count:
            stack.append((items._replace(left_in_block=count - 1), depth))
            stack += [(part, depth) for part in reversed(items.of_each)]
        return 0

    def _enter(
        self, schema: Json, depth: int, data: BinaryIO, stack: list[tuple[Json, int]]
    ) -> None:
        if isinstance(schema, list):
            if not 0 <= (branch := _long(data)) < len(schema):
                raise ValueError("the value does not fit its Avro schema")
            stack.append((schema[branch], depth))
        elif "fields" in schema:
            stack += [(field["type"], depth + 1) for field in reversed(schema["fields"])]
        elif "items" in schema:
            stack.append((_Items((schema["items"],), 0), depth + 1))
        elif "values" in schema:
            stack.append((_Items(("string", schema["values"]), 0), depth + 1))
        elif schema["type"] in ("int", "long", "enum"):
            _long(data)
        elif schema["type"] in ("bytes", "string"):
            data.seek(min(_long(data), LARGEST_BLOCK), io.SEEK_CUR)
        else:
            data.seek(_WIDTHS.get(schema["type"], schema.get("size", 0)), io.SEEK_CUR)
