"""Runs the learn stage: calls each learner, and deals with its failures and its drift."""

import logging
import time
from collections.abc import Collection
from functools import partial

import msgspec
import numpy as np

from streamlearn.columnar.arrays import Flags
from streamlearn.columnar.steps import Counts, Steps
from streamlearn.config.deployment import Deployment
from streamlearn.contracts.batch import Batch
from streamlearn.contracts.errors import LearnerError, StreamlearnError
from streamlearn.contracts.estimator import Exportable
from streamlearn.pipeline.answers import answer_keys, answer_layout, learner_key
from streamlearn.pipeline.encode import Batches
from streamlearn.pipeline.learn.drift import DriftWatch
from streamlearn.pipeline.learn.learner import Learner, LearnerState
from streamlearn.pipeline.learn.outliers import OutlierWatch
from streamlearn.pipeline.learn.response import BROKEN_AFTER, Response
from streamlearn.pipeline.read import Classes, Rows
from streamlearn.pipeline.two_cores import both
from streamlearn.text.wording import quote

log = logging.getLogger("streamlearn")
Responses = dict[str, Response]
"""By the learner's name, as the next is."""
LearnState = dict[str, LearnerState]


class LearnerSnapshot(msgspec.Struct, frozen=True):
    failures: int
    seconds: float
    """Spent in it by this process."""
    exports_all: bool
    """Whether an export holds its whole state, and not only what predicting needs."""
    threshold: float
    """The score from which it now predicts the positive class."""


