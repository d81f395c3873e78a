"""A checked config, as the factories that the engine builds its parts from."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from streamlearn.aliases import Json, State
from streamlearn.config.bandit import OUTCOME_FIELDS
from streamlearn.config.settings import (
    ALL_FIELDS,
    NO_LABEL,
    Drift,
    PredictionOptions,
    Settings,
    TableSettings,
)
from streamlearn.contracts.estimator import Estimator
from streamlearn.contracts.format import Expectations
from streamlearn.contracts.hooks import FormatSpec
from streamlearn.contracts.sink import Sink
from streamlearn.contracts.source import Source
from streamlearn.contracts.table import TableUse
from streamlearn.expressions.expression import Expression
from streamlearn.text.folding import fold

Component = TypeVar("Component")
_WITH_A_HEADER = ("csv", "parquet")
MESSAGE_FIELD = re.compile(r"_key(\..+)?|_timestamp|_headers\..+")


@dataclass(frozen=True)
class Factory(Generic[Component]):
    type: str
    build: Callable[[], Component]
    options: Mapping[str, Json]
    """Those that differ from the defaults, in JSON."""
    code: str | None = None
    """A digest of the plugin's source. None for a built-in, whose releases keep old state valid."""
    defaults: Mapping[str, Json] = field(default_factory=dict)


@dataclass(frozen=True)
class LearnerConfig:
    name: str
    input: str
    factory: Factory[Estimator]
    drift: Drift | None = None
    build_detector: Callable[[], object] | None = None
    learns: bool = True


@dataclass
class TableConfig:
    """A table, and what the rest of the config needs of it."""

    name: str
    settings: TableSettings
    required: dict[str, str]
    """The columns that it must have, each with the setting that names it."""
    uses: list[TableUse] = field(default_factory=list)
    spellings: dict[str, str] = field(default_factory=dict)
    """How the config writes the columns that it names, by their folded names."""
    source: Factory[Source] | None = None
    is_posted: bool = False
    is_snapshot: bool = False

    @property
    def prefixes(self) -> list[str]:
        """Of the columns that its lookups make."""
        return [use.prefix for use in self.uses if use.prefix]

    @property
    def has_windows(self) -> bool:
        return any(use.prefix is None for use in self.uses)

    @property
    def looked_up(self) -> list[str] | None:
        """The folded names of the columns that lookups read. None for all."""
        if any(use.takes_all for use in self.uses):
            return None
        return sorted({fold(column) for use in self.uses if use.prefix for column in use.columns})

    def expectations(self, settings: Settings) -> Expectations:
        return Expectations(
            settings.limits.for_records(),
            self.required,
            message_fields=list(filter(MESSAGE_FIELD.fullmatch, self.required)),
            missing=settings.features.missing,
        )


@dataclass(frozen=True)
class Deployment:
    settings: Settings
    folder: Path
    learners: list[LearnerConfig]
    extras: PredictionOptions
    formats: Mapping[str, FormatSpec]
    sinks: Mapping[str, Factory[Sink]]
    source: Factory[Source] | None = None
    """None where records are pushed in, not read."""
    label_source: Factory[Source] | None = None
    guarantee: str = "at_least_once"
    transforms: Sequence[Factory[object]] = ()
    where: Expression | None = None
    needed_fields: Mapping[str, str] = field(default_factory=dict)
    """The input fields that `where` and the transforms read, each with where it is named."""
    notes: Sequence[str] = ()
    """What is allowed, but should be known."""
    reads_every_field: bool = False
    """Whether a transform is handed whole records."""
    message_fields: Sequence[str] = ()
    """Those that the config names of `_key`, `_key.FIELD`, `_timestamp` and `_headers.NAME`."""
    sections: State = field(default_factory=dict)
    """Those of its config that bear on an answer, as a checkpoint holds them."""
    with_sections: Callable[[State], "Deployment"] | None = None
    """Makes the deployment that has such sections between this one's sources and sinks."""
    tables: Mapping[str, TableConfig] = field(default_factory=dict)
    action_transforms: Sequence[int] = ()
    """The numbers of the transforms that read a bandit's action, if only through another."""

    @property
    def has_fixed_fields(self) -> bool:
        """Whether the source is a file whose records all have the fields of its header."""
        if self.source is None or self.source.type != "file":
            return False
        options = self.source.options
        if format := options.get("format"):
            return str(format).lower() in _WITH_A_HEADER
        extensions = {each for name in _WITH_A_HEADER for each in self.formats[name].extensions}
        return not extensions.isdisjoint(Path(str(options["path"]).lower()).suffixes)

    def build_sinks(self) -> dict[str, Sink]:
        return {role: factory.build() for role, factory in self.sinks.items()}

    def sources(self) -> dict[str, tuple[str, Source]]:
        """The type and a new instance of each source, by the setting that describes it."""
        factories = {"source": self.source, "label.join.source": self.label_source}
        return {
            key: (factory.type, factory.build()) for key, factory in factories.items() if factory
        }

    def expectations(self, of_labels: bool = False) -> Expectations:
        settings = self.settings
        join = self.settings.label.join
        named = {"id": settings.id, "time": settings.time}
        if join and of_labels:
            named = {"label.join.id": join.id} if join.id else {"id": settings.id}
            named["label.join.time"] = join.time or settings.time
        elif settings.bandit:
            named |= settings.bandit.named_fields()
        holds_label = not join or (join.value is None if of_labels else join.source is None)
        if holds_label and settings.label.column != NO_LABEL:
            named = {"label": settings.label.column, **named}
        required = {column: setting for setting, column in named.items() if column}
        if not of_labels:
            required = dict(self.needed_fields) | required
        if settings.bandit and settings.bandit.reads_outcomes:
            # The event's own fields are inside another.
            required = {name: at for name, at in required.items() if name in OUTCOME_FIELDS}
        known = [settings.label.column, *settings.features.columns]
        return Expectations(
            settings.limits.for_records(),
            required,
            known,
            self.is_used,
            self.message_fields,
            settings.label.column if join else None,
            settings.features.missing,
        )

    def is_used(self, column: str) -> bool:
        settings = self.settings
        features = settings.features
        types = {fold(name): kind for name, kind in features.columns.items()}
        is_feature = types.get(fold(column), features.default) != "ignore"
        if is_feature or self.reads_every_field or ALL_FIELDS in self.extras.include:
            return True
        join = settings.label.join
        named = [
            settings.label.column,
            settings.id,
            settings.time,
            join and join.id,
            join and join.time,
        ]
        named += Expression(join.withdraw).fields if join and join.withdraw else []
        named += settings.bandit.named_fields().values() if settings.bandit else []
        named += [*self.needed_fields, *self.extras.include, *features.date_formats]
        named += [name for name, kind in types.items() if kind != "ignore"]
        within = (f"{fold(name)}." for name in named if name)
        return any(
            prefix.startswith(f"{fold(column)}.") or fold(column).startswith(prefix)
            for prefix in within
        )
