"""Saves and restores a learner: by its own `get_state`, or else by pickle."""

import copy
import functools
import importlib.metadata
import io
import logging
import pickle
import sys
from typing import TypeVar, cast

from streamlearn.aliases import State
from streamlearn.contracts.errors import LearnerError, StreamlearnError
from streamlearn.contracts.estimator import HasState
from streamlearn.learners.released_pickles import stand_in

Model = TypeVar("Model")
log = logging.getLogger("streamlearn")


@functools.cache
def _versions() -> dict[str, str]:
    python = ".".join(map(str, sys.version_info[:2]))
    return {"python": python} | {n: importlib.metadata.version(n) for n in ("river", "numpy")}


def _package_of(learner: object) -> str:
    return type(learner).__module__.partition(".")[0]


def capture(learner: object, name: str, code: str | None) -> State:
    try:
        if isinstance(learner, HasState):
            return {"state": learner.get_state(), "code": code}
        where = {"package": _package_of(learner), "versions": _versions()}
        return {"pickle": pickle.dumps(learner), "code": code, **where}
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


def restore(fresh: Model, saved: State, name: str, code: str | None) -> Model:
    """`fresh` is a new learner of the same kind. Returns it, or its replacement."""
    if saved["code"] != code:
        log.warning(
            "The code of learner %r has changed since the checkpoint. Its saved model is loaded "
            "into the new code; to learn from scratch instead, run with --fresh.",
            name,
        )
    if saved.get("versions", _versions()) != _versions():
        log.warning("%r was pickled with %s, and now has %s.", name, saved["versions"], _versions())
    try:
        if "state" in saved:
            cast(HasState, fresh).set_state(saved["state"])
            return fresh
        return cast(Model, _Unpickler(saved["pickle"], saved["package"], _package_of(fresh)).load())
    except Exception as error:
        raise StreamlearnError(
            f"The saved model of learner {name!r} does not load ({type(error).__name__}: {error}). "
            "Go back to the code that saved it, give the learner a new `name`, or run with --fresh."
        ) from None


class _Unpickler(pickle.Unpickler):
    """Finds a plugin's classes by name in its present package, wherever they used to live."""

    def __init__(self, data: bytes, old_package: str, new_package: str) -> None:
        super().__init__(io.BytesIO(data))
        self._old = old_package
        self._new = new_package

    def find_class(self, module: str, name: str) -> object:
        if replacement := stand_in(module):
            return replacement
        package, dot, rest = module.partition(".")
        if package == self._old:
            loaded = [key for key in list(sys.modules) if key.partition(".")[0] == self._new]
            for candidate in (self._new + dot + rest, *loaded):
                if hasattr(sys.modules.get(candidate), name.partition(".")[0]):
                    return super().find_class(candidate, name)
        return super().find_class(module, name)
