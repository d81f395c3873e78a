"""Runs the command, and prints the CPU seconds that each role of `scale: shared` took."""

import collections
import contextlib
import inspect
import json
import sys
import time
from collections.abc import Callable
from typing import Any

from streamlearn import cli
from streamlearn.pipeline.shared import SharedPartition, Trainer
from streamlearn.pipeline.shared.scorer import Scorer

ROLES: dict[str, list[tuple[type, str]]] = {
    "reading": [(SharedPartition, "_read")],
    "windows": [(SharedPartition, "_run_windows"), (SharedPartition, "_learn_labels")],
    "scoring": [(Scorer, "run")],
    "taking up versions": [(Scorer, "take_up")],
    "training": [(Trainer, "process")],
}
seconds: collections.defaultdict[str, float] = collections.defaultdict(float)


def timed(role: str, method: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        began = time.thread_time()
        result = method(*arguments)
        result = iter(list(result)) if inspect.isgenerator(result) else result
        seconds[role] += time.thread_time() - began
        return result

    return call


for role, methods in ROLES.items():
    for owner, name in methods:
        setattr(owner, name, timed(role, getattr(owner, name)))
try:
    with contextlib.redirect_stdout(sys.stderr):
        cli.main()
finally:
    print(json.dumps(seconds | {"all": time.process_time()}))
