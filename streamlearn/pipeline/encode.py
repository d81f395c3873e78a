"""The encode stage: from steps to one sparse batch for each kind of input."""

from collections.abc import Collection

from streamlearn.config.deployment import Deployment
from streamlearn.features.encode.encoders import Batches, Encoders
from streamlearn.pipeline.steps import Steps


class EncodeStage:
    """Owns the vocabulary, the bins and the scalers."""

    def __init__(self, deployment: Deployment) -> None:
        self._inputs = {learner.name: learner.input for learner in deployment.learners}
        self.encoders = Encoders(deployment.settings.limits.features)

    def run(self, steps: Steps) -> Batches:
        inputs = self._inputs.values()
        return self.encoders.encode(
            steps.table, steps.predict, steps.learn, steps.rows.columns, inputs
        )

    def peek(self, steps: Steps, learners: Collection[str]) -> Batches:
        inputs = {self._inputs[name] for name in learners}
        return self.encoders.peek(steps.table, steps.rows.columns, inputs)
