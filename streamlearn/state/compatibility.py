"""Which changes to a config a saved state can survive."""

import json
import logging

from streamlearn.aliases import JsonObject
from streamlearn.config.deployment import Deployment
from streamlearn.contracts.errors import ConfigError
from streamlearn.contracts.estimator import adjustable_options
from streamlearn.pipeline.pipeline import Pipeline
from streamlearn.state.saved import Checkpoint, Export, Fingerprint
from streamlearn.text.folding import class_key

log = logging.getLogger("streamlearn")


def fingerprint(deployment: Deployment) -> Fingerprint:
    settings = deployment.settings
    label = deployment.settings.label
    stream: JsonObject = {
        "label.column": label.column,
        "label.join": label.join is not None,
        "label.delay": label.delay and list(label.delay),
        "scale": settings.scale,
    }
    if label.join:
        stream["id"] = settings.id
    if settings.scale == "shared":
        # Records that are between workers have been through some of them.
        stream["transforms"] = [
            {"type": each.type, **each.options} for each in deployment.transforms
        ]
    for key, (kind, source) in deployment.sources().items():
        stream |= {f"{key}.{name}": v for name, v in {"type": kind, **source.identity()}.items()}
    models = {
        "task": settings.task.name,
        "label.positive": label.positive and class_key(label.positive),
        "features.missing": sorted(settings.features.missing),
        "features.case_sensitive": sorted(settings.features.case_sensitive),
    }
    if bandit := settings.bandit:
        models["bandit.actions"] = "listed by each event" if bandit.field else "fixed"
        stream["bandit.simulate"] = bandit.simulate
    learners = {
        learner.name: {
            "type": learner.factory.type,
            "input": learner.input,
            **learner.factory.defaults,
            **learner.factory.options,
        }
        for learner in deployment.learners
    }
    return Fingerprint(*json.loads(json.dumps([stream, models, learners])))


def conflicts(saved: Checkpoint | Export, pipeline: Pipeline, models_only: bool) -> list[str]:
    was = saved.config
    now = fingerprint(pipeline.deployment)
    differences = _differences("", was.models, now.models)
    if not models_only:
        differences += _differences("", was.stream, now.stream)
    for name, (old, new) in _options(was, pipeline).items():
        free = adjustable_options(pipeline.models()[name])
        fixed = [
            {key: options[key] for key in options if key not in free} for options in (old, new)
        ]
        differences += _differences(f"learner {name!r}: ", *fixed)
    if not was.learners.keys() & now.learners.keys():
        differences += _differences(
            "", *({"learners": list(config.learners)} for config in (was, now))
        )
    return differences + pipeline.type_conflicts(saved.pipeline)


def check(
    saved: Checkpoint | Export,
    pipeline: Pipeline,
    folder: object,
    models_only: bool = False,
) -> None:
    """Raises ConfigError if the pipeline's config cannot take the state over."""
    if differences := conflicts(saved, pipeline, models_only):
        listed = "".join(f"\n  - {difference}" for difference in differences)
        raise ConfigError(
            f"The state in {folder} was saved under another config:{listed}\n"
            "Undo the change, or run with --fresh to set the old state aside. A changed learner "
            "can also run beside the old one, under a new `name`."
        )


def restore(
    saved: Checkpoint | Export, pipeline: Pipeline, folder: object, models_only: bool = False
) -> None:
    """With `models_only`, what was learned seeds a new stream."""
    check(saved, pipeline, folder, models_only)
    was = saved.config.learners.keys()
    now = pipeline.names
    for name in sorted(set(now) - was):
        log.info("The learner %r is new, and starts untrained.", name)
    for name in sorted(was - set(now)):
        log.warning("The saved learner %r is not in the config, so its model is left out.", name)
    pipeline.set_state(saved.pipeline, models_only)
    for name, (old, new) in _options(saved.config, pipeline).items():
        if changes := _differences("", old, new):
            log.info("The learner %r keeps its model: %s.", name, "; ".join(changes))
            previous = {key: old.get(key) for key in old | new if old.get(key) != new.get(key)}
            pipeline.adjust(name, previous)


def _options(config: Fingerprint, pipeline: Pipeline) -> dict[str, tuple[JsonObject, JsonObject]]:
    """For each learner that was saved and still is configured: its options then, and now."""
    was = config.learners
    now = fingerprint(pipeline.deployment).learners
    by_learner = {}
    for learner in pipeline.deployment.learners:
        if (old := was.get(learner.name)) is not None:
            # Format 1 left defaults out, and a learner's new release may have more options.
            is_alike = old["type"] == learner.factory.type
            defaults = learner.factory.defaults if is_alike else {}
            by_learner[learner.name] = _flat({**defaults, **old}), _flat(now[learner.name])
    return by_learner


def _flat(options: JsonObject) -> JsonObject:
    params = options.get("params") or {}
    if not isinstance(params, dict):
        return options
    inner = {f"params.{key}": value for key, value in params.items()}
    return {key: value for key, value in options.items() if key != "params"} | inner


def _differences(prefix: str, was: JsonObject, now: JsonObject) -> list[str]:
    def shown(settings: JsonObject, key: str) -> str:
        return (
            "unset" if settings.get(key) is None else json.dumps(settings[key], ensure_ascii=False)
        )

    return [
        f"{prefix}{key} was {shown(was, key)}, and is now {shown(now, key)}"
        for key in was | now
        if was.get(key) != now.get(key)
    ]
