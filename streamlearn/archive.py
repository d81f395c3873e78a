"""The checkpoint file: a zip of one JSON manifest and plain arrays, each with its CRC-32."""

import contextlib
import io
import json
import zipfile
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import msgspec
import numpy as np

from streamlearn import __version__
from streamlearn.aliases import Json, JsonObject, State
from streamlearn.columnar.arrays import Array
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.contracts.frozen import Frozen
from streamlearn.parts import FROZEN_KIND, Part, PartFolder

FORMAT = 3
_MANIFEST = "manifest.json"


class Damaged(Exception):
    """The file is not a whole checkpoint."""


def write(
    file: IO[bytes], state: State | msgspec.Struct, folder: PartFolder | None = None
) -> list[Part]:
    """Returns the parts in `folder` that it names. With no folder, it holds their content."""
    writer = _ManifestWriter(folder)
    content = writer.encode(state)
    manifest = {
        "format": FORMAT,
        "streamlearn": __version__,
        "parts": [part.name for part in writer.parts],
        "state": content,
    }
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_MANIFEST, json.dumps(manifest))
        for number, array in enumerate(writer.arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    return writer.parts


def read(content: bytes, source: object, folder: PartFolder | None = None) -> State:
    """With its `format`, as it was written. `source` names it in messages."""
    with _opened(content, source) as (archive, manifest):
        if (name := archive.testzip()) is not None:
            raise Damaged(f"the checksum of {name} is wrong")
        state = _ManifestReader(archive, folder or PartFolder()).decode(manifest["state"])
        return dict(state, format=manifest["format"])


class Outline(NamedTuple):
    time: float
    parts: frozenset[str]
    revision: int


def outline(content: bytes, source: object) -> Outline:
    with _opened(content, source) as (_, manifest):
        state = manifest["state"]
        return Outline(
            state["time"], frozenset(manifest.get("parts", ())), state.get("revision", 0)
        )


@contextlib.contextmanager
def _opened(content: bytes, source: object) -> Iterator[tuple[zipfile.ZipFile, JsonObject]]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["format"] > FORMAT:
                raise StreamlearnError(
                    f"{source} has checkpoint format {manifest['format']}, from streamlearn "
                    f"{manifest['streamlearn']}. This version reads up to {FORMAT}: upgrade it."
                )
            yield archive, manifest
    except (MemoryError, StreamlearnError, Damaged):
        raise
    # Damage to a zip's own records surfaces as almost any kind of error.
    except Exception as error:
        raise Damaged(str(error)) from None


class _ManifestWriter:
    """Makes JSON. What JSON would change or cannot hold is wrapped in a `$` object."""

    def __init__(self, folder: PartFolder | None) -> None:
        self._folder = folder
        self.arrays: list[Array] = []
        self.parts: list[Part] = []

    def encode(self, value: object) -> Json:
        if value is None or isinstance(value, str | bool | int | float):
            return value
        if isinstance(value, msgspec.Struct):
            return self.encode(msgspec.structs.asdict(value))
        if isinstance(value, Part):
            return self._part(value)
        if isinstance(value, Frozen):
            return self._frozen(value)
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, bytes):
            return {"$bytes": self.encode(np.frombuffer(value, np.uint8))}
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self.arrays.append(value)
            return {"$array": len(self.arrays) - 1}
        if isinstance(value, list):
            return list(map(self.encode, value))
        if isinstance(value, tuple):
            return {"$tuple": self.encode(list(value))}
        if not isinstance(value, dict):
            raise StreamlearnError(
                f"A `get_state` returned a {type(value).__name__}. It may hold only JSON values, "
                "tuples, bytes and numeric arrays."
            )
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: self.encode(item) for key, item in value.items()}
        return {"$items": [[self.encode(key), self.encode(item)] for key, item in value.items()]}

    def _part(self, part: Part) -> Json:
        if self._folder is None:
            return {"$file": part.kind, "content": self.encode(part.read())}
        if part.folder is not self._folder:
            part = self._folder.add(part.kind, part.read())
        part.keep()
        self.parts.append(part)
        return {"$part": [part.name, part.checksum]}

    def _frozen(self, frozen: Frozen) -> Json:
        if self._folder is None:
            return {"$frozen": self.encode(frozen.get())}
        if not (isinstance(frozen.place, Part) and frozen.place.folder is self._folder):
            file = io.BytesIO()
            write(file, {"frozen": frozen.get()})
            _store(frozen, self._folder.add(FROZEN_KIND, file.getbuffer()))
        return {"$frozen": self.encode(frozen.place)}


def _store(frozen: Frozen, part: Part) -> Frozen:
    frozen.move(part, lambda: read(part.read(), part.path)["frozen"])
    return frozen


class _ManifestReader:
    def __init__(self, archive: zipfile.ZipFile, folder: PartFolder) -> None:
        self._archive = archive
        self._folder = folder

    def _array(self, name: str) -> Any:
        try:
            with self._archive.open(name) as member:
                return np.lib.format.read_array(member, allow_pickle=False)
        # In Python 3.11, parsing a header can fail while another thread parses anything.
        except SystemError:
            return self._array(name)

    def decode(self, value: Json) -> Any:
        if isinstance(value, list):
            return list(map(self.decode, value))
        if not isinstance(value, dict):
            return value
        if "$array" in value:
            return self._array(f"{value['$array']}.npy")
        if "$part" in value:
            return self._folder.saved(*value["$part"])
        if "$file" in value:
            return self._folder.add(value["$file"], self.decode(value["content"]))
        if "$frozen" in value:
            content = self.decode(value["$frozen"])
            return _store(Frozen({}), content) if isinstance(content, Part) else Frozen(content)
        if "$bytes" in value:
            return self.decode(value["$bytes"]).tobytes()
        if "$tuple" in value:
            return tuple(self.decode(value["$tuple"]))
        if "$items" in value:
            return dict(self.decode(value["$items"]))
        return {key: self.decode(item) for key, item in value.items()}
