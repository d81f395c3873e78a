"""Kafka Connect's JSON envelope, whose schema says which values are decimals and dates."""

import base64
import functools
from collections.abc import Callable, Mapping
from datetime import datetime

import msgspec

from streamlearn.aliases import Json, JsonObject
from streamlearn.formats.connect_values import (
    VARIABLE_SCALE_DECIMAL,
    date_of,
    decimal_of,
    moment_of,
)

Convert = Callable[[Json], Json]
_CONNECT = "org.apache.kafka.connect.data."
_DEBEZIUM = "io.debezium.time."
# Microseconds in each unit.
_MOMENTS = {
    _CONNECT + "Timestamp": 1e3,
    _DEBEZIUM + "Timestamp": 1e3,
    _DEBEZIUM + "MicroTimestamp": 1,
    _DEBEZIUM + "NanoTimestamp": 1e-3,
}
_TIMES = {
    _CONNECT + "Time": 1e3,
    _DEBEZIUM + "Time": 1e3,
    _DEBEZIUM + "MicroTime": 1,
    _DEBEZIUM + "NanoTime": 1e-3,
}
_DATES = (_CONNECT + "Date", _DEBEZIUM + "Date")


class _Envelope(msgspec.Struct, forbid_unknown_fields=True):
    schema: msgspec.Raw
    payload: msgspec.Raw


_ENVELOPES = msgspec.json.Decoder(_Envelope)


def payload_of(raw: bytes, decode: Callable[[bytes], Json]) -> Json:
    """What an envelope holds. A message without one is taken as it is."""
    try:
        envelope = _ENVELOPES.decode(raw)
    except (msgspec.DecodeError, RecursionError):
        return decode(raw)
    # The schema is most of the message, and seldom changes, so it is parsed once.
    convert = _converter_of(bytes(envelope.schema))
    payload = decode(bytes(envelope.payload))
    return convert(payload) if convert and payload is not None else payload


@functools.lru_cache(64)
def _converter_of(schema: bytes) -> Convert | None:
    return _converter(msgspec.json.decode(schema) or {})


def _converter(schema: JsonObject) -> Convert | None:
    """None where values need no change."""
    name = schema.get("name")
    if name == _CONNECT + "Decimal":
        return functools.partial(_decimal, scale=schema["parameters"]["scale"])
    if name == VARIABLE_SCALE_DECIMAL:
        return lambda value: _decimal(value["value"], value["scale"])
    if name in _DATES:
        return lambda days: date_of(int(days))
    if name in _MOMENTS:
        return lambda count: _moment(count, _MOMENTS[name])
    if name in _TIMES:
        return lambda count: _moment(count, _TIMES[name]).time()
    if schema.get("type") == "struct":
        fields = {
            field["field"]: convert for field in schema["fields"] if (convert := _converter(field))
        }
        return functools.partial(_struct, fields) if fields else None
    if inner := _converter(schema.get("items") or schema.get("values") or {}) if schema else None:
        return functools.partial(_each, inner)
    return None


def _decimal(value: Json, scale: Json) -> Json:
    """With `decimal.format=NUMERIC` it is a number already."""
    if type(value) is not str:
        return value
    return decimal_of(base64.b64decode(value), int(scale))


def _moment(count: Json, microseconds: float) -> datetime:
    return moment_of(int(count) * int(microseconds) if microseconds >= 1 else int(count) // 1000)


def _struct(fields: Mapping[str, Convert], value: JsonObject) -> JsonObject:
    return value | {
        name: convert(value[name])
        for name, convert in fields.items()
        if value.get(name) is not None
    }


def _each(convert: Convert, values: Json) -> Json:
    if isinstance(values, dict):
        return _struct(dict.fromkeys(values, convert), values)
    return [None if element is None else convert(element) for element in values]
