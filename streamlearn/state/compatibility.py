"""Which changes to a config a saved state can survive."""

import json
import logging
from collections.abc import Iterable

from streamlearn.aliases import JsonObject, State
from streamlearn.config.deployment import Deployment
from streamlearn.contracts.errors import ConfigError
from streamlearn.contracts.estimator import adjustable_options
from streamlearn.pipeline.pipeline import Pipeline
from streamlearn.state.migrations import migrate
from streamlearn.text.folding import class_key, fold
from streamlearn.text.wording import quote

log = logging.getLogger("streamlearn")


def fingerprint(deployment: Deployment) -> State:
    """The settings that give the models their meaning, and those that give the rest its own."""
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
    for key, (kind, source) in deployment.sources().items():
        stream |= {f"{key}.{name}": v for name, v in {"type": kind, **source.identity()}.items()}
    models = {
        "task": settings.task,
        "label.positive": label.positive and class_key(label.positive),
        "features.missing": sorted(settings.features.missing),
        "features.case_sensitive": sorted(settings.features.case_sensitive),
    }
    learners = {
        learner.name: {
            "type": learner.recipe.type,
            "input": learner.input,
            **learner.recipe.defaults,
            **learner.recipe.options,
        }
        for learner in deployment.learners
    }
    found: State = json.loads(
        json.dumps({"stream": stream, "models": models, "learners": learners})
    )
    return found


def conflicts(saved: State, pipeline: Pipeline, models_only: bool) -> list[str]:
    was = saved["config"]
    now = fingerprint(pipeline.deployment)
    positive = was["models"]["label.positive"]
    was["models"]["label.positive"] = positive and class_key(positive)
    found = _differences("", was["models"], now["models"])
    if not models_only:
        found += _differences("", was["stream"], now["stream"])
    for name, (old, new) in _options(saved, pipeline).items():
        free = adjustable_options(pipeline.learn.learners[name].model)
        fixed = [{key: own[key] for key in own if key not in free} for own in (old, new)]
        found += _differences(f"learner {name!r}: ", *fixed)
    if not was["learners"].keys() & now["learners"].keys():
        found += _differences("", *({"learners": list(c["learners"])} for c in (was, now)))
    return found + pipeline.columns.conflicts(saved["pipeline"]["reader"]["columns"])


def check(
    saved: State,
    pipeline: Pipeline,
    folder: object,
    models_only: bool = False,
) -> None:
    """Raises ConfigError if the pipeline's config cannot take the state over."""
    migrate(saved, pipeline.deployment, models_only)
    if found := conflicts(saved, pipeline, models_only):
        listed = "".join(f"\n  - {difference}" for difference in found)
        raise ConfigError(
            f"The state in {folder} was saved under another config:{listed}\n"
            "Undo the change, or run with --fresh to set the old state aside. A changed learner "
            "can also run beside the old one, under a new `name`."
        )


def restore(saved: State, pipeline: Pipeline, folder: object, models_only: bool = False) -> None:
    """With `models_only`, what was learned seeds a new stream."""
    check(saved, pipeline, folder, models_only)
    was = saved["config"]["learners"].keys()
    now = pipeline.names
    for name in sorted(set(now) - was):
        log.info("The learner %r is new, and starts untrained.", name)
    for name in sorted(was - set(now)):
        log.warning("The saved learner %r is not in the config, so its model is left out.", name)
    pipeline.set_state(saved["pipeline"], models_only)
    for name, (old, new) in _options(saved, pipeline).items():
        if changes := _differences("", old, new):
            log.info("The learner %r keeps its model: %s.", name, "; ".join(changes))
            previous = {key: old.get(key) for key in old | new if old.get(key) != new.get(key)}
            pipeline.learn.learners[name].adjust(previous)


def _options(saved: State, pipeline: Pipeline) -> dict[str, tuple[State, State]]:
    """For each learner that was saved and still is configured: its options then, and now."""
    was = saved["config"]["learners"]
    now = fingerprint(pipeline.deployment)["learners"]
    found = {}
    for learner in pipeline.deployment.learners:
        if (old := was.get(learner.name)) is not None:
            # Format 1 left defaults out, and a learner's new release may have more options.
            is_alike = old["type"] == learner.recipe.type
            defaults = learner.recipe.defaults if is_alike else {}
            found[learner.name] = _flat({**defaults, **old}), _flat(now[learner.name])
    return found


def _flat(options: State) -> State:
    params = options.get("params") or {}
    if not isinstance(params, dict):
        return options
    inner = {f"params.{key}": value for key, value in params.items()}
    return {key: value for key, value in options.items() if key != "params"} | inner


def warn_of_lacking(trained: Iterable[str], fields: Iterable[str]) -> None:
    present = set(map(fold, fields))
    if lacking := [quote(name) for name in trained if fold(name) not in present]:
        log.warning(
            "The model was trained on columns that these events lack: %s.", ", ".join(lacking)
        )


def _differences(prefix: str, was: State, now: State) -> list[str]:
    def shown(settings: State, key: str) -> str:
        return (
            "unset" if settings.get(key) is None else json.dumps(settings[key], ensure_ascii=False)
        )

    return [
        f"{prefix}{key} was {shown(was, key)}, and is now {shown(now, key)}"
        for key in was | now
        if was.get(key) != now.get(key)
    ]
