"""The fields that a config takes from around a message: its key, its time and its headers."""

import re
from collections.abc import Iterable

from streamlearn.config.settings import PredictionKeys, Settings

_NAME = re.compile(r"_key(\..+)?|_timestamp|_headers\..+")


def named_message_fields(
    settings: Settings, needed: Iterable[str], extras: PredictionKeys
) -> list[str]:
    join = settings.label.join
    named = [settings.id, settings.time, settings.label.column, *needed, *settings.features.columns]
    named += [join.id, join.time] if join else []
    named += extras.include
    return list(dict.fromkeys(name for name in named if name and _NAME.fullmatch(name)))


def as_non_features(settings: Settings, names: Iterable[str]) -> Settings:
    """They are features only if `features.columns` lists them."""
    ignored = {
        "_key" if name.startswith("_key") else name: "ignore"
        for name in names
        if name not in (settings.id, settings.time) or "." in name
    }
    features = settings.features.model_copy(update={"columns": ignored | settings.features.columns})
    return settings.model_copy(update={"features": features})
