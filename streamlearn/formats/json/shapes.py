"""Names the shape of a JSON file that is one table, and not a series of records."""

from collections.abc import Collection

import pydantic_core

from streamlearn.aliases import Json
from streamlearn.text.folding import fold
from streamlearn.text.wording import quote

_LOOKED_AT = 1 << 18
_AS_RECORDS = "Write one object for each record, as `to_json(orient='records', lines=True)` does."


def table_shape(head: bytes, required: Collection[str]) -> str | None:
    """What the first value is, with advice, if it is a whole table. It may be cut short."""
    try:
        value = pydantic_core.from_json(head[:_LOOKED_AT], allow_partial=True)
    except ValueError:
        return None
    if isinstance(value, list):
        has_lists = value and all(isinstance(row, list) for row in value)
        return f"an array of arrays, with no field names. {_AS_RECORDS}" if has_lists else None
    if not isinstance(value, dict) or not value or _is_a_record(value, required):
        return None
    if {"columns", "data"} <= value.keys() or ({"columns", "index"} <= value.keys()):
        return f"a table as pandas writes it with orient='split'. {_AS_RECORDS}"
    for name, own in value.items():
        if isinstance(own, list) and own and all(isinstance(row, dict) for row in own):
            return (
                f"one object, with its records under {quote(name)}. Take them out, as `jq -c "
                f"'.{name}[]'` does."
            )
    parts = list(value.values())
    if not all(isinstance(own, dict | list) for own in parts) or len(parts[0]) < 2:
        return None
    if isinstance(parts[0], dict) and set(map(fold, required)) & set(map(fold, parts[0])):
        return f"a table by row name, as pandas writes it with orient='index'. {_AS_RECORDS}"
    return f"a table by column, as pandas' `to_json()` writes it by default. {_AS_RECORDS}"


def _is_a_record(value: dict[str, Json], required: Collection[str]) -> bool:
    """Whether it has a single value for a field that the config needs."""
    for name in required:
        found: Json = value
        for part in [name] if name in value else name.split("."):
            found = (
                {fold(key): own for key, own in found.items()}.get(fold(part), [])
                if isinstance(found, dict)
                else []
            )
        if not isinstance(found, dict | list):
            return True
    return not required
