"""The checkpoint file: a zip of one JSON manifest and plain arrays, each with its CRC-32."""

import io
import json
import zipfile
from typing import IO, Any

import numpy as np

from streamlearn import __version__
from streamlearn.aliases import Json, State
from streamlearn.columnar.arrays import Array
from streamlearn.contracts.errors import StreamlearnError

FORMAT = 2
_MANIFEST = "manifest.json"


class Damaged(Exception):
    """The file is not a whole checkpoint."""


def write(file: IO[bytes], state: State) -> None:
    arrays: list[Array] = []
    content = {key: value for key, value in state.items() if key != "format"}
    manifest = {"format": FORMAT, "streamlearn": __version__, "state": _encode(content, arrays)}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_MANIFEST, json.dumps(manifest))
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read(content: bytes, source: object) -> State:
    """With its `format`, as it was written. `source` names it in messages."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if (name := archive.testzip()) is not None:
                raise Damaged(f"the checksum of {name} is wrong")
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["format"] > FORMAT:
                raise StreamlearnError(
                    f"{source} has checkpoint format {manifest['format']}, from streamlearn "
                    f"{manifest['streamlearn']}. This version reads up to {FORMAT}: upgrade it."
                )
            return dict(_decode(manifest["state"], archive), format=manifest["format"])
    except (MemoryError, StreamlearnError, Damaged):
        raise
    # Damage to a zip's own records surfaces as almost any kind of error.
    except Exception as error:
        raise Damaged(str(error)) from None


def _encode(value: object, arrays: list[Array]) -> Json:
    """JSON for the value. What JSON would change or cannot hold is wrapped in a `$` object."""
    if value is None or isinstance(value, str | bool | int | float):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, bytes):
        return {"$bytes": _encode(np.frombuffer(value, np.uint8), arrays)}
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        arrays.append(value)
        return {"$array": len(arrays) - 1}
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"$tuple": _encode(list(value), arrays)}
    if not isinstance(value, dict):
        raise StreamlearnError(
            f"A `get_state` returned a {type(value).__name__}. It may hold only JSON values, "
            "tuples, bytes and numeric arrays."
        )
    if all(isinstance(key, str) and not key.startswith("$") for key in value):
        return {key: _encode(item, arrays) for key, item in value.items()}
    return {
        "$items": [[_encode(key, arrays), _encode(item, arrays)] for key, item in value.items()]
    }


def _decode(value: Json, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return [_decode(item, archive) for item in value]
    if not isinstance(value, dict):
        return value
    if "$array" in value:
        with archive.open(f"{value['$array']}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)
    if "$bytes" in value:
        return _decode(value["$bytes"], archive).tobytes()
    if "$tuple" in value:
        return tuple(_decode(value["$tuple"], archive))
    if "$items" in value:
        return dict(_decode(value["$items"], archive))
    return {key: _decode(item, archive) for key, item in value.items()}
