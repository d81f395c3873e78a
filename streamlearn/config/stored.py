"""Sections of a config as checkpoints and exports hold them."""

import contextlib
import os
from collections.abc import Mapping

from streamlearn.aliases import Json, JsonObject, State
from streamlearn.config.document import Bare
from streamlearn.contracts.errors import ConfigError

# Only these bear on what a record's values are. Others may hold secrets.
INPUT_SECTIONS = (
    "id",
    "time",
    "task",
    "label",
    "weight",
    "where",
    "transforms",
    "features",
    "limits",
    "tables",
    "decide",
    "bandit",
)
# Stored only where they are given, so one that stored sections lack was not.
_OPTIONAL_SECTIONS = ("tables", "decide", "bandit")
_ANSWERING_SECTIONS = (*INPUT_SECTIONS, "learners", "learn", "champion", "metrics", "plugins")


def answering_sections(tree: JsonObject) -> State:
    """All that bears on an answer, but for a section that holds Python objects."""
    sections = {}
    for key in _ANSWERING_SECTIONS:
        with contextlib.suppress(ConfigError):
            if tree.get(key) is not None or key not in _OPTIONAL_SECTIONS:
                sections[key] = as_stored(without_sources(tree).get(key))
    return sections


def with_sections(tree: JsonObject, sections: Mapping[str, Json]) -> JsonObject:
    """The config, with stored sections in place of its own. Its sources and sinks stay."""
    label = tree.get("label")
    source = (label.get("join") or {}).get("source") if isinstance(label, dict) else None
    merged: JsonObject = tree | dict.fromkeys(_OPTIONAL_SECTIONS) | as_typed(sections)
    tables = tree.get("tables") or {}
    merged["tables"] = {
        name: table | {"source": tables.get(name, {}).get("source")}
        for name, table in (merged["tables"] or {}).items()
    }
    return merged | {"label": _with_label_source(merged.get("label"), source)}


def without_sources(tree: JsonObject) -> JsonObject:
    """Less those of its labels and tables, which may hold secrets."""
    tree = tree | {"label": _with_label_source(tree.get("label"), None)}
    if tables := tree.get("tables"):
        tree["tables"] = {name: table | {"source": None} for name, table in tables.items()}
    return tree


def _with_label_source(label: Json, source: Json) -> Json:
    if isinstance(label, dict) and isinstance(label.get("join"), dict):
        return label | {"join": label["join"] | {"source": source}}
    return label


def as_stored(value: Json) -> object:
    """A scalar that was written without quotes becomes a tuple, so that it reads the same again."""
    if isinstance(value, dict):
        return {str(key): as_stored(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_stored, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if not (value is None or isinstance(value, str | int | float)):
        raise ConfigError("A config that holds Python objects cannot be exported. Name each type.")
    return (str(value),) if isinstance(value, Bare) else value


def as_typed(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: as_typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(as_typed, value))
    return Bare(value[0]) if isinstance(value, tuple) else value
