"""What a Kafka source is set to read."""

from dataclasses import dataclass

from streamlearn.aliases import JsonObject
from streamlearn.connectors.kafka.connection import Connection


@dataclass(frozen=True)
class Topic:
    name: str
    format: str
    format_options: JsonObject
    encoding: str
    starts_at_end: bool


@dataclass(frozen=True)
class Subscription:
    connection: Connection
    group: str
    events: Topic
    stops_at_end: bool
    skips_gaps: bool
    labels: Topic | None = None