class LearnStage:
    """Owns the models. It also watches for drift, since a reset changes the very next answer."""

    def __init__(self, deployment: Deployment, explain: int, kind: type[Learner] = Learner) -> None:
        settings = deployment.settings
        self.learners = {config.name: kind(config, settings) for config in deployment.learners}
        self._explain = explain
        self._takes_posts = settings.takes_posts
        self._stops_on_error = settings.on_error == "stop"
        self._errors: dict[str, tuple[str, Exception]] = {}
        self._outliers = OutlierWatch()
        self._answer_keys = answer_keys(deployment)
        self._beside = [
            name
            for name, learner in list(self.learners.items())[1::2]
            if getattr(learner.model, "is_thread_safe", False) and not learner.watch
        ]
        """Those that may run on another core."""
        self._in_turn = [name for name in self.learners if name not in self._beside]
        self._takes_raw = [
            name
            for name, learner in self.learners.items()
            if learner.input == "raw" and not learner.takes_batches
        ]

    def run(self, rows: Rows, steps: Steps, batches: Batches) -> Responses:
        if steps.row.size and rows.classes.values[2:]:
            self._check_classes(rows.classes)
        if self._takes_raw:
            self._outliers.look(batches[self._takes_raw[0]], self._takes_raw[0])
        # Filled in by two threads, and kept in the learners' order.
        responses: Responses = dict.fromkeys(self.learners)  # type: ignore[assignment]
        run = partial(self._run_learners, rows, steps, batches, responses)
        both(
            partial(run, self._in_turn),
            partial(run, self._beside),
            steps.row.size * bool(self._beside),
        )
        for name, response in responses.items():
            count = self.learners[name].failures
            if response.failures or count.predicting_in_a_row or count.learning_in_a_row:
                self._count_failures(rows, steps, responses)
                break
        return responses

    def _run_learners(
        self, rows: Rows, steps: Steps, batches: Batches, responses: Responses, names: list[str]
    ) -> None:
        for name in names:
            learner = self.learners[name]
            began = time.perf_counter()
            try:
                response = responses[name] = learner.run(
                    batches[name], steps.labels, rows, self._explain
                )
                if learner.watch:
                    self._watch(learner, learner.watch, rows, steps, batches[name], response)
            except Exception as error:
                raise failure_in_a_batch(name, rows, steps) from error
            learner.seconds += time.perf_counter() - began
            response.failures_before = learner.failures.total

    def peek(
        self, rows: Rows, steps: Steps, batches: Batches, names: Collection[str], explain: int
    ) -> Responses:
        responses = {}
        for name in names:
            try:
                responses[name] = self.learners[name].peek(batches[name], rows, explain)
            except Exception as error:
                raise failure_in_a_batch(name, rows, steps) from error
        return responses

    @property
    def none_learns(self) -> bool:
        counts = (learner.failures for learner in self.learners.values())
        return all(count.learning_in_a_row >= BROKEN_AFTER for count in counts)

    def per_record_seconds(self) -> float:
        """The time spent so far in models that have no batch method."""
        return sum(
            learner.seconds for learner in self.learners.values() if not learner.takes_batches
        )

    def _check_classes(self, classes: Classes) -> None:
        if not any(learner.takes_all(classes) for learner in self.learners.values()):
            raise StreamlearnError(
                f"The learner {next(iter(self.learners))!r} takes two classes, but there are more: "
                f"{', '.join(map(quote, classes.names[:5]))}. Choose a multi-class learner, or set "
                "label.positive or label.classes to reject the rest."
            )

    def _count_failures(self, rows: Rows, steps: Steps, responses: Responses) -> None:
        none_works = np.ones(steps.size, np.bool_)
        for name, response in responses.items():
            count = self.learners[name].failures
            none_works &= count.add(
                response.failures, steps.is_predicted, steps.is_learned & self.learners[name].learns
            )
            if response.failures:
                self._report(
                    name,
                    rows.origin(steps.row[response.failures[0].step]),
                    response.failures[0].error,
                )
        # A client must not be able to stop the service, which would replay its records for ever.
        if none_works.any() and not self._takes_posts:
            raise self._none_works(f"{BROKEN_AFTER} times in a row")

    def _report(self, name: str, place: str, error: Exception) -> None:
        if self._stops_on_error:
            raise LearnerError(f"{_failed_on(name, place)} (on_error: stop)") from error
        is_first = name not in self._errors
        self._errors[name] = place, error
        log.warning(
            "The learner %r failed on %s, and goes on without it: %r",
            name,
            place,
            error,
            exc_info=error if is_first else None,
        )

    def stop_if_none_has_worked(self, counts: Counts) -> None:
        """For an input too short to show that in any other way."""
        if self._errors and all(
            2 * learner.failures.total > counts.predicted for learner in self.learners.values()
        ):
            raise self._none_works("on most records")

    def _none_works(self, how_often: str) -> LearnerError:
        examples = "".join(
            f" {_failed_on(name, place)} {error!r}."
            for name, (place, error) in self._errors.items()
        )
        stop = LearnerError(f"No learner works: each has failed {how_often}.{examples}")
        stop.__cause__ = next((error for _, error in self._errors.values()), None)
        return stop

    def _watch(
        self,
        learner: Learner,
        watch: DriftWatch,
        rows: Rows,
        steps: Steps,
        batch: Batch,
        response: Response,
    ) -> None:
        labels = steps.labels[steps.scored_steps]
        first_row = answer_layout(self._answer_keys, len(rows.classes)).starts[
            learner_key(learner.name)
        ]
        done = 0
        while True:
            [predicted] = steps.as_predicted(response.answers.predicted[None], first_row)
            drifts = watch.scan(labels, predicted, done)
            response.drifts += drifts
            if not (drifts and drifts[-1].resets):
                return
            # The steps after the drift were answered by the model that is now discarded.
            done = drifts[-1].row + 1
            start = int(steps.scored_steps[drifts[-1].row]) + 1
            learner.reset()
            rest = batch.slice(start, steps.size)
            response.replace_from(
                start, learner.run(rest, steps.labels[start:], rows, self._explain)
            )

    def snapshot(self) -> dict[str, LearnerSnapshot]:
        return {
            name: LearnerSnapshot(
                learner.failures.total,
                learner.seconds,
                not isinstance(learner.model, Exportable),
                learner.alerts.threshold,
            )
            for name, learner in self.learners.items()
        }

    def get_state(self) -> LearnState:
        return {name: learner.get_state() for name, learner in self.learners.items()}

    def state_for_export(self) -> LearnState:
        return {name: learner.state_for_export() for name, learner in self.learners.items()}

    def set_state(self, state: LearnState, is_same_stream: bool) -> None:
        for name, learner in self.learners.items():
            if name in state:
                learner.set_state(state[name], is_same_stream)

    def take_back(self, state: LearnState) -> None:
        """Failures stay counted."""
        for name, learner in self.learners.items():
            failures = learner.failures
            learner.reset()
            if name in state:
                learner.set_state(state[name], is_same_stream=True)
            learner.failures = failures


def raise_if_unanswered(
    rows: Rows, steps: Steps, responses: Responses, is_unanswered: Flags | None
) -> None:
    if is_unanswered is not None and is_unanswered.any():
        step = int(is_unanswered.argmax())
        name, error = next(
            (name, failure.error)
            for name, response in responses.items()
            for failure in response.failures
            if failure.step == step
        )
        raise LearnerError(_failed_on(name, rows.origin(steps.row[step]))) from error


def _failed_on(name: str, place: str) -> str:
    return f"The learner {name!r} failed on {place}."


def failure_in_a_batch(name: str, rows: Rows, steps: Steps) -> LearnerError:
    """For what cannot be put down to one record, such as a result of the wrong shape."""
    first = rows.origin(steps.row[0])
    last = rows.origin(steps.row[-1])
    place = first if first == last else f"one of {first} to {last}"
    return LearnerError(f"{_failed_on(name, place)} Nothing since the last checkpoint is saved.")
