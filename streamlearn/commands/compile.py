"""Compiles kernels on both cores.

A kernel is compiled at its first call, so a run compiles only those that it needs. When one is
missing, a second process starts on those that it will need later.
"""

import contextlib
import json
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

from streamlearn.config.deployment import Deployment
from streamlearn.kernels import compiling

# About how many kernels each adds. They only scale the progress bar.
_KERNELS_OF_LEARNERS = {"winnow": 6, "stump_boost": 15, "tree_boost": 45, "linear": 9}
_KERNELS_OF_JOBS = {
    "learners": 0,
    "kafka": 14,
    "avro": 8,
    "transforms": 75,
    "predictions": 75,
    "late labels": 45,
    "tables": 20,
    "bandits": 25,
    "the rest": 40,
}
_SECONDS_TO_NOTICE_THE_END = 1.5


class WarmUp(NamedTuple):
    jobs: list[str]
    """Of those in `warm_up.py`."""
    learners: list[str]

    @classmethod
    def of_everything(cls) -> "WarmUp":
        return cls(list(_KERNELS_OF_JOBS), list(_KERNELS_OF_LEARNERS))

    @classmethod
    def of(cls, deployment: Deployment) -> "WarmUp":
        settings, source = deployment.settings, deployment.source
        is_needed = {
            "learners": True,
            "kafka": source and source.type == "kafka",
            "avro": source and source.options.get("format") == "avro",
            "transforms": deployment.transforms,
            "predictions": True,
            "late labels": settings.label.join,
            "tables": deployment.tables,
            "bandits": settings.bandit,
        }
        types = {learner.factory.type for learner in deployment.learners}
        learners = [name for name in _KERNELS_OF_LEARNERS if name in types]
        return cls([job for job in is_needed if is_needed[job]], learners or ["linear"])

    def backwards(self) -> "WarmUp":
        """Two processes that go opposite ways seldom wait for the same kernel."""
        return self._replace(jobs=self.jobs[::-1])

    def run(self) -> None:
        from streamlearn.commands.warm_up import JOBS

        for job in self.jobs:
            JOBS[job](self.learners)

    @property
    def kernel_count(self) -> int:
        of_learners = sum(map(_KERNELS_OF_LEARNERS.__getitem__, self.learners))
        return of_learners + sum(map(_KERNELS_OF_JOBS.__getitem__, self.jobs))


class Compilation:
    """Counts what this process and its helper compile. The helper starts only if it is needed."""

    def __init__(self, for_the_helper: WarmUp) -> None:
        self._warm_up = for_the_helper
        self._helper: subprocess.Popen[bytes] | None = None
        self._by_this = self._by_the_helper = self._under_way = 0
        self._last_news = -_SECONDS_TO_NOTICE_THE_END

    def on_start(self, module: str, can_be_saved: bool) -> None:
        self._under_way += 1
        if self._helper is None and can_be_saved and module.startswith("streamlearn."):
            command = [sys.executable, "-P", "-m", __name__, json.dumps(self._warm_up)]
            quiet = subprocess.DEVNULL
            self._helper = subprocess.Popen(
                command, stdin=quiet, stdout=subprocess.PIPE, stderr=quiet
            )
            threading.Thread(target=self._listen, daemon=True).start()

    def on_end(self) -> None:
        self._by_this += 1
        self._under_way -= 1
        self._last_news = time.monotonic()

    def _listen(self) -> None:
        assert self._helper and self._helper.stdout
        with self._helper.stdout as lines:
            for _ in lines:
                self._by_the_helper += 1
                self._last_news = time.monotonic()

    def share_done(self) -> float | None:
        """An estimate, or None while nothing is being compiled."""
        is_recent = time.monotonic() - self._last_news < _SECONDS_TO_NOTICE_THE_END
        if not (self._helper and (self._under_way or is_recent)):
            return None
        return min(0.99, (self._by_this + self._by_the_helper) / self._warm_up.kernel_count)

    def close(self) -> None:
        if self._helper:
            self._helper.kill()
            self._helper.wait()


@contextlib.contextmanager
def on_both_cores(for_the_helper: WarmUp) -> Iterator[Compilation]:
    with contextlib.closing(Compilation(for_the_helper)) as compilation:
        compiling.watchers.append(compilation)
        try:
            yield compilation
        finally:
            compiling.watchers.remove(compilation)


class _Reporter:
    """The helper prints a line for each kernel. That fails, and so ends it, if its run has gone."""

    def on_start(self, module: str, can_be_saved: bool) -> None:
        pass

    def on_end(self) -> None:
        print(flush=True)


if __name__ == "__main__":
    compiling.watchers.append(_Reporter())
    WarmUp(*json.loads(sys.argv[1])).run()
