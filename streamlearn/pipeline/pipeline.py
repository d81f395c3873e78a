"""A pipeline's whole state, and what one chunk of records does to it."""

from collections.abc import Collection, Iterator

from streamlearn.aliases import JsonObject, State
from streamlearn.config.deployment import Deployment
from streamlearn.config.settings import PredictionKeys
from streamlearn.config.values import Span
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.description import Description
from streamlearn.features.schema.classes import Classes
from streamlearn.features.schema.columns import Columns
from streamlearn.labels.delay import LabelDelay
from streamlearn.labels.waiting_scheduler import WaitingScheduler
from streamlearn.learners.spelling import as_spelled
from streamlearn.parts import PartFolder
from streamlearn.pipeline.counts import Counts
from streamlearn.pipeline.derive import DeriveStage
from streamlearn.pipeline.encode import EncodeStage
from streamlearn.pipeline.label_checks import LabelChecks
from streamlearn.pipeline.learn import LearnStage, raise_if_unanswered
from streamlearn.pipeline.output import Addressed, OutputStage
from streamlearn.pipeline.read import ReadStage
from streamlearn.pipeline.schedule import ScheduleStage
from streamlearn.pipeline.score import Scores, ScoreStage
from streamlearn.pipeline.steps import Steps

Outputs = Iterator[Addressed]


