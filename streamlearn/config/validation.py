"""Words pydantic's findings as problems in a config."""

import typing
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from streamlearn.aliases import Json
from streamlearn.config.document import Document, Place
from streamlearn.text.wording import did_you_mean, quote, suggest

Model = TypeVar("Model", bound=BaseModel)
_SECRET_WORDS = ("password", "token", "secret", "security")


def validated(model: type[Model], value: Json, place: Place, document: Document) -> Model | None:
    try:
        return model.model_validate(without_nulls(value))
    except ValidationError as error:
        report(error, model, value, place, document)
        return None


def without_nulls(value: Json) -> Json:
    """A key with no value takes its default. A component's own `params` keep their nulls."""
    if not isinstance(value, dict):
        return value
    return {k: v if k == "params" else without_nulls(v) for k, v in value.items() if v is not None}


def report(
    error: ValidationError, kind: object, value: Json, place: Place, document: Document
) -> None:
    for details in error.errors():
        inner = _within(value, details["loc"], keeps_last=details["type"] == "missing")
        message = details["msg"].removeprefix("Value error, ").rstrip(".")
        if details["type"] == "extra_forbidden":
            message = f"unknown key. {suggest(inner[-1], _keys(kind, inner[:-1]))}"
        elif details["type"] == "missing":
            message = "this key is required."
        elif details["type"] in ("model_type", "dict_type"):
            message = "should be a mapping, such as {key: value}."
        elif details["type"] == "value_error":
            message += "."
        else:
            message = message.removeprefix("Input ") + _received(details, (*place, *inner))
        document.complain((*place, *inner), message)


def _received(details: ErrorDetails, place: Place) -> str:
    given = details["input"]
    if isinstance(given, dict | list) or any(word in str(place) for word in _SECRET_WORDS):
        return "."
    choices = str(details.get("ctx", {}).get("expected", "")).split("'")[1::2]
    return f", not {quote(str(given))}. {did_you_mean(given, choices)}".rstrip()


def _within(value: Json, location: Place, keeps_last: bool) -> Place:
    """The part of pydantic's location that is in the config: it also names members of unions."""
    inner: Place = ()
    for part in location[:-1] if keeps_last else location:
        is_item = isinstance(value, list) and isinstance(part, int) and part < len(value)
        if is_item or (isinstance(value, dict) and part in value):
            inner = (*inner, part)
            value = value[part]
    return inner + location[-1:] * keeps_last


def section_in(annotation: object) -> type[BaseModel] | None:
    for kind in (annotation, *typing.get_args(annotation)):
        if isinstance(kind, type) and not typing.get_args(kind) and issubclass(kind, BaseModel):
            return kind
    return None


def _keys(kind: object, place: Place) -> list[str]:
    model = section_in(kind)
    if model and place and (field := model.model_fields.get(str(place[0]))):
        return _keys(field.annotation, place[1:])
    return list(model.model_fields) if model else []
