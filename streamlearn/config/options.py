"""A component's options, read from its constructor's signature and docstring."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from streamlearn.aliases import Json, JsonObject
from streamlearn.config.document import Document, Place, natural
from streamlearn.config.validation import report, section_in
from streamlearn.contracts.hooks import Factory
from streamlearn.text.wording import suggest

REQUIRED = inspect.Parameter.empty
_BY_DEFAULT = {bool: bool, int: int | float, float: float, str: str}


@dataclass(frozen=True)
class Option:
    name: str
    annotation: Any
    default: object

    def adapter(self) -> TypeAdapter[object]:
        try:
            return TypeAdapter(self.annotation)
        except PydanticUserError:
            return TypeAdapter(self.annotation, config=ConfigDict(arbitrary_types_allowed=True))


class Options:
    def __init__(self, factory: Factory) -> None:
        self.factory = factory
        try:
            parameters = list(inspect.signature(factory).parameters.values())
        except ValueError:
            parameters = []
        self.takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
        self.by_name = {
            p.name: Option(p.name, self._annotation(p), p.default)
            for p in parameters
            if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
        }

    def _annotation(self, parameter: inspect.Parameter) -> Any:
        annotation = parameter.annotation
        if isinstance(annotation, str):
            try:
                annotation = eval(annotation, vars(sys.modules[self.factory.__module__]))
            except Exception:
                annotation = REQUIRED
        return (
            _BY_DEFAULT.get(type(parameter.default), Any) if annotation is REQUIRED else annotation
        )

    def help(self) -> tuple[str, dict[str, str]]:
        """The summary, and the description of each option."""
        import docstring_parser

        texts = [self.factory.__doc__]
        if inspect.isclass(self.factory) and "__init__" in vars(self.factory):
            texts.append(self.factory.__init__.__doc__)
        parsed = [docstring_parser.parse(text or "") for text in texts]
        described = {p.arg_name: p.description or "" for doc in parsed for p in doc.params}
        flowing = {name: " ".join(text.split()) for name, text in described.items()}
        return parsed[0].short_description or "", flowing

    def check(
        self, given: Mapping[str, Json], place: Place, document: Document, others: Iterable[str]
    ) -> JsonObject | None:
        """The constructor's arguments, or None after complaining. `others` are the host's keys."""
        arguments: JsonObject = {}
        for name, value in given.items():
            if name in self.by_name:
                arguments |= _checked(self.by_name[name], value, (*place, name), document)
            elif self.takes_any:
                arguments[name] = natural(value)
            else:
                hint = suggest(name, [*self.by_name, *others])
                document.complain((*place, name), f"unknown key. {hint}")
        missing = [
            o.name for o in self.by_name.values() if o.default is REQUIRED and o.name not in given
        ]
        for name in missing:
            document.complain((*place, name), "this key is required.")
        return None if missing or len(arguments) < len(given) else arguments

    def build(self, arguments: JsonObject, place: Place, document: Document) -> object:
        """A trial instance, or None after complaining. An error may start with `option`."""
        try:
            return self.factory(**arguments)
        except Exception as error:
            message = str(error) if isinstance(error, ValueError) else repr(error)
            if (named := re.match(r"`(\w+)(?:\.([^`]+))?`:? ", message)) and named[
                1
            ] in self.by_name:
                place = (*place, *filter(None, named.groups()))
                message = message[named.end() :]
            document.complain(place, message if message.endswith((".", "?")) else message + ".")
            return None

    def defaults(self) -> JsonObject:
        return {o.name: o.default for o in self.by_name.values() if o.default is not REQUIRED}

    def not_default(self, arguments: Mapping[str, Json]) -> JsonObject:
        defaults = {name: option.default for name, option in self.by_name.items()}
        return {k: v for k, v in arguments.items() if k not in defaults or defaults[k] != v}


def _checked(option: Option, value: Json, place: Place, document: Document) -> JsonObject:
    """Bare text is tried as a number or boolean first, and as text if the option refuses that."""
    if value is None and option.default is not REQUIRED and option.annotation is not Any:
        try:
            return {option.name: option.adapter().validate_python(None)}
        except ValidationError:
            return {option.name: option.default}
    adapter = option.adapter()
    try:
        checked = adapter.validate_python(
            value if section_in(option.annotation) else natural(value)
        )
    except ValidationError:
        try:
            checked = adapter.validate_python(value)
        except ValidationError as error:
            report(error, option.annotation, value, place, document)
            return {}
    if isinstance(checked, BaseModel):
        paths = {
            key: document.resolve(item, (*place, key))
            for key, item in checked
            if isinstance(item, Path)
        }
        checked = checked.model_copy(update=paths)
    return {option.name: document.resolve(checked, place) if isinstance(checked, Path) else checked}
