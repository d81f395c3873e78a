"""Saves and restores a learner: by its own `get_state`, or else by pickle."""

import functools
import importlib.metadata
import io
import logging
import pickle
import sys
from typing import Any

from streamlearn.contracts.arrays import State
from streamlearn.contracts.errors import LearnerError, StreamlearnError

log = logging.getLogger("streamlearn")


@functools.cache
def _versions() -> dict[str, str]:
    python = ".".join(map(str, sys.version_info[:2]))
    return {"python": python} | {n: importlib.metadata.version(n) for n in ("river", "numpy")}


def _package_of(learner: Any) -> str:
    return type(learner).__module__.partition(".")[0]


def capture(learner: Any, name: str, code: str | None) -> State:
    try:
        if hasattr(learner, "get_state") and hasattr(learner, "set_state"):
            return {"state": learner.get_state(), "code": code}
        where = {"package": _package_of(learner), "versions": _versions()}
        return {"pickle": pickle.dumps(learner), "code": code, **where}
    except Exception as error:
        raise LearnerError(
            f"The learner {name!r} cannot be saved. It must pickle, or have `get_state` and "
            "`set_state`."
        ) from error


def restore(fresh: Any, saved: State, name: str, code: str | None) -> Any:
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
            fresh.set_state(saved["state"])
            return fresh
        return _Unpickler(saved["pickle"], saved["package"], _package_of(fresh)).load()
    except Exception as error:
        raise StreamlearnError(
            f"The saved model of learner {name!r} does not load ({type(error).__name__}: {error}). "
            "Go back to the code that saved it, give the learner a new `name`, or run with --fresh."
        ) from None


class _Unpickler(pickle.Unpickler):
    """Finds a plugin's classes by name in its present package, wherever they used to live."""

    def __init__(self, data: bytes, old_package: str, new_package: str) -> None:
        super().__init__(io.BytesIO(data))
        self._old, self._new = old_package, new_package

    def find_class(self, module: str, name: str) -> Any:
        package, dot, rest = module.partition(".")
        if package == self._old:
            loaded = [key for key in list(sys.modules) if key.partition(".")[0] == self._new]
            for candidate in (self._new + dot + rest, *loaded):
                if hasattr(sys.modules.get(candidate), name.partition(".")[0]):
                    return super().find_class(candidate, name)
        return super().find_class(module, name)
