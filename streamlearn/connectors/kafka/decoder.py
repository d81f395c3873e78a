"""Turns one topic's messages into records."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.arrays import Ints
from streamlearn.columnar.blobs import NULL, Blobs
from streamlearn.columnar.flatten import text_of_bytes
from streamlearn.columnar.records import Records
from streamlearn.connectors.kafka.connect_types import payload_of
from streamlearn.connectors.kafka.envelopes import Unwrapper, deletion_of, without_envelopes
from streamlearn.connectors.kafka.messages import VALUE, Message, Messages
from streamlearn.connectors.kafka.record_codec import decode_headers
from streamlearn.connectors.kafka.registry import SchemaStore
from streamlearn.connectors.kafka.subscription import Topic
from streamlearn.contracts.context import Context
from streamlearn.contracts.format import Format
from streamlearn.formats import wire
from streamlearn.formats.choice import PLAIN_KEYS, build_format
from streamlearn.formats.guarded import parse_each
from streamlearn.formats.json.format import JsonLinesFormat
from streamlearn.formats.objects import attempts, records_of

_NEEDS_A_REGISTRY = (
    "the message starts with a schema registry's id: set the source's `format: avro` or "
    "`format: protobuf`, and its `registry`"
)
_HEADERS = "_headers."


def plain_key(name: str) -> Callable[[bytes], Json]:
    """`integer` reads Kafka's own serializers for them, which write big-endian bytes."""
    return (
        text_of_bytes if name == "string" else lambda key: int.from_bytes(key, "big", signed=True)
    )


class MessageFields:
    def __init__(self, names: Sequence[str], read_key: Callable[[bytes], Json]) -> None:
        self._read_key = read_key if any(name.startswith("_key") for name in names) else None
        self._has_time = "_timestamp" in names
        self._headers = {
            name.removeprefix(_HEADERS).lower(): name for name in names if name.startswith(_HEADERS)
        }

    def of(self, message: Message) -> JsonObject:
        """Raises ValueError for a key that cannot be read."""
        fields: JsonObject = {}
        if self._read_key and message.key is not None:
            try:
                fields["_key"] = self._read_key(message.key)
            except ValueError as error:
                raise ValueError(
                    f"its key cannot be read ({error}): check the source's `key_format`"
                ) from None
        if self._has_time and message.timestamp >= 0:
            fields["_timestamp"] = message.timestamp / 1000
        for name, value in decode_headers(message.headers) if self._headers else ():
            if name.lower() in self._headers and value is not None:
                fields[self._headers[name.lower()]] = text_of_bytes(value)
        return fields


class Decoded(NamedTuple):
    records: Records
    messages: Ints
    """For each record, its message. Every message gives at least one."""


