"""The format, which imports the protobuf library only once it is chosen."""

import functools
from collections.abc import Callable

from streamlearn.aliases import JsonObject
from streamlearn.columnar.limits import RecordLimits
from streamlearn.columnar.strings import Strings
from streamlearn.contracts.output import Output
from streamlearn.formats import wire
from streamlearn.formats.objects import ObjectFormat
from streamlearn.formats.output_types import fields_of, fitted
from streamlearn.text.extras import require_extra


class ProtobufFormat(ObjectFormat):
    """Protobuf messages, with a `registry`."""

    def __init__(self) -> None:
        require_extra("protobuf", "google.protobuf")
        from streamlearn.formats.protobuf.reading import MessageReader
        from streamlearn.formats.protobuf.writing import Writer

        self._new_reader = MessageReader
        self._readers: dict[bytes, Callable[[bytes, RecordLimits], JsonObject]] = {}
        self._writer_for = functools.cache(Writer)

    def decode(self, raw: bytes) -> JsonObject:
        prefix = raw[: wire.PREFIX]
        if prefix not in self._readers:
            self._readers[prefix] = self._new_reader(
                wire.schema_of(raw, self.schemas, "PROTOBUF")
            ).read
        return self._readers[prefix](raw[wire.PREFIX :], self.expected.limits)

    def render(self, output: Output) -> Strings:
        fields = fields_of(output)
        writer = self._writer_for(fields)
        # The zero picks the schema's first message.
        prefix = (
            wire.prefix_for(wire.registry_of(self.schemas, "protobuf").register(writer.schema))
            + b"\0"
        )
        return Strings.of_bytes(
            [prefix + writer.write(fitted(record, fields)) + b"\n" for record in output.dicts()]
        )
