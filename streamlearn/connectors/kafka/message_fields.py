"""The fields that come from around a message's value: its key, its time and its headers."""

from collections.abc import Callable, Sequence

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.flatten import text_of_bytes
from streamlearn.connectors.kafka.messages import Message
from streamlearn.connectors.kafka.record_codec import decode_headers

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
