"""Turns the sections that name a `type` into recipes."""

import copy
import functools
import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from streamlearn.aliases import Json, JsonObject
from streamlearn.config.deployment import LearnerRecipe, Recipe
from streamlearn.config.document import Document, Place, natural
from streamlearn.config.options import Options
from streamlearn.config.registry import Registry
from streamlearn.config.settings import Drift, LearnerKeys
from streamlearn.config.validation import validated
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

    def __init__(self, document: Document, registry: Registry) -> None:
        self._is_regression = str(document.tree.get("task")).strip().lower() == "regression"
        self._document = document
        self._registry = registry
        self.trials: dict[Place, Any] = {}

    def recipe(
        self, kind: str, section: Json, place: Place, host_keys: Iterable[str] = ()
    ) -> Recipe[Any] | None:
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
        arguments = options.check(given, place, self._document, ("type", *host_keys))
        if arguments is None or (trial := options.build(arguments, place, self._document)) is None:
            return None
        self.trials[place] = trial
        for key in (
            arguments.keys() & {"format", "key_format"} if kind in ("source", "sink") else ()
        ):
            if arguments[key] not in PLAIN_KEYS or key == "format":
                arguments[key] = self._checked_format(arguments[key], (*place, key))
        changed = _in_json(options.not_default(arguments))
        defaults |= _in_json(options.defaults()) if kind == "learner" else {}

        def build() -> object:
            return factory(**copy.deepcopy(arguments))

        return Recipe(offer.spec.name, build, variant | changed, offer.code(), defaults)

    def _of_instance(
        self, kind: str, instance: object, given: JsonObject, place: Place
    ) -> Recipe[Any] | None:
        """From Python, an object may stand in for a type's name."""
        needed = _NEEDED[kind]
        if given or not any(hasattr(instance, method) for method in needed):
            self._document.complain(
                (*place, "type"), f"should be a name, or a {kind} object alone."
            )
            return None
        self.trials[place] = instance
        is_copied = kind in ("learner", "transform")
        return Recipe(
            type(instance).__name__, lambda: copy.deepcopy(instance) if is_copied else instance, {}
        )

    def _checked_format(self, choice: Json, place: Place) -> Json:
        """A mapping comes back with its options as their types, and paths resolved."""
        if not isinstance(choice, str | dict):
            return choice
        given = dict(choice) if isinstance(choice, dict) else {"type": choice}
        name = str(given.pop("type", "")).strip()
        try:
            options = Options(self._registry.find("format", name).spec.factory)
        except LookupError as error:
            self._document.complain(place, str(error) if name else "needs a `type`.")
            return choice
        if isinstance(choice, str):
            # Its other options may be the source's, but one that needs none shows a missing extra.
            if not options.by_name:
                options.build({}, place, self._document)
            return choice
        arguments = options.check(given, place, self._document, ("type",))
        if arguments is None or options.build(arguments, place, self._document) is None:
            return choice
        return {"type": name, **arguments}

    def learner(self, section: Json, place: Place) -> LearnerRecipe | None:
        recipe = self.recipe("learner", section, place, LearnerKeys.model_fields)
        if not isinstance(section, dict):
            return None
        own = {key: section.get(key) for key in LearnerKeys.model_fields}
        own |= {"type": recipe.type if recipe else "", "drift": _drift_section(own["drift"])}
        keys = validated(LearnerKeys, own, place, self._document)
        if recipe is None or keys is None:
            return None
        wanted: Json = keys.input or "raw"
        if keys.input is None and isinstance(section["type"], str):
            wanted = self._registry.find("learner", section["type"]).spec.input
            wanted = wanted(self.trials[place]) if callable(wanted) else wanted
        if wanted not in _INPUTS:
            message = f"the plugin asks for the input {wanted!r}. {suggest(wanted, _INPUTS)}"
            self._document.complain(place, message)
        detector = self._detector(keys.drift, (*place, "drift")) if keys.drift else None
        return LearnerRecipe(
            keys.name or recipe.type, wanted, recipe, keys.drift, detector, keys.learn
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
