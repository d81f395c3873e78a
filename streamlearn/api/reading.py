"""Reads a source outside a run, for the commands that only look at data."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from streamlearn.connectors.files.source import FileSource
from streamlearn.contracts.delivery import Chunk, Context, Source
from streamlearn.contracts.errors import ConfigError
from streamlearn.contracts.formats import Expectations
from streamlearn.host.registry import Registry

_CHUNK = 16384


def file_source(path: Path, **options: Any) -> Source:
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
