"""The derive stage: the same steps, with more columns."""

from streamlearn.pipeline.steps import Steps


class DeriveStage:
    """Comes after scheduling, so that it can see each label at the step where it became known."""

    def run(self, steps: Steps) -> Steps:
        return steps

    def peek(self, steps: Steps) -> Steps:
        return steps
