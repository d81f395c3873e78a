"""The schema registry's wire format: a zero byte and a schema's id before each message."""

from streamlearn.contracts.errors import ConfigError
from streamlearn.contracts.schemas import Schema, Schemas

PREFIX = 5
_FORMATS = {"AVRO": "avro", "PROTOBUF": "protobuf", "JSON": "json"}


def prefix_for(id: int) -> bytes:
    return b"\0" + id.to_bytes(4, "big")


def schema_id(raw: bytes) -> int | None:
    return int.from_bytes(raw[1:PREFIX], "big") if len(raw) >= PREFIX and raw[0] == 0 else None


def registry_of(schemas: Schemas | None, name: str) -> Schemas:
    if schemas is None:
        raise ConfigError(
            f"Messages in the {name} format need a topic with a `registry: {{url: ...}}`."
        )
    return schemas


def schema_of(raw: bytes, schemas: Schemas | None, kind: str) -> Schema:
    """Raises ValueError, naming the setting that would read it, unless it is of that kind."""
    registry = registry_of(schemas, _FORMATS[kind])
    if (id := schema_id(raw)) is None:
        is_json = raw.lstrip().startswith(b"{")
        raise ValueError(
            "the message does not start with a schema's id"
            + ": it is JSON, so set the source's `format: json`" * is_json
        )
    schema = registry.get(id)
    if schema.type != kind:
        raise ValueError(
            f"its schema is not {_FORMATS[kind]}: set the source's `format: "
            f"{_FORMATS.get(schema.type)}`"
        )
    return schema
