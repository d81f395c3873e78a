"""Reads a source outside a run, for the commands that only look at data."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from streamlearn.aliases import Json
from streamlearn.config.registry import PluginRegistry
from streamlearn.connectors.files.source import FileSource
from streamlearn.connectors.kafka.registry import Registry
from streamlearn.connectors.kafka.sampling import TopicSample
from streamlearn.connectors.kafka.security import Security
from streamlearn.connectors.kafka.source import KafkaSource
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import ConfigError
from streamlearn.contracts.format import Expectations
from streamlearn.contracts.source import Source

_CHUNK = 16384


def file_source(path: Path, **options: Json) -> Source:
    """With `brokers` among the options, `path` is a topic, and this is a sample of it."""
    given = {key: value for key, value in options.items() if value}
    try:
        return topic_sample(str(path), **given) if "brokers" in given else FileSource(path, **given)
    except ValueError as error:
        raise ConfigError(f"{error}.") from None


def topic_sample(topic: str, **options: Json) -> TopicSample:
    for key, section in (("registry", Registry), ("security", Security)):
        if key in options:
            options[key] = section.model_validate(options[key])
    return KafkaSource(topic=topic, **options).sample()


def reading_of(sample: TopicSample, context: Context) -> dict[str, str]:
    """The `format` and `unwrap` that a topic needs."""
    with contextlib.closing(sample):
        sample.open(context, None)
        return sample.reading()


def plain_context(expected: Expectations) -> Context:
    formats = {name: offers[0].spec for name, offers in PluginRegistry().offers["format"].items()}
    return Context(expected=expected, formats=formats, is_sample=True)


def chunks_of(source: Source, context: Context, limit: int | None = None) -> Iterator[Chunk]:
    """The source's records from the start, up to `limit` of them."""
    left = limit or float("inf")
    with contextlib.closing(source):
        source.open(context, None)
        while left and (chunk := source.read(int(min(left, _CHUNK)), 0.1)) is not None:
            if chunk := chunk.slice(0, int(min(left, len(chunk)))):
                left -= len(chunk)
                yield chunk
