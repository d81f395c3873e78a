"""Turns one topic's messages into records."""

from dataclasses import replace

import numpy as np

from streamlearn.columnar.blobs import NULL, Blobs
from streamlearn.columnar.records import Records
from streamlearn.connectors.kafka.messages import VALUE, Messages
from streamlearn.connectors.kafka.subscription import Topic
from streamlearn.contracts.context import Context
from streamlearn.formats.choice import build_format
from streamlearn.formats.guarded import parse_each


class Decoder:
    def __init__(self, topic: Topic, context: Context) -> None:
        self._encoding = topic.encoding
        self._format = build_format(topic.format, topic.format_options, context)
        self._format.expected = replace(context.expected, required={})
        self._format.begin(b"", True, "the source")

    def decode(self, messages: Messages) -> Records:
        values = messages.blobs(VALUE)
        tombstones = np.flatnonzero(values.lengths == NULL).tolist()
        if self._encoding != "utf-8":
            values = Blobs.of([value and _as_utf8(value, self._encoding) for value in values])
        ends = values.ends
        # A producer that sends lines often leaves their ends on.
        for line_end in b"\n\r" if self._format.is_text and len(values.data) else b"":
            ends = ends - ((ends > values.starts) & (values.data.take(ends - 1) == line_end))
        records = parse_each(self._format, values.data, values.starts, ends)
        return replace(records, skipped=records.skipped.union(tombstones))


def _as_utf8(value: bytes, encoding: str) -> bytes:
    """Bytes that are not in the encoding pass through, and so cost only their own record."""
    try:
        return value.decode(encoding).encode()
    except UnicodeError:
        return b"\xff" + value
