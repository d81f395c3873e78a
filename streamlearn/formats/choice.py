"""Builds the format that a source or a sink asks for."""

import codecs
import inspect
import string
from collections.abc import Mapping
from pathlib import Path

from streamlearn.aliases import Json
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import ConfigError
from streamlearn.contracts.format import Format
from streamlearn.text.wording import suggest

_CODECS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd"}


def codec_of(path: Path) -> str | None:
    return _CODECS.get(path.suffix.lower())


def format_by_extension(path: Path, context: Context) -> str | None:
    suffix = (path.with_suffix("") if codec_of(path) else path).suffix.lower()
    return next((name for name, spec in context.formats.items() if suffix in spec.extensions), None)


PLAIN_KEYS = ("string", "integer")
"""What `key_format` takes, besides a format."""


def build_format(name: str, options: Mapping[str, Json], context: Context) -> Format:
    """`options` are those that the source or the sink holds for its format."""
    spec = context.formats.get(name) or context.formats.get(name.lower())
    if spec is None:
        raise ConfigError(f"There is no format {name!r}. {suggest(name, context.formats)}")
    given = {key: value for key, value in options.items() if value is not None}
    for key in given.keys() - inspect.signature(spec.factory).parameters.keys():
        raise ConfigError(f"The {name} format has no use for `{key}`: remove it, or set `format`.")
    built: Format = spec.factory(**given)
    built.expected = context.expected
    return built


def checked_delimiter(delimiter: str | None) -> str | None:
    if delimiter is None:
        return None
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(delimiter.lower(), delimiter)
    if len(character.encode()) != 1 or character in '"\r\n':
        raise ValueError(f"`delimiter` must be one ASCII character or `tab`, not {delimiter!r}")
    return character


def checked_quoting(quote: str | None, escape: str | None) -> dict[str, str | None]:
    """The options for a CSV format."""
    quote = "none" if quote and quote.lower() == "none" else quote
    if quote not in (None, "none", '"', "'"):
        raise ValueError(f"`quote` must be a double quote, a single quote or none, not {quote!r}")
    if escape is not None and not (len(escape.encode()) == 1 and escape in string.punctuation):
        raise ValueError(f"`escape` must be one mark, such as a backslash, not {escape!r}")
    # A quote that escapes itself is the default.
    return {"quote": quote, "escape": None if escape == (quote or '"') else escape}


def checked_encoding(encoding: str) -> str:
    try:
        "".encode(name := codecs.lookup(encoding).name)
    except LookupError:
        raise ValueError(f"`encoding`: {encoding!r} is unknown; try cp1252 or utf-16") from None
    return name
