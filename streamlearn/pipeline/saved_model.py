"""Saves and restores a learner: by its own `get_state`, or else by pickle."""

import copy
import functools
import importlib.metadata
import io
import logging
import pickle
import pkgutil
import sys
from typing import TypeVar, cast

import msgspec

from streamlearn.aliases import Json
from streamlearn.contracts.errors import LearnerError, StreamlearnError
from streamlearn.contracts.estimator import HasState

Model = TypeVar("Model")
log = logging.getLogger("streamlearn")


class Pickled(msgspec.Struct):
    pickle: bytes
    package: str
    versions: dict[str, str]
    moved: dict[str, str] = {}
    """What to unpickle in place of a `module:Class`, or of every class in a `module`."""


class SavedModel(msgspec.Struct):
    code: str | None
    """A digest of the plugin's source."""
    state: Json = None
    """What its `get_state` returned, if it has one."""
    pickled: Pickled | None = None
    version: int = 1
    """The plugin's `state_version`."""


@functools.cache
def _versions() -> dict[str, str]:
    python = ".".join(map(str, sys.version_info[:2]))
    return {"python": python} | {n: importlib.metadata.version(n) for n in ("river", "numpy")}


def _package_of(learner: object) -> str:
    return type(learner).__module__.partition(".")[0]


def version_of(plugin: object) -> int:
    return int(getattr(type(plugin), "state_version", 1))


def migrated(plugin: object, state: Json, version: int) -> Json:
    """A state that was saved at that version, brought up to the plugin's own a step at a time."""
    wanted = version_of(plugin)
    migrate = getattr(plugin, "migrate_state", None)
    if version > wanted or (version < wanted and not migrate):
        lack = "" if version > wanted else " and no `migrate_state`"
        raise StreamlearnError(
            f"its state has version {version}, and {type(plugin).__name__} has "
            f"`state_version` {wanted}{lack}"
        )
    for earlier in range(version, wanted):
        assert migrate
        if (state := migrate(state, earlier)) is None:
            raise StreamlearnError(f"`migrate_state` returned nothing for version {earlier}")
    return state


def capture(learner: object, name: str, code: str | None) -> SavedModel:
    try:
        if isinstance(learner, HasState):
            return SavedModel(code, learner.get_state(), version=version_of(learner))
        pickled = Pickled(pickle.dumps(learner), _package_of(learner), _versions())
        return SavedModel(code, pickled=pickled, version=version_of(learner))
    except Exception as error:
        raise LearnerError(
            f"The learner {name!r} cannot be saved. It must pickle, or have `get_state` and "
            "`set_state`."
        ) from error


def copy_of(model: Model) -> Model:
    try:
        return cast(Model, pickle.loads(pickle.dumps(model)))
    # A session may hold a learner that cannot be pickled, and `deepcopy` is several times slower.
    except Exception:
        return copy.deepcopy(model)


def restore(fresh: Model, saved: SavedModel, name: str, code: str | None) -> Model:
    """`fresh` is a new learner of the same kind. Returns it, or its replacement."""
    if saved.code != code and saved.version == version_of(fresh):
        log.warning(
            "The code of learner %r has changed since the checkpoint. Its saved model is loaded "
            "into the new code; to learn from scratch instead, run with --fresh.",
            name,
        )
    pickled = saved.pickled
    if pickled and pickled.versions != _versions():
        log.warning("%r was pickled with %s, and now has %s.", name, pickled.versions, _versions())
    try:
        if pickled is None:
            cast(HasState, fresh).set_state(migrated(fresh, saved.state, saved.version))
            return fresh
        model = _Unpickler(pickled, _package_of(fresh)).load()
        if saved.version != version_of(fresh):
            model.__dict__ = migrated(fresh, vars(model), saved.version)
        return cast(Model, model)
    except Exception as error:
        raise StreamlearnError(
            f"The saved model of learner {name!r} does not load ({type(error).__name__}: {error}). "
            "Go back to the code that saved it, give the learner a new `name`, or run with --fresh."
        ) from None


class _Unpickler(pickle.Unpickler):
    """Finds a plugin's classes by name in its present package, wherever they used to live."""

    def __init__(self, pickled: Pickled, new_package: str) -> None:
        super().__init__(io.BytesIO(pickled.pickle))
        self._moved = pickled.moved
        self._old = pickled.package
        self._new = new_package

    def find_class(self, module: str, name: str) -> object:
        if replacement := self._moved.get(f"{module}:{name}") or self._moved.get(module):
            return pkgutil.resolve_name(replacement)
        package, dot, rest = module.partition(".")
        if package == self._old:
            loaded = [key for key in list(sys.modules) if key.partition(".")[0] == self._new]
            for candidate in (self._new + dot + rest, *loaded):
                if hasattr(sys.modules.get(candidate), name.partition(".")[0]):
                    return super().find_class(candidate, name)
        return super().find_class(module, name)
