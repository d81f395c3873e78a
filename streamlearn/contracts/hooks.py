"""The five hooks. Each is called once per pipeline, and returns a list of specs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pluggy

Factory = Callable[..., Any]
hookspec = pluggy.HookspecMarker("streamlearn")
hookimpl = pluggy.HookimplMarker("streamlearn")


@dataclass(frozen=True)
class LearnerSpec:
    """A learner `type`. The factory's signature and docstring are its options and its help.

    `factory` may map the values of a `variant` option to factories; the first is the default.
    `input` is "raw", "numeric" or "binary", or a function from the built learner to one of them.
    `regressor`, if there is one, takes the place of `factory` under `task: regression`.
    """

    name: str
    factory: Factory | Mapping[str, Factory]
    input: str | Callable[[Any], str] = "raw"
    regressor: Factory | None = None


@dataclass(frozen=True)
class SourceSpec:
    """A source `type`. The factory returns a `Source`, and must not connect to anything."""

    name: str
    factory: Factory


@dataclass(frozen=True)
class SinkSpec:
    """A sink `type`. The factory returns a `Sink`, and must not connect to anything."""

    name: str
    factory: Factory


@dataclass(frozen=True)
class FormatSpec:
    """A `format`, with the file extensions that select it. The factory returns a `Format`.

    >>> from streamlearn import Format
    >>> class Lines(Format):
    ...     def decode(self, raw):
    ...         return {"line": raw.decode()}
    >>> FormatSpec("lines", Lines, [".txt"]).factory().decode(b"hello")
    {'line': 'hello'}
    """

    name: str
    factory: Factory
    extensions: Sequence[str] = ()


@dataclass(frozen=True)
class TransformSpec:
    """A transform `type`. The factory returns a `BatchTransform`, or one of river's kind.

    Its `transform_one(x)` returns new fields, and `learn_one(x)` or `learn_one(x, y)` updates it.

    >>> class Cents:
    ...     def transform_one(self, x):
    ...         return {"cents": 100 * x["amount"]}
    >>> TransformSpec("cents", Cents).factory().transform_one({"amount": 2})
    {'cents': 200}
    """

    name: str
    factory: Factory


@hookspec
def streamlearn_transforms() -> list[TransformSpec]:  # type: ignore[empty-body]
    """The transforms that this plugin adds."""


@hookspec
def streamlearn_learners() -> list[LearnerSpec]:  # type: ignore[empty-body]
    """The learners that this plugin adds."""


@hookspec
def streamlearn_sources() -> list[SourceSpec]:  # type: ignore[empty-body]
    """The sources that this plugin adds."""


@hookspec
def streamlearn_sinks() -> list[SinkSpec]:  # type: ignore[empty-body]
    """The sinks that this plugin adds."""


@hookspec
def streamlearn_formats() -> list[FormatSpec]:  # type: ignore[empty-body]
    """The formats that this plugin adds."""
