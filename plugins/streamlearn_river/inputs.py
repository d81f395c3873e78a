"""Chooses the encoding that a river model can use without preprocessing."""

from typing import Any

_TAKE_RAW = ("tree", "forest", "rules", "dummy", "feature_extraction", "compose")
_RAW_CLASSES = (
    "CategoricalNB",
    "CategoryAware",
    "OneHotEncoder",
    "OrdinalEncoder",
    "FeatureHasher",
    "StatImputer",
    "PreviousImputer",
)
_COUNTING_CLASSES = ("MultinomialNB", "BernoulliNB", "ComplementNB")
_NUMBERS_ONLY = ("AMF", "Mondrian", "SGT", "Regressor")
_WRAPPED = ("model", "classifier", "regressor", "models")


def input_for(model: Any) -> str:
    name = type(model).__name__
    package = type(model).__module__.split(".")[1]
    if name == "Pipeline":
        return input_for(next(iter(model.steps.values())))
    if name in _COUNTING_CLASSES:
        return "binary"
    if package in _TAKE_RAW or name in _RAW_CLASSES:
        # Regression trees fit linear models in their leaves.
        return "numeric" if any(part in name for part in (*_NUMBERS_ONLY, "AMRules")) else "raw"
    for attribute in _WRAPPED:
        if (inner := getattr(model, attribute, None)) is not None:
            members = list(inner) if attribute == "models" else [inner]
            wanted = {input_for(member) for member in members}
            return wanted.pop() if len(wanted) == 1 else "numeric"
    return "numeric"
