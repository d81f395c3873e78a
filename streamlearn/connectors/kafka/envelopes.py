"""Takes events out of the envelopes that Debezium and others put them in."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.records import Records
from streamlearn.contracts.format import Expectations
from streamlearn.contracts.table import DELETED
from streamlearn.formats.connect_values import moment_of
from streamlearn.text.folding import fold
from streamlearn.text.wording import quote

log = logging.getLogger("streamlearn")
# By the `unwrap` that reads it: a field that gives it away, and where the event lies.
_SIGNS = (
    ("debezium", "payload.source.connector", "payload."),
    ("debezium", "source.connector", "after."),
    ("connect", "schema.type", "payload."),
    ("connect", "__op", "__op"),
    ("connect", "__deleted", "__deleted"),
)


class Unwrapper:
    def __init__(self, unwrap: str, expected: Expectations, table_key: Sequence[str]) -> None:
        self._unwrap = unwrap
        self._table_key = table_key
        self._label = fold(expected.joined_label or "\0")
        self._no_label = {"", *map(fold, expected.missing)}

    def events_in(self, message: Json) -> list[Json]:
        """Nothing, for a message that is skipped. Raises ValueError for one of another shape."""
        if message is None:
            return []
        if self._unwrap in ("connect", "debezium") and _is_flattened(message):
            return self._of_change(_unflattened(message))
        if self._unwrap == "connect":
            return [message]
        if self._unwrap == "debezium":
            return self._of_change(message)
        for part in (
            [self._unwrap]
            if isinstance(message, dict) and self._unwrap in message
            else self._unwrap.split(".")
        ):
            if not isinstance(message, dict) or part not in message:
                raise ValueError(f"the message has no field {quote(self._unwrap)} to unwrap")
            message = message[part]
        return [] if message is None else [message]

    def _of_change(self, change: Json) -> list[Json]:
        if not isinstance(change, dict) or "op" not in change:
            raise ValueError(
                "it has no `op`, as Debezium's changes do. If it is already flat, set `unwrap: "
                "connect`, and have Debezium add `op` (add.fields), or each update is a new event"
            )
        if self._table_key:
            return self._of_a_table(change)
        if change["op"] not in ("c", "r", "u"):
            return []
        row = _row_in(change.get("after"))
        if row is None and change["op"] == "u":
            return []
        if row is None:
            raise ValueError("it creates a row, but its `after` holds no object")
        label = self._label_in(row)
        if change["op"] == "u":
            is_news = label is not None and label != self._label_in(
                _row_in(change.get("before")) or {}
            )
            return [row] if is_news else []
        # A row that is born with its label is an event, and then that event's label record.
        event = {name: value for name, value in row.items() if fold(name) != self._label}
        return [event] if label is None else [event, row]

    def _of_a_table(self, change: JsonObject) -> list[Json]:
        if change["op"] == "t":
            raise ValueError("it truncates the table, which is not done here: delete each row")
        if change["op"] == "d":
            deleted = _row_in(change.get("before")) or _row_in(change.get("after")) or {}
            return [deletion_of(deleted, self._table_key)]
        if change["op"] not in ("c", "r", "u"):
            return []
        if (row := _row_in(change.get("after"))) is None:
            raise ValueError("it changes a row, but its `after` holds no object")
        return [row]

    def _label_in(self, row: JsonObject) -> Json:
        label = next((value for name, value in row.items() if fold(name) == self._label), None)
        return None if fold(str(label)) in self._no_label else label


def deletion_of(row: JsonObject, table_key: Sequence[str]) -> JsonObject:
    """With only its key, since a database may give zeros for the rest of a deleted row."""
    heads = {fold(name) for key in table_key for name in (key, key.partition(".")[0])}
    return {name: value for name, value in row.items() if fold(name) in heads} | {DELETED: True}


def _is_flattened(message: Json) -> bool:
    return isinstance(message, dict) and ("__op" in message or "__deleted" in message)


def _unflattened(flat: JsonObject) -> JsonObject:
    """The change behind a row from Debezium's ExtractNewRecordState."""
    is_deleted = str(flat.get("__deleted")).lower() == "true"
    row = {name: value for name, value in flat.items() if name not in ("__op", "__deleted")}
    return {"op": "d" if is_deleted else flat.get("__op") or "c", "after": row}


def _row_in(value: Json) -> JsonObject | None:
    """MongoDB's connector gives a document as JSON text."""
    if type(value) is str:
        try:
            value = json.loads(value, object_hook=_without_mongo_wrapper)
        except (ValueError, RecursionError):
            return None
    return value if isinstance(value, dict) else None


def _without_mongo_wrapper(wrapper: JsonObject) -> Json:
    match wrapper:
        case {"$date": int(milliseconds)}:
            return moment_of(1000 * milliseconds)
        case {"$numberLong": digits} | {"$numberInt": digits}:
            return int(digits)
        case {"$numberDecimal": digits} | {"$numberDouble": digits}:
            return float(digits)
        case {"$oid": text} | {"$date": text} | {"$uuid": text}:
            return text
    return wrapper


def envelope_in(fields: list[str]) -> str | None:
    """The `unwrap` that records with these fields seem to need."""
    return next(
        (
            unwrap
            for unwrap, sign, inside in _SIGNS
            if sign in fields and any(field.startswith(inside) for field in fields)
        ),
        None,
    )


def without_envelopes(records: Records, expected: Expectations, is_a_table: bool) -> Records:
    """For a source with no `unwrap`. A config that reaches into the envelope is only warned."""
    for unwrap, sign, inside in _SIGNS:
        # Any table's row may say that it is deleted.
        if sign not in records.fields or (is_a_table and sign == DELETED):
            continue
        advice = f"the message is in an envelope: set the source's `unwrap: {unwrap}`"
        if any(name.startswith(inside) for name in (*expected.required, *expected.known)):
            log.warning("The envelope's own fields become features, as %s.", advice)
            return records
        is_inside = np.array([field.startswith(inside) for field in records.fields]).take(
            records.entry_field
        )
        has_sign = records.find(records.entry_field == records.fields.index(sign)) >= 0
        rows = np.flatnonzero(has_sign & (records.find(is_inside) >= 0)).tolist()
        records = replace(records, faults=dict.fromkeys(rows, advice) | records.faults)
    return records
