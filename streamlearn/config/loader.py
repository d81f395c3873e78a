"""From a config to a deployment, or to every problem in it at once."""

import functools
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from streamlearn.aliases import Json, JsonObject, State
from streamlearn.config import coherence, learner_fit
from streamlearn.config.components import Components
from streamlearn.config.deployment import MESSAGE_FIELD, Deployment
from streamlearn.config.derivation import Derivation
from streamlearn.config.document import Document
from streamlearn.config.operation import Http, StateSettings
from streamlearn.config.registry import PluginRegistry
from streamlearn.config.settings import (
    DEFAULT_DETECTOR,
    DEFAULT_LEARNERS,
    PredictionOptions,
    Settings,
    Sinks,
)
from streamlearn.config.stored import answering_sections, with_sections
from streamlearn.config.tasks import ANOMALY
from streamlearn.config.validation import validated
from streamlearn.contracts.errors import ConfigError
from streamlearn.contracts.sink import Sink
from streamlearn.contracts.source import HostedSource, Source

Config = str | os.PathLike[str] | Mapping[str, Json]


def load(config: Config, overrides: Iterable[str] = (), connected: bool = True) -> Deployment:
    """Raises ConfigError. Unless `connected`, the source, sinks, state and server are left out."""
    return deploy(document_of(config, overrides), connected)


def document_of(config: Config, overrides: Iterable[str] = ()) -> Document:
    document = Document.of(config)
    for assignment in overrides:
        document.set(assignment)
    return document


def deploy(document: Document, connected: bool, is_replay: bool = False) -> Deployment:
    """In a replay, a table that has since left the config has no source."""
    tree = _with_sections(document.tree)
    registry = _registry_for(document)
    components = Components(document, registry)
    join = _at(tree, "label", "join")
    if not connected:
        tree = tree | {"source": {}, "state": None, "http": None}
    settings = validated(Settings, tree | {"plugins": []}, (), document)

    listed = tree["learners"] if isinstance(tree.get("learners"), list) else []
    parsed_learners = [
        components.learner(section, ("learners", n)) for n, section in enumerate(listed)
    ]
    sections = tree["transforms"] if isinstance(tree.get("transforms"), list) else []
    transforms = [
        components.factory("transform", step, ("transforms", n)) for n, step in enumerate(sections)
    ]
    extras_section = {
        k: _at(tree, "sinks", "predictions", k) for k in PredictionOptions.model_fields
    }
    extras = validated(PredictionOptions, extras_section, ("sinks", "predictions"), document)
    table_sources = {
        name: components.factory("source", _at(table, "source"), ("tables", name, "source"))
        for name, table in (tree["tables"] if isinstance(tree.get("tables"), dict) else {}).items()
    }
    source = labels = None
    sinks = {}
    if connected:
        source = components.factory("source", tree.get("source"), ("source",))
        labels = components.factory("source", _at(join, "source"), coherence.LABEL_SOURCE)
        for role in Sinks.model_fields:
            keys = extras_section if role == "predictions" else ()
            if factory := components.factory(
                "sink", _at(tree, "sinks", role), ("sinks", role), keys
            ):
                sinks[role] = factory

    if settings and source and HostedSource(components.trials["source",]).only_takes_posts:
        http = (settings.http or Http.model_validate({})).model_copy(update={"ingest": True})
        settings = settings.model_copy(update={"http": http})
    learners = [learner for learner in parsed_learners if learner]
    if settings:
        problems = [*coherence.of_labels(settings), *coherence.of_bandit(settings)]
        if len(learners) == len(parsed_learners):
            settings = learner_fit.with_their_quantile(settings, learners, components.trials)
            problems += learner_fit.of_learners(settings, learners, components.trials)
        if extras:
            problems += learner_fit.of_extras(settings, extras)
        if source:
            problems += coherence.of_delivery(settings, components.trials)
            problems += coherence.of_sharing(settings, components.trials)
        for problem in problems:
            document.complain(*problem)
    derivation = (
        Derivation(settings, components.trials, document) if settings and all(transforms) else None
    )
    if settings and derivation:
        derivation.tables.note_names(extras.named_fields if extras else ())
        derivation.tables.connect(
            table_sources, components.trials, needs_sources=connected and not is_replay
        )
    document.raise_problems()
    assert settings and extras and derivation
    if settings.state:
        settings = settings.model_copy(update={"state": _resolved(settings.state, document)})
    message_fields = named_message_fields(settings, derivation.needed_fields, extras)
    settings = as_non_features(settings, message_fields)
    is_exact = source is not None and not coherence.why_not_exact(settings, components.trials)
    guarantee = settings.guarantee or ("exactly_once" if is_exact else "at_least_once")
    formats = {name: offers[0].spec for name, offers in registry.offers["format"].items()}
    return Deployment(
        settings,
        document.folder,
        learners,
        extras,
        formats,
        sinks,
        source,
        labels,
        guarantee,
        list(filter(None, transforms)),
        derivation.where,
        derivation.needed_fields,
        list(derivation.notes()),
        derivation.has_record_transform,
        message_fields,
        answering_sections(tree),
        functools.partial(_deploy_with_sections, document),
        derivation.tables.configs,
        derivation.action_transforms,
    )


