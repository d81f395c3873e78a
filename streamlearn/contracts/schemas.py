"""A schema registry, as a format sees it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol


@dataclass(frozen=True)
class Schema:
    """`type` is AVRO, PROTOBUF or JSON. A Protobuf `text` is a file's descriptor, in base64."""

    type: str
    text: str
    references: Mapping[str, "Schema"] = field(default_factory=dict)


class Schemas(Protocol):
    """Both methods wait for a registry that is down."""

    def get(self, id: int) -> Schema:
        """Raises ValueError if the registry has no such schema."""

    def register(self, schema: Schema) -> int:
        """For the values of the sink's topic. Returns its id."""
