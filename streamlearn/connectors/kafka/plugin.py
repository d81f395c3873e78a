"""Registers the Kafka source and sink. Neither imports a client library until it opens."""

from streamlearn.connectors.kafka.sink import KafkaSink
from streamlearn.connectors.kafka.source import KafkaSource
from streamlearn.contracts.hooks import SinkSpec, SourceSpec, hookimpl


@hookimpl
def streamlearn_sources() -> list[SourceSpec]:
    return [SourceSpec("kafka", KafkaSource)]


@hookimpl
def streamlearn_sinks() -> list[SinkSpec]:
    return [SinkSpec("kafka", KafkaSink)]
