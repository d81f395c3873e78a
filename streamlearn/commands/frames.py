"""Records as a Python caller has them. No library of data frames need be installed."""

import importlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

from streamlearn.aliases import Json, JsonObject

Records = Any
"""A list of dicts, or a data frame of the kind that the caller gave."""
_READERS = {
    "polars": ("to_dicts", ()),
    "pyarrow": ("to_pylist", ()),
    "pandas": ("to_dict", ("records",)),
}


def library_of(records: object) -> str | None:
    """None unless they are a data frame."""
    return next((name for name, (method, _) in _READERS.items() if hasattr(records, method)), None)


def records_in(records: Iterable[object]) -> list[Json]:
    if isinstance(records, (dict, Mapping)):
        return [records]
    if library := library_of(records):
        method, arguments = _READERS[library]
        return list(getattr(records, method)(*arguments))
    return list(records)


def like(given: Records, rows: list[JsonObject], places: Iterable[int]) -> Records:
    """A frame for a frame. `places` are the rows of `given`, whose index a pandas frame keeps."""
    if isinstance(given, (dict, Mapping)) or not (name := library_of(given)):
        return rows
    library = importlib.import_module(name)
    flat = list(map(_flattened, rows))
    keys = dict.fromkeys(key for row in flat for key in row)
    columns = {key: [row.get(key) for row in flat] for key in keys}
    if name == "pandas":
        return library.DataFrame(columns, index=given.index[list(places)])
    # Their columns have one type, and the values in an explanation have several.
    if "explain" in columns:
        columns["explain"] = list(map(json.dumps, columns["explain"]))
    return library.DataFrame(columns, strict=False) if name == "polars" else library.table(columns)


def _flattened(row: JsonObject) -> JsonObject:
    """With the names that a CSV file of it would have."""
    flat: JsonObject = {}
    for key, value in row.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{inner}": item for inner, item in _flattened(value).items()}
        else:
            flat[key] = value
    return flat