class Decoder:
    def __init__(self, topic: Topic, context: Context) -> None:
        self._topic = topic
        self._context = context
        self._expected = context.expected
        self.schemas = (
            SchemaStore(topic.registry, topic.name, context.stopping) if topic.registry else None
        )
        self._format = self._built(topic.format, **topic.format_options)
        self._is_json = isinstance(self._format, JsonLinesFormat)
        self._unwrapper = (
            Unwrapper(topic.unwrap, self._expected, context.table_key) if topic.unwrap else None
        )
        names = self._expected.message_fields
        self._message_fields = MessageFields(names, self._key_reader()) if names else None

    def _built(self, choice: str, **options: Json) -> Format:
        format = build_format(choice, options, self._context)
        format.expected = replace(self._expected, required={})
        format.schemas = self.schemas
        format.begin(b"", True, "the source")
        return format

    def _key_reader(self) -> Callable[[bytes], Json]:
        choice = self._topic.key_format
        if choice is None:
            has_parts = any(name.startswith("_key.") for name in self._expected.message_fields)
            choice = self._topic.format if has_parts else "string"
        if isinstance(choice, str) and choice in PLAIN_KEYS:
            return plain_key(choice)
        return functools.partial(_object_in, self._built(choice))

    def decode(self, messages: Messages) -> Decoded:
        values = self._values(messages)
        if self._unwrapper:
            records, owners = self._unwrapped(values, self._unwrapper)
        else:
            records = parse_each(self._format, values.data, values.starts, values.ends)
            records = without_envelopes(records, self._expected, bool(self._context.table_key))
            owners = np.arange(len(messages))
        tombstones = np.flatnonzero(values.lengths[owners] == NULL)
        if self._context.table_key and tombstones.size:
            records = self._with_deletions(records, tombstones, messages[owners[tombstones]])
            tombstones = tombstones[:0]
        if self._message_fields:
            around = Records.decode(
                messages[owners].tolist(), self._expected.limits, self._message_fields.of
            )
            records = records.beside(around)
        faults = records.faults | {
            row: _NEEDS_A_REGISTRY
            for row in (records.faults if self._is_json or self._format.is_text else ())
            if wire.schema_id(values[int(owners[row])] or b"") is not None
        }
        return Decoded(
            replace(records, faults=faults, skipped=records.skipped.union(tombstones.tolist())),
            owners,
        )

    def _with_deletions(self, records: Records, rows: Ints, tombstones: Messages) -> Records:
        deletions = [self._deletion_of(message.key) for message in tombstones.tolist()]
        # Debezium's own key may be another, and then the change before the tombstone has deleted.
        names_a_row = [len(deletion) > 1 or not self._unwrapper for deletion in deletions]
        skipped = frozenset(row for row, is_named in enumerate(names_a_row) if not is_named)
        decoded = Records.decode(deletions, self._expected.limits)
        places = np.arange(len(records))
        places[rows] = len(records) + np.arange(rows.size)
        is_in_key = bool(self._message_fields) and self._context.table_key[0].startswith("_key")
        decoded = decoded if is_in_key else replace(decoded, skipped=skipped)
        return Records.concat([records, decoded]).take(places)

    def _deletion_of(self, key: bytes | None) -> JsonObject:
        """A message's key is the row's key itself, or a record that has it."""
        table_key = self._context.table_key
        if key is None or table_key[0].startswith("_key"):
            return deletion_of({}, table_key)
        try:
            read = self._key_reader() if self._topic.key_format else None
            value = read(key) if read else _object_in(self._format, key)
        except (ValueError, NotImplementedError):
            value = text_of_bytes(key)
        return deletion_of(value if isinstance(value, dict) else {table_key[0]: value}, table_key)

    def _values(self, messages: Messages) -> Blobs:
        values = messages.blobs(VALUE)
        if self._topic.encoding != "utf-8":
            values = Blobs.of([value and _as_utf8(value, self._topic.encoding) for value in values])
        data = values.data
        starts = values.starts
        lengths = values.lengths
        if self._is_json and len(data):
            # JSON needs no schema to be read, so the id before it is only passed over.
            has_id = (lengths > wire.PREFIX) & (data.take(starts, mode="clip") == 0)
            has_id &= data.take(starts + wire.PREFIX, mode="clip") == ord("{")
            starts = starts + wire.PREFIX * has_id
            lengths = lengths - wire.PREFIX * has_id
        # A producer that sends lines often leaves their ends on.
        for line_end in b"\n\r" if self._format.is_text and len(data) else b"":
            lengths = lengths - (
                (lengths > 0) & (data.take(starts + lengths - 1, mode="clip") == line_end)
            )
        return Blobs(data, starts, lengths)

    def _unwrapped(self, values: Blobs, unwrapper: Unwrapper) -> Decoded:
        def events_in(raw: bytes) -> list[Json]:
            return unwrapper.events_in(_object_in(self._format, raw))

        decoded = attempts(events_in, (value or b"" for value in values), self._expected)
        events = [
            outcome or [None] if isinstance(outcome, list) else [outcome] for outcome in decoded
        ]
        objects = [event for message_events in events for event in message_events]
        records = records_of([{} if event is None else event for event in objects], self._expected)
        skipped = frozenset(row for row, event in enumerate(objects) if event is None)
        return Decoded(
            replace(records, skipped=skipped),
            np.repeat(np.arange(len(values)), list(map(len, events))),
        )


def _object_in(format: Format, raw: bytes) -> Json:
    if not isinstance(format, JsonLinesFormat):
        return format.decode(raw)
    return payload_of(raw if wire.schema_id(raw) is None else raw[wire.PREFIX :], format.decode)


def _as_utf8(value: bytes, encoding: str) -> bytes:
    """Bytes that are not in the encoding stay unreadable, and so cost only their own record."""
    try:
        return value.decode(encoding).encode()
    except UnicodeError:
        return b"\xff" + value