class Pipeline:
    """`wanted` lists the sink roles whose output is worth making."""

    def __init__(
        self,
        deployment: Deployment,
        wanted: Collection[str],
        partition: int | None = None,
        parts: PartFolder | None = None,
    ) -> None:
        settings = deployment.settings
        self.deployment = deployment
        self.names = [learner.name for learner in deployment.learners]
        self.counts = Counts()
        self.read = ReadStage(deployment)
        self.derive = DeriveStage(deployment, keeps_ids="outcomes" in wanted)
        self.derive.declare(self.columns)
        self.read.reader.adopts_in_bulk = self.derive.knows_its_columns
        self.encode = EncodeStage(deployment)
        self.learn = LearnStage(
            deployment, deployment.extras.explain if "predictions" in wanted else 0
        )
        self.score = ScoreStage(deployment, "metrics" in wanted, partition)
        self.schedule = ScheduleStage(settings, self.score.keys, parts or PartFolder())
        self.label_checks = LabelChecks(settings, self.schedule.join)
        self.output = OutputStage(deployment, wanted, self.derive.gives)

    def process(self, chunk: Chunk, is_last: bool = False) -> Outputs:
        for rows in self.read.run(chunk, self.counts):
            self.label_checks.check_times(rows)
            for steps in self.schedule.run(rows, self.counts, is_last):
                self.label_checks.check(steps, self.score.baselines.class_counts)
                steps = self.derive.run(steps)
                batches = self.encode.run(steps)
                responses = self.learn.run(steps, batches)
                scores = self.score.run(steps, responses)
                outputs = self.output.run(steps, responses, scores)
                self._commit(steps, scores)
                yield from outputs

    def _commit(self, steps: Steps, scores: Scores) -> None:
        self.schedule.hold(steps, scores.answers)
        self.counts = steps.counts_after()

    def finish(self) -> Outputs:
        """The input has ended, and no later run will continue it. So every wait ends."""
        return self.process(Chunk.of([]), is_last=True)

    def stop_if_nothing_came_of_it(self) -> None:
        """At the end of the input, which may have been too short for the stages to tell."""
        self.read.stop_if_all_rejected(self.counts)
        self.read.filter.finish(self.counts.read)
        self.read.stop_if_labels_are_not_classes(self.counts)
        self.label_checks.finish(self.counts, self.classes, self.score.baselines.class_counts)
        self.learn.stop_if_none_has_worked(self.counts)

    def ask(self, chunk: Chunk, extras: PredictionKeys, first_id: int = 0) -> Outputs:
        """Answers records that are not part of the stream, by each stage's read-only method."""
        asked = self.names if extras.learners == "all" else self.score.champion_learners
        counts = Counts(read=first_id, learned=self.counts.learned)
        for rows in self.read.peek(chunk):
            steps = self.schedule.peek(rows, counts)
            steps = self.derive.peek(steps)
            batches = self.encode.peek(steps, asked)
            responses = self.learn.peek(steps, batches, asked, extras.explain)
            if any(response.failures for response in responses.values()):
                batches = self.encode.peek(steps, self.names)
                responses = self.learn.peek(steps, batches, self.names, extras.explain)
            scores = self.score.peek(steps, responses)
            raise_if_unanswered(steps, responses, scores.is_unanswered)
            yield from self.output.run(steps, responses, scores, extras)
            counts = steps.counts_after()

    @property
    def columns(self) -> Columns:
        return self.read.reader.columns

    @property
    def classes(self) -> Classes:
        return self.read.reader.classes

    def summary(self) -> JsonObject:
        join = self.schedule.join
        failures = {name: own.failures.total for name, own in self.learn.learners.items()}
        champion = self.score.champion_name
        figures = self.score.figures(
            self.classes, champion, join.counts() if join else None, failures
        )
        if join:
            behind = join.labels_behind()
            figures["labels_behind"] = {"seconds" if behind.in_time else "events": behind.amount}
        transforms = {"transforms": self.derive.counts()} if self.deployment.transforms else {}
        watch = {
            "health": self.score.health.report(self.columns),
            "rejections": self.read.rejections.report(),
            "leaks": self.score.leaks.report(self.columns),
        }
        return self.counts._asdict() | figures | transforms | watch

    def totals(self) -> dict[str, int]:
        """Every count that only grows. The names of a group's counts start with `group/`."""
        join = self.schedule.join.counts() if self.schedule.join else {}
        totals = self.counts._asdict()
        totals |= {f"join/{name}": join[name] for name in join.keys() - {"pending", "early_labels"}}
        features = self.score.health.report(self.columns)["features"]
        totals |= {f"changes/{own['name']}": own["changes"] for own in features}
        return totals | {
            f"failures/{name}": own.failures.total for name, own in self.learn.learners.items()
        }

    def describe(self, top: int) -> dict[str, Description]:
        """The models that can describe themselves."""
        found = {name: own.describe(self.classes, top) for name, own in self.learn.learners.items()}
        return {name: as_spelled(own, self.columns.names) for name, own in found.items() if own}

    def get_state(self) -> State:
        return {
            "counts": {
                name: count for name, count in self.counts._asdict().items() if name != "scored"
            },
            "reader": self.read.reader.get_state(),
            "repeats": self.read.repeats.get_state(),
            "transforms": self.derive.get_state(),
            "encoders": self.encode.get_state(),
            "panel": {"learners": self.learn.get_state(), **self.score.learned_state()},
            "notices": list(self.score.notices),
            "scoreboard": self.score.scoreboard.get_state(),
            "health": self.score.health.get_state(),
            "leaks": self.score.leaks.get_state(),
            "rejections": self.read.rejections.get_state(),
            "waiting": self.schedule.scheduler.get_state(),
            "packer": self.schedule.packer.get_state(),
        }

    def state_for_export(self) -> State:
        """Of a pipeline that was given `models_only`, and is not used again."""
        self.read.reader.first_values.close()
        state = self.get_state()
        state["encoders"] = self.encode.state_for_export()
        learners = self.learn.learners.items()
        state["panel"]["learners"] = {name: own.state_for_export() for name, own in learners}
        state["panel"]["champion"]["contests"] = {}
        return state

    def set_state(self, state: State, models_only: bool = False) -> None:
        """With `models_only`, what was learned seeds a new stream."""
        self.read.reader.set_state(state["reader"])
        self.derive.declare(self.columns)
        self.derive.set_state(state["transforms"])
        self.encode.set_state(state["encoders"], self.columns)
        self.learn.set_state(state["panel"]["learners"], is_same_stream=not models_only)
        self.score.set_learned_state(state["panel"])
        if models_only:
            self.counts = Counts(learned=state["counts"]["learned"])
            return
        self.read.repeats.set_state(state["repeats"])
        self.score.scoreboard.set_state(state["scoreboard"])
        self.score.health.set_state(state.get("health"), state["counts"]["predicted"])
        self.read.rejections.set_state(state.get("rejections", {}))
        if "leaks" in state:
            self.score.leaks.set_state(state["leaks"])
        self.score.notices = list(state.get("notices", []))
        self.schedule.scheduler.set_state(state["waiting"])
        self.schedule.packer.set_state(state["packer"])
        self.counts = Counts(**state["counts"], scored=self.score.scoreboard.scored)

    def take_over_waiting(self, state: State) -> None:
        """After `set_state` with `models_only`: this stream goes on where that one stopped."""
        self.read.repeats.set_state(state["repeats"])
        if not state["waiting"]:
            return
        self.schedule.packer.set_state(state["packer"])
        scheduler = self.schedule.scheduler
        if isinstance(scheduler, WaitingScheduler):
            scheduler.seed(state["waiting"])
            return
        # Labels come with their events here, so those that a delay held back are learned at once.
        self.schedule.scheduler = delay = LabelDelay(Span(0, in_time=False), PartFolder())
        delay.seed(state["waiting"])
        list(self.finish())
        self.schedule.scheduler = scheduler

    def learned_state(self) -> State:
        """The part of the state that labels have taught."""
        return {
            "transforms": self.derive.learned_state(),
            "encoders": self.encode.get_state(),
            "panel": {"learners": self.learn.get_state(), **self.score.learned_state()},
        }

    def take_back(self, learned: State) -> None:
        """Returns to an earlier `learned_state` of this stream. All else stays."""
        self.derive.take_back(learned["transforms"])
        self.encode = EncodeStage(self.deployment)
        self.encode.set_state(learned["encoders"], self.columns)
        self.learn.take_back(learned["panel"]["learners"])
        self.score.set_learned_state(learned["panel"])
