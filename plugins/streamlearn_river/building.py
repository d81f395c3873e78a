"""Builds river objects from their names and parameters."""

import difflib
import functools
import importlib
import inspect
import random
from collections.abc import Iterable
from typing import Any

from river import base

from streamlearn_river.scaling import SparingScaler
from streamlearn_river.trees import CategoryAware

Spec = dict[str, Any]
# Only these may be named. The rest of river reads files, downloads data, or wraps other libraries.
_PACKAGES = (
    *(
        "anomaly",
        "compose",
        "drift",
        "dummy",
        "ensemble",
        "facto",
        "feature_extraction",
        "feature_selection",
    ),
    *("forest", "imblearn", "linear_model", "metrics", "model_selection", "multiclass"),
    *("naive_bayes", "neighbors", "optim", "preprocessing", "proba", "rules", "stats", "tree"),
)


def river_model(model: str | list[str | Spec], params: Spec | None = None) -> base.Estimator:
    """A river classifier, regressor or anomaly detector.

    Parameters
    ----------
    model
        A class, such as `tree.HoeffdingTreeClassifier`, or a list of steps for a pipeline. A step
        is a name or `{model, params}`, with `args` for positional arguments.
    params
        The class's parameters. A nested object is `{model, params}` too. `seed` defaults to 0.
    """
    spec = {"model": model, "params": params}
    built = _build(spec)
    if not isinstance(built, base.Classifier | base.Regressor):
        return _as_detector(built)
    if isinstance(model, str):
        return _taking_categories(built, spec)
    _spare_categories(built)
    steps = vars(built)["steps"]
    name, last = next(reversed(steps.items()))
    last_spec = model[-1] if isinstance(model[-1], dict) else {"model": model[-1]}
    steps[name] = _taking_categories(last, last_spec)
    return built


def _taking_categories(model: base.Estimator, spec: Spec) -> base.Estimator:
    has_trees = "'nominal_attributes': None" in repr(model._get_params())
    if has_trees and isinstance(model, base.Classifier):
        return CategoryAware(model, functools.partial(_build, spec))
    return model


def _spare_categories(pipeline: Any) -> None:
    from river import preprocessing

    centring = preprocessing.StandardScaler, preprocessing.MinMaxScaler, preprocessing.RobustScaler
    name, first = next(iter(pipeline.steps.items()))
    if isinstance(first, centring):
        pipeline.steps[name] = SparingScaler(first)


def _as_detector(built: base.Estimator) -> base.Estimator:
    from river import anomaly, preprocessing

    from streamlearn_river.half_space import HalfSpaceTrees

    name = type(built).__name__
    if not hasattr(built, "score_one") or isinstance(built, base.Transformer):
        raise ValueError(f"`model`: {name} is not a classifier, a regressor or an anomaly detector")
    if built._supervised:
        raise ValueError(f"`model`: {name} scores a target, and `task: anomaly` has none")
    if type(built) is not anomaly.HalfSpaceTrees:
        return built
    trees = HalfSpaceTrees(**built._get_params())
    # Without limits, it takes every feature to lie from 0 to 1.
    scaled: base.Estimator = trees if built.limits else preprocessing.MinMaxScaler() | trees
    return scaled


def river_transform(model: str | list[str | Spec], params: Spec | None = None) -> base.Estimator:
    """Any river transformer, such as `feature_extraction.Agg` or `TargetAgg`.

    Parameters
    ----------
    model
        A class, or a list of steps, as for a river learner.
    params
        The class's parameters. A nested object is `{model, params}`.
    """
    built: base.Estimator = _build({"model": model, "params": params})
    if not isinstance(built, base.Transformer | base.SupervisedTransformer):
        raise ValueError(f"`model`: {type(built).__name__} is not a transformer")
    return built


def _build(spec: Spec, nominal: list[str] | None = None) -> Any:
    for key in spec.keys() - {"model", "params", "args"}:
        raise ValueError(f"`model`: unknown key {key!r} beside {spec.get('model')!r}; use `params`")
    name = spec.get("model")
    params = spec.get("params") or {}
    if isinstance(name, list):
        from river import compose

        if params or not name:
            raise ValueError("`model`: a pipeline needs steps, and each step has its own `params`")
        return compose.Pipeline(*(_build(s if isinstance(s, dict) else {"model": s}) for s in name))
    kind = _find(str(name))
    if not isinstance(params, dict):
        raise ValueError(f"`params` of {name} must be a mapping")
    accepted = inspect.signature(kind).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
        for key in params.keys() - accepted.keys():
            raise ValueError(f"`params`: {name} has no parameter {key!r}.{_nearest(key, accepted)}")
    # An unseeded model would predict differently after a restart.
    seed = {"seed": 0} if "seed" in accepted else {}
    args = _value(spec.get("args") or [], nominal)
    arguments = seed | {key: _value(value, nominal) for key, value in params.items()}
    if nominal and "nominal_attributes" in accepted:
        arguments["nominal_attributes"] = arguments.get("nominal_attributes") or nominal
    try:
        built = kind(*args, **arguments)
        # An ensemble such as SRPClassifier makes a tree of its own when it is given none.
        inner = getattr(built, "model", None) if nominal and not args else None
        if inner is not None and getattr(inner, "nominal_attributes", True) is None:
            built = kind(**arguments | {"model": inner.clone({"nominal_attributes": nominal})})
    except Exception as error:
        raise ValueError(f"`params`: {name} refused them: {error}") from None
    _seed_parts(built)
    return built


def _seed_parts(model: object) -> None:
    """Some models, such as the nearest neighbours, make an unseeded helper by default."""
    for part in getattr(model, "__dict__", {}).values():
        if isinstance(part, base.Base):
            if getattr(part, "seed", 0) is None and isinstance(
                rng := getattr(part, "_rng", None), random.Random
            ):
                vars(part)["seed"] = 0
                rng.seed(0)
            _seed_parts(part)


def _value(value: Any, nominal: list[str] | None) -> Any:
    if isinstance(value, list):
        return [_value(item, nominal) for item in value]
    return _build(value, nominal) if isinstance(value, dict) and "model" in value else value


def _find(name: str) -> type:
    package, *path = name.removeprefix("river.").split(".")
    if package not in _PACKAGES or not path:
        hint = _nearest(package, _PACKAGES) or " Write it like tree.HoeffdingTreeClassifier."
        raise ValueError(f"`model`: {name!r} is not in one of river's model packages.{hint}")
    resolved: Any = importlib.import_module(f"river.{package}")
    for part in path:
        public = [member for member in dir(resolved) if not member.startswith("_")]
        if part not in public or not inspect.ismodule(resolved):
            raise ValueError(f"`model`: river has no {name!r}.{_nearest(part, public)}")
        resolved = getattr(resolved, part)
        home = (
            resolved.__name__ if inspect.ismodule(resolved) else getattr(resolved, "__module__", "")
        )
        if not any(f"{home}.".startswith(f"river.{allowed}.") for allowed in _PACKAGES):
            raise ValueError(f"`model`: {name!r} is not one of river's estimators or helpers")
    if not inspect.isclass(resolved):
        raise ValueError(f"`model`: {name!r} is not a class")
    return resolved


def _nearest(name: str, choices: Iterable[str]) -> str:
    near = difflib.get_close_matches(name, list(choices), n=1)
    return f" Did you mean {near[0]!r}?" if near else ""
