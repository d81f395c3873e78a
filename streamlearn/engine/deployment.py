"""A checked config, as the recipes that the engine builds its parts from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streamlearn.contracts.delivery import Sink, Source
from streamlearn.contracts.formats import Expectations
from streamlearn.contracts.hooks import FormatSpec
from streamlearn.settings import Drift, PredictionKeys, Settings


@dataclass(frozen=True)
class Recipe:
    type: str
    build: Callable[[], Any]
    options: Mapping[str, Any]
    """Those that differ from the defaults, in JSON."""
    code: str | None = None
    """A digest of the plugin's source. None for a built-in, whose releases keep old state valid."""


@dataclass(frozen=True)
class LearnerRecipe:
    name: str
    input: str
    recipe: Recipe
    drift: Drift | None = None
    build_detector: Callable[[], Any] | None = None


@dataclass(frozen=True)
class Deployment:
    settings: Settings
    folder: Path
    learners: list[LearnerRecipe]
    extras: PredictionKeys
    formats: Mapping[str, FormatSpec]
    sinks: Mapping[str, Recipe]
    source: Recipe | None = None
    """None where records are pushed in, not read."""
    label_source: Recipe | None = None
    guarantee: str = "at_least_once"

    def build_sinks(self) -> dict[str, Sink]:
        return {role: recipe.build() for role, recipe in self.sinks.items()}

    def sources(self) -> dict[str, tuple[str, Source]]:
        """The type and a new instance of each source, by the setting that describes it."""
        recipes = {"source": self.source, "label.join.source": self.label_source}
        return {key: (recipe.type, recipe.build()) for key, recipe in recipes.items() if recipe}

    def expectations(self, of_labels: bool = False) -> Expectations:
        settings, join = self.settings, self.settings.label.join
        named = {"id": settings.id, "time": settings.time}
        if join and of_labels:
            named = {"label.join.id": join.id} if join.id else {"id": settings.id}
            named["time"] = settings.time
        if not join or (join.value is None if of_labels else join.source is None):
            named = {"label": settings.label.column, **named}
        required = {column: setting for setting, column in named.items() if column}
        known = [settings.label.column, *settings.features.columns]
        return Expectations(settings.limits.for_records(), required, known)
