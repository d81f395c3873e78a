"""Which of the jobs in `warm_up.py` get a config's kernels compiled."""

from typing import TYPE_CHECKING, NamedTuple

# The command line imports this module before anything slow.
if TYPE_CHECKING:
    from streamlearn.config.deployment import Deployment

# About how many kernels each adds. They only scale the progress bar.
_KERNELS_OF_LEARNERS = {"winnow": 1, "stump_boost": 8, "tree_boost": 11, "linear": 3}
_KERNELS_OF_JOBS = {
    "learners": 0,
    "lines": 5,
    "kafka": 7,
    "avro": 5,
    "transforms": 29,
    "predictions": 30,
    "late labels": 10,
    "tables": 9,
    "bandits": 12,
    "the rest": 15,
}


class WarmUp(NamedTuple):
    jobs: list[str]
    """Of those in `warm_up.py`."""
    learners: list[str]

    @classmethod
    def of_everything(cls) -> "WarmUp":
        return cls(list(_KERNELS_OF_JOBS), list(_KERNELS_OF_LEARNERS))

    @classmethod
    def of(cls, deployment: "Deployment") -> "WarmUp":
        settings, source = deployment.settings, deployment.source
        is_needed = {
            "learners": True,
            "lines": True,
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
