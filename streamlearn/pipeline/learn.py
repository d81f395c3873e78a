"""The learn stage: every learner predicts and learns the steps."""

import contextlib
import time
from collections.abc import Collection, Iterator

from streamlearn.aliases import State
from streamlearn.config.deployment import Deployment
from streamlearn.contracts.batch import Batch
from streamlearn.contracts.errors import LearnerError
from streamlearn.evaluation.drift import DriftWatch
from streamlearn.evaluation.scoreboard import learner_key
from streamlearn.features.encode.encoders import Batches
from streamlearn.learners.learner import Learner, Response
from streamlearn.learners.per_record import ModelFailure
from streamlearn.pipeline.steps import Steps

Responses = dict[str, Response]
"""By the learner's name."""


class LearnStage:
    """Owns the models. It also watches for drift, since a reset changes the very next answer."""

    def __init__(self, deployment: Deployment, explain: int) -> None:
        settings = deployment.settings
        self.learners = {recipe.name: Learner(recipe, settings) for recipe in deployment.learners}
        self._explain = explain

    def run(self, steps: Steps, batches: Batches) -> Responses:
        responses = {}
        for name, learner in self.learners.items():
            began = time.perf_counter()
            batch = batches[learner.input]
            responses[name] = self._run_from(0, learner, steps, batch)
            if learner.watch:
                self._watch(learner, learner.watch, steps, batch, responses[name])
            learner.seconds += time.perf_counter() - began
        return responses

    def peek(
        self, steps: Steps, batches: Batches, names: Collection[str], explain: int
    ) -> Responses:
        responses = {}
        for name in names:
            learner = self.learners[name]
            with _naming_the_record(learner, steps, 0):
                responses[name] = learner.peek(batches[learner.input], steps.rows, explain)
        return responses

    def _run_from(self, start: int, learner: Learner, steps: Steps, batch: Batch) -> Response:
        with _naming_the_record(learner, steps, start):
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
            response.reasons[start:] = again.reasons

    def get_state(self) -> State:
        return {name: learner.get_state() for name, learner in self.learners.items()}

    def set_state(self, state: State, with_drift: bool) -> None:
        for name, learner in self.learners.items():
            if name in state:
                learner.set_state(state[name], with_drift)


@contextlib.contextmanager
def _naming_the_record(learner: Learner, steps: Steps, start: int) -> Iterator[None]:
    try:
        yield
    except ModelFailure as failure:
        first = steps.origin(start + failure.first)
        last = steps.origin(start + failure.last)
        place = first if first == last else f"one of {first} to {last}"
        raise LearnerError(
            f"The learner {learner.name!r} failed on {place}. "
            "Nothing since the last checkpoint is saved."
        ) from failure.__cause__
