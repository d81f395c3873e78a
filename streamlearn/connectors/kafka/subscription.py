"""What a Kafka source is set to read."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from streamlearn.aliases import JsonObject
from streamlearn.connectors.kafka.connection import Connection
from streamlearn.connectors.kafka.registry import Registry


@dataclass(frozen=True)
class Topic:
    name: str
    format: str
    format_options: JsonObject
    encoding: str
    start: Literal["earliest", "latest"] | datetime
    registry: Registry | None
    unwrap: str | None
    key_format: str | None


@dataclass(frozen=True)
class Subscription:
    connection: Connection
    group: str
    events: Topic
    stops_at_end: bool
    skips_gaps: bool
    labels: Topic | None = None