def _deploy_with_sections(document: Document, sections: State) -> Deployment:
    tree = document.tree
    # A plugin's file may have moved since.
    without_plugins = {key: section for key, section in sections.items() if key != "plugins"}
    try:
        return deploy(
            document.with_tree(with_sections(tree, without_plugins)), True, is_replay=True
        )
    except ConfigError:
        return deploy(document.with_tree(with_sections(tree, sections)), True, is_replay=True)


def state_of(document: Document) -> StateSettings | None:
    """Its `state` section alone."""
    if document.tree.get("state") is None:
        return None
    state = validated(StateSettings, document.tree["state"], ("state",), document)
    document.raise_problems()
    return state and _resolved(state, document)


def _resolved(state: StateSettings, document: Document) -> StateSettings:
    if not isinstance(state.path, Path):
        return state
    return state.model_copy(update={"path": document.resolve(state.path, ("state", "path"))})


def registry_of(config: Config | None) -> PluginRegistry:
    """The installed plugins, and those that the config lists."""
    return _registry_for(Document.of(config or {}))


def _registry_for(document: Document) -> PluginRegistry:
    registry = PluginRegistry()
    listed = document.tree.get("plugins") or []
    for number, plugin in enumerate(listed if isinstance(listed, list) else [listed]):
        clashes = set(registry.clashes())
        if failure := registry.add(plugin, document.folder):
            document.complain(("plugins", number), f"{plugin} failed to load: {failure}")
        for clash in sorted(set(registry.clashes()) - clashes):
            document.complain(("plugins", number), clash)
    return registry


def _at(tree: Json, *keys: str) -> Json:
    for key in keys:
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree


def _with_sections(tree: JsonObject) -> JsonObject:
    """Lets a learner's name, or from Python any component object, stand for its whole section."""
    holders = [(tree, "source"), (_at(tree, "label", "join"), "source")]
    if isinstance(tree.get("tables"), dict):
        holders += [(table, "source") for table in tree["tables"].values()]
    for holder, key in holders + [(tree.get("sinks"), role) for role in Sinks.model_fields]:
        if isinstance(_at(holder, key), Source | Sink):
            holder[key] = {"type": holder[key]}
    if tree.get("learners") is None:
        is_anomaly = str(tree.get("task")).lower() == ANOMALY.name
        tree["learners"] = [dict(DEFAULT_DETECTOR)] if is_anomaly else list(DEFAULT_LEARNERS)
    for key in ("learners", "transforms"):
        if isinstance(tree.get(key), list):
            tree[key] = [x if isinstance(x, dict) else {"type": x} for x in tree[key]]
    return tree


def named_message_fields(
    settings: Settings, needed: Iterable[str], extras: PredictionOptions
) -> list[str]:
    join = settings.label.join
    named = [settings.id, settings.time, settings.label.column, *needed, *settings.features.columns]
    named += [join.id, join.time] if join else []
    named += extras.named_fields
    named += settings.bandit.named_fields().values() if settings.bandit else []
    return list(dict.fromkeys(name for name in named if name and MESSAGE_FIELD.fullmatch(name)))


def as_non_features(settings: Settings, names: Iterable[str]) -> Settings:
    """They are features only if `features.columns` lists them."""
    ignored = {
        "_key" if name.startswith("_key") else name: "ignore"
        for name in names
        if name not in (settings.id, settings.time) or "." in name
    }
    features = settings.features.model_copy(update={"columns": ignored | settings.features.columns})
    return settings.model_copy(update={"features": features})
