"""The kinds of value that settings take, as users type them."""

import contextlib
import re
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator

from streamlearn.aliases import Json
from streamlearn.text.durations import parse_duration, spelled_duration


class Span(NamedTuple):
    """A length of stream: seconds of event time, or a number of events."""

    amount: float
    in_time: bool

    def __str__(self) -> str:
        return spelled_duration(self.amount) if self.in_time else f"{self.amount:,.0f} events"


def as_text(value: object) -> object:
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value) if isinstance(value, int | float | str) else value


def as_keyword(value: object) -> object:
    return value.strip().lower().replace("-", "_") if isinstance(value, str) else value


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | int | float) else value


def _seconds(value: object) -> float:
    return 0.0 if str(value) == "0" else parse_duration(str(value))


def _span(value: object) -> Span:
    is_count = str(value).strip().isdecimal()
    return Span(int(str(value)), False) if is_count else Span(parse_duration(str(value)), True)


def _date_format(value: str) -> str:
    if "%" in value:
        # Raises for a directive that there is not.
        with contextlib.suppress(re.error):
            datetime.strptime(datetime(2024, 3, 1, tzinfo=UTC).strftime(value), value)
            return value
    if (name := str(as_keyword(value))) not in DATE_FORMATS:
        raise ValueError(f"should be a pattern such as %Y%m, or one of {', '.join(DATE_FORMATS)}")
    return name


DATE_FORMATS = ("unix", "compact", "excel", "unix_days", "julian", "dotnet_ticks", "filetime")
Name = Annotated[str, BeforeValidator(as_text)]
Names = Annotated[list[Name], BeforeValidator(_listed)]
DateFormat = Annotated[Name, AfterValidator(_date_format)]
Seconds = Annotated[float, PlainValidator(_seconds, json_schema_input_type=str)]
SpanSetting = Annotated[Span, PlainValidator(_span, json_schema_input_type=str | int)]
AnyCase = BeforeValidator(as_keyword)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def about(description: str, default: object = ..., **limits: Json) -> Any:
    return Field(default, description=description, validate_default=True, **limits)
