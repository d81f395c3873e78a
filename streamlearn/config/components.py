"""Turns the sections that name a `type` into factories."""

import copy
import functools
import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from streamlearn.aliases import Json, JsonObject
from streamlearn.config.deployment import Factory, LearnerConfig
from streamlearn.config.document import Document, Place, natural
from streamlearn.config.options import Options
from streamlearn.config.registry import PluginRegistry
from streamlearn.config.settings import Drift, LearnerOptions
from streamlearn.config.tasks import CLASSIFICATION, TASKS
from streamlearn.config.validation import validated
from streamlearn.contracts.format import Format
from streamlearn.formats.choice import PLAIN_KEYS
from streamlearn.text.wording import suggest

_NEEDED = {
    "learner": ["learn_one"],
    "transform": ["transform_one", "peek"],
    "source": ["read"],
    "sink": ["write"],
}
_INPUTS = ("raw", "numeric", "binary")


class Components:
    """Each method returns None after complaining. `trials` keeps one instance of everything."""

    def __init__(self, document: Document, registry: PluginRegistry) -> None:
        task = TASKS.get(str(document.tree.get("task")).strip().lower(), CLASSIFICATION)
        self._is_regression = not task.has_classes
        self._document = document
        self._registry = registry
        self.trials: dict[Place, Any] = {}

    def factory(
        self, kind: str, section: Json, place: Place, host_keys: Iterable[str] = ()
    ) -> Factory[Any] | None:
        if not isinstance(section, dict):
            return None
        complain = self._document.complain
        name = section.get("type")
        given = {key: value for key, value in section.items() if key not in ("type", *host_keys)}
        if name is None:
            choices = ", ".join(self._registry.offers[kind])
            complain((*place, "type"), f"this key is required. Choose from: {choices}.")
            return None
        if not isinstance(name, str):
            return self._of_instance(kind, name, given, place)
        try:
            offer = self._registry.find(kind, name)
        except LookupError as error:
            complain((*place, "type"), str(error))
            return None
        factory = offer.spec.factory
        if kind == "learner" and self._is_regression:
            factory = offer.spec.regressor or factory
        variant = {}
        defaults: JsonObject = {}
        if isinstance(factory, Mapping):
            first = next(iter(factory))
            host_keys = (*host_keys, "variant")
            chosen = str(given.pop("variant", None) or first).lower()
            if chosen not in factory:
                complain((*place, "variant"), f"there is no {chosen!r}. {suggest(chosen, factory)}")
                return None
            factory = factory[chosen]
            variant = {} if chosen == first else {"variant": chosen}
            defaults["variant"] = first
        options = Options(factory)
        others = ["type", *host_keys]
        for_format: JsonObject | None = {}
        if kind in ("source", "sink") and options.takes_any and "format" in options.by_name:
            unknown = {key: given.pop(key) for key in list(given) if key not in options.by_name}
            for_format = self._format_options(given, unknown, place, [*options.by_name, *others])
        arguments = options.check(given, place, self._document, others)
        if arguments is None or for_format is None:
            return None
        arguments |= for_format
        if (trial := options.build(arguments, place, self._document)) is None:
            return None
        self.trials[place] = trial
        changed = _in_json(options.not_default(arguments))
        defaults |= _in_json(options.defaults()) if kind == "learner" else {}

        def build() -> object:
            return factory(**copy.deepcopy(arguments))

        return Factory(offer.spec.name, build, variant | changed, offer.code(), defaults)

    def _of_instance(
        self, kind: str, instance: object, given: JsonObject, place: Place
    ) -> Factory[Any] | None:
        """From Python, an object may stand in for a type's name."""
        needed = _NEEDED[kind]
        if given or not any(hasattr(instance, method) for method in needed):
            self._document.complain(
                (*place, "type"), f"should be a name, or a {kind} object alone."
            )
            return None
        self.trials[place] = instance
        is_copied = kind in ("learner", "transform")
        return Factory(
            type(instance).__name__, lambda: copy.deepcopy(instance) if is_copied else instance, {}
        )

    def _format_options(
        self, section: JsonObject, given: JsonObject, place: Place, others: Iterable[str]
    ) -> JsonObject | None:
        """The keys that a source or a sink does not know itself are for its format."""
        options = Options(Format)
        for key in ("key_format", "format"):
            name = section.get(key)
            if name is None or (key == "key_format" and name in PLAIN_KEYS):
                continue
            if isinstance(name, dict):
                self._document.complain(
                    (*place, key), "should be a name, with its options beside it."
                )
                return None
            try:
                named = Options(self._registry.find("format", str(name)).spec.factory)
            except LookupError as error:
                self._document.complain((*place, key), str(error))
                return None
            # Building one that takes no options shows whether an extra is missing.
            if not named.by_name:
                named.build({}, (*place, key), self._document)
            options = named if key == "format" else options
        arguments = options.check(given, place, self._document, others)
        if arguments and options.build(arguments, place, self._document) is None:
            return None
        return arguments

    def learner(self, section: Json, place: Place) -> LearnerConfig | None:
        factory = self.factory("learner", section, place, LearnerOptions.model_fields)
        if not isinstance(section, dict):
            return None
        given_keys = {key: section.get(key) for key in LearnerOptions.model_fields}
        given_keys |= {
            "type": factory.type if factory else "",
            "drift": _drift_section(given_keys["drift"]),
        }
        keys = validated(LearnerOptions, given_keys, place, self._document)
        if factory is None or keys is None:
            return None
        wanted: Json = keys.input or "raw"
        if keys.input is None and isinstance(section["type"], str):
            wanted = self._registry.find("learner", section["type"]).spec.input
            wanted = wanted(self.trials[place]) if callable(wanted) else wanted
        if wanted not in _INPUTS:
            message = f"the plugin asks for the input {wanted!r}. {suggest(wanted, _INPUTS)}"
            self._document.complain(place, message)
        detector = self._detector(keys.drift, (*place, "drift")) if keys.drift else None
        return LearnerConfig(
            keys.name or factory.type, wanted, factory, keys.drift, detector, keys.learn
        )

    def _detector(self, drift: Drift, place: Place) -> Callable[[], object] | None:
        from river import base
        from river import drift as detectors

        known = {
            prefix + name: kind
            for prefix, module in (("", detectors), ("binary.", detectors.binary))
            for name, kind in vars(module).items()
            if isinstance(kind, type)
            and issubclass(kind, base.DriftDetector | base.BinaryDriftDetector)
        }
        by_folded = {
            alias.lower(): kind
            for name, kind in known.items()
            for alias in (name, name.split(".")[-1])
        }
        kind = by_folded.get(drift.detector.lower().removeprefix("drift."))
        if kind is None:
            message = f"river has no detector {drift.detector!r}. {suggest(drift.detector, known)}"
            self._document.complain((*place, "detector"), message)
            return None
        options = Options(kind)
        place = (*place, "params")
        seed = {"seed": 0} if "seed" in options.by_name else {}
        arguments = options.check(seed | drift.params, place, self._document, ())
        if arguments is None or options.build(arguments, place, self._document) is None:
            return None
        return functools.partial(kind, **arguments)


def _drift_section(value: Json) -> Json:
    value = natural(value)
    return None if value is False else value


def _in_json(options: JsonObject) -> JsonObject:
    return dict(json.loads(json.dumps(options, default=_as_json)))


def _as_json(value: object) -> Json:
    """Only what stays the same when the folder moves or the process restarts."""
    if isinstance(value, Path):
        return value.name
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return value.model_dump(mode="json") if isinstance(value, BaseModel) else type(value).__name__
