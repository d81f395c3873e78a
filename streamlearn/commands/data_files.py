"""Reads a source outside a run, for the commands that only look at data."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from streamlearn.aliases import Json
from streamlearn.config.registry import Registry
from streamlearn.connectors.files.source import FileSource
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import ConfigError
from streamlearn.contracts.format import Expectations
from streamlearn.contracts.source import Source

_CHUNK = 16384


def file_source(path: Path, **options: Json) -> Source:
    try:
        return FileSource(path, **{key: value for key, value in options.items() if value})
    except ValueError as error:
        raise ConfigError(f"{error}.") from None


def plain_context(expected: Expectations) -> Context:
    formats = {name: offers[0].spec for name, offers in Registry().offers["format"].items()}
    return Context(expected=expected, formats=formats)


def chunks_of(source: Source, context: Context, limit: int | None = None) -> Iterator[Chunk]:
    """The source's records from the start, up to `limit` of them."""
    left = limit or float("inf")
    with contextlib.closing(source):
        source.open(context, None)
        while left and (chunk := source.read(int(min(left, _CHUNK)), 0.1)) is not None:
            if chunk := chunk.slice(0, int(min(left, len(chunk)))):
                left -= len(chunk)
                yield chunk
