"""The learn stage: every learner predicts and learns the steps."""

import contextlib
import functools
import logging
import time
from collections.abc import Callable, Collection, Iterator

import numpy as np

from streamlearn.aliases import State
from streamlearn.columnar.arrays import Flags
from streamlearn.config.deployment import Deployment
from streamlearn.contracts.batch import Batch
from streamlearn.contracts.errors import LearnerError, StreamlearnError
from streamlearn.contracts.estimator import TakesBatches
from streamlearn.evaluation.drift import DriftWatch
from streamlearn.evaluation.scoreboard import learner_key
from streamlearn.features.encode.encoders import Batches
from streamlearn.learners.failures import BROKEN_AFTER
from streamlearn.learners.learner import Learner, Response
from streamlearn.learners.outliers import OutlierWatch
from streamlearn.learners.reasons import Reasons
from streamlearn.pipeline.counts import Counts
from streamlearn.pipeline.steps import Steps
from streamlearn.text.wording import quote

log = logging.getLogger("streamlearn")
Responses = dict[str, Response]
"""By the learner's name."""


class LearnStage:
    """Owns the models. It also watches for drift, since a reset changes the very next answer."""

    def __init__(self, deployment: Deployment, explain: int) -> None:
        settings = deployment.settings
        self.learners = {recipe.name: Learner(recipe, settings) for recipe in deployment.learners}
        self._explain = explain
        self._takes_posts = settings.takes_posts
        self._stops_on_error = settings.on_error == "stop"
        self._errors: dict[str, tuple[str, Exception]] = {}
        self._outliers = OutlierWatch()
        self._takes_raw = [
            name
            for name, own in self.learners.items()
            if own.input == "raw" and not isinstance(own.model, TakesBatches)
        ]

    def run(self, steps: Steps, batches: Batches) -> Responses:
        self._check_classes(steps)
        if self._takes_raw:
            self._outliers.look(batches[self._takes_raw[0]], self._takes_raw[0])
        responses = {}
        for name, learner in self.learners.items():
            began = time.perf_counter()
            batch = batches[name]
            responses[name] = self._run_from(0, learner, steps, batch)
            if learner.watch:
                self._watch(learner, learner.watch, steps, batch, responses[name])
            learner.seconds += time.perf_counter() - began
        self._count_failures(steps, responses)
        return responses

    def peek(
        self, steps: Steps, batches: Batches, names: Collection[str], explain: int
    ) -> Responses:
        responses = {}
        for name in names:
            with _naming_the_records(name, steps):
                responses[name] = self.learners[name].peek(batches[name], steps.rows, explain)
        return responses

    @property
    def none_learns(self) -> bool:
        counts = (learner.failures for learner in self.learners.values())
        return all(count.learning_in_a_row >= BROKEN_AFTER for count in counts)

    def per_record_seconds(self) -> float:
        """The time spent so far in models that have no batch method."""
        return sum(
            own.seconds for own in self.learners.values() if not isinstance(own.model, TakesBatches)
        )

    def _check_classes(self, steps: Steps) -> None:
        classes = steps.rows.classes
        if (
            len(steps)
            and len(classes) > 2
            and not any(own.takes_all(classes) for own in self.learners.values())
        ):
            raise StreamlearnError(
                f"The learner {next(iter(self.learners))!r} takes two classes, but there are more: "
                f"{', '.join(map(quote, classes.names[:5]))}. Choose a multi-class learner, or set "
                "label.positive or label.classes to reject the rest."
            )

    def _count_failures(self, steps: Steps, responses: Responses) -> None:
        none_works = np.ones(len(steps), np.bool_)
        for name, response in responses.items():
            count = self.learners[name].failures
            response.failures_before = count.total
            none_works &= count.add(
                response.failures, steps.predict, steps.teach & self.learners[name].learns
            )
            if response.failures:
                self._report(
                    name, steps.origin(response.failures[0].step), response.failures[0].error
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
            2 * own.failures.total > counts.predicted for own in self.learners.values()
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

    def _run_from(self, start: int, learner: Learner, steps: Steps, batch: Batch) -> Response:
        with _naming_the_records(learner.name, steps):
            rest = batch.slice(start, len(batch))
            return learner.run(rest, steps.labels[start:], steps.rows, self._explain)

    def _watch(
        self, learner: Learner, watch: DriftWatch, steps: Steps, batch: Batch, response: Response
    ) -> None:
        labels = steps.labels[steps.learning]
        done = 0
        while True:
            predicted = steps.as_predicted(learner_key(learner.name), response.answers).predicted
            found = watch.scan(labels, predicted, done)
            response.drifts += found
            if not (found and found[-1].resets):
                return
            # The steps after the drift were answered by the model that is now discarded.
            done = found[-1].row + 1
            start = int(steps.learning[found[-1].row]) + 1
            learner.reset()
            again = self._run_from(start, learner, steps, batch)
            response.answers.predicted[start:] = again.answers.predicted
            response.answers.probabilities[start:] = again.answers.probabilities
            response.reasons = functools.partial(_spliced, response.reasons, start, again.reasons)
            response.failures = [failure for failure in response.failures if failure.step < start]
            response.failures += [own._replace(step=start + own.step) for own in again.failures]

    def get_state(self) -> State:
        return {name: learner.get_state() for name, learner in self.learners.items()}

    def set_state(self, state: State, is_same_stream: bool) -> None:
        for name, learner in self.learners.items():
            if name in state:
                learner.set_state(state[name], is_same_stream)

    def take_back(self, state: State) -> None:
        """Failures stay counted."""
        for name, learner in self.learners.items():
            failures = learner.failures
            learner.reset()
            if name in state:
                learner.set_state(state[name], is_same_stream=True)
            learner.failures = failures


def raise_if_unanswered(steps: Steps, responses: Responses, is_unanswered: Flags | None) -> None:
    if is_unanswered is not None and is_unanswered.any():
        step = int(is_unanswered.argmax())
        name, error = next(
            (name, failure.error)
            for name, response in responses.items()
            for failure in response.failures
            if failure.step == step
        )
        raise LearnerError(_failed_on(name, steps.origin(step))) from error


def _spliced(
    before: Callable[[int], list[Reasons]],
    start: int,
    after: Callable[[int], list[Reasons]],
    count: int,
) -> list[Reasons]:
    return before(count)[:start] + after(count)


def _failed_on(name: str, place: str) -> str:
    return f"The learner {name!r} failed on {place}."


@contextlib.contextmanager
def _naming_the_records(name: str, steps: Steps) -> Iterator[None]:
    """For what cannot be put down to one record, such as a result of the wrong shape."""
    try:
        yield
    except Exception as error:
        first = steps.origin(0)
        last = steps.origin(len(steps) - 1)
        place = first if first == last else f"one of {first} to {last}"
        message = f"{_failed_on(name, place)} Nothing since the last checkpoint is saved."
        raise LearnerError(message) from error
