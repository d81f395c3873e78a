"""Runs a list of checks, and reports every one that fails."""

import json
from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

from streamlearn.aliases import Json

Subject = TypeVar("Subject")


def require(holds: bool, message: str) -> None:
    if not holds:
        raise AssertionError(message)


def as_saved(position: Json) -> Json:
    """A position as it comes back from a checkpoint."""
    try:
        return json.loads(json.dumps(position))
    except TypeError as error:
        raise AssertionError(f"the position {position!r} is not JSON") from error


def run_checks(
    name: str, checks: Sequence[Callable[[Subject], None]], subject: Subject, skip: Collection[str]
) -> None:
    if unknown := set(skip) - {check.__name__ for check in checks}:
        raise ValueError(f"there is no check called {min(unknown)!r}")
    failures = {}
    for check in checks:
        try:
            if check.__name__ not in skip:
                check(subject)
        except Exception as error:
            failures[check.__name__] = error
    if failures:
        listed = "".join(f"\n  {check}: {error!s}" for check, error in failures.items())
        raise AssertionError(f"{name} fails:{listed}") from next(iter(failures.values()))
