"""What the learners and the baselines said at each step."""

import functools
import itertools
from collections.abc import Sequence

import msgspec
import numpy as np

from streamlearn.columnar.arrays import Floats
from streamlearn.config.deployment import Deployment

PUBLISHED = "published"
NOT_ASKED = -np.inf
BEFORE_LABELS = np.inf
# More rows of a bandit's table of answers. They are of the action that was taken.
PROBABILITY = "probability"
"""With which it was drawn. NaN if no action was."""
REWARD = "reward"
"""Known at once only under `simulate`, and otherwise NaN."""


class Answers(msgspec.Struct, frozen=True):
    predicted: Floats
    """A class number or a regression's value. NaN is an abstention.

    NOT_ASKED marks an event that was predicted before this learner was added, and
    BEFORE_LABELS one that is not judged, since no label was known when it was predicted.
    """
    probabilities: Floats
    """A column for each class, NaN in a row without probabilities. Baselines have no columns."""

    def losses(self, labels: Floats) -> Floats:
        """The log loss of each row, or NaN where there are no probabilities."""
        count, width = self.probabilities.shape
        if not width:
            return np.full(count, np.nan)
        given = self.probabilities.T.ravel().take(
            labels.astype(np.int64) * count + np.arange(count)
        )
        return -np.log(np.clip(given, 1e-15, 1))  # type: ignore[no-any-return]


def learner_key(name: str) -> str:
    return f"learners/{name}"


def chance_key(key: str) -> str:
    """In a bandit: the chance that it gave to the action that was taken."""
    return f"chances/{key}"


def value_key(key: str) -> str:
    """In a bandit: what it should earn, by the champion's estimates.

    A baseline has this only under `simulate`, where it is known for sure.
    """
    return f"values/{key}"


def scored_keys(deployment: Deployment) -> tuple[str, ...]:
    """Everyone who is scored. The last label, as a guess, comes last."""
    learners = [learner_key(learner.name) for learner in deployment.learners]
    baselines = [f"baselines/{name}" for name in deployment.settings.task.baselines]
    return *learners, PUBLISHED, *baselines


def answer_keys(deployment: Deployment) -> tuple[str, ...]:
    """Those of a table of answers. A bandit's answer is its estimate for the action taken."""
    keys = scored_keys(deployment)
    if not deployment.settings.task.has_actions:
        return keys
    return *keys, *map(chance_key, keys), *map(value_key, keys), PROBABILITY, REWARD


class AnswerLayout:
    """Says whose answers are where in a table of answers, which has a column for each step.

    Each key has a row of predictions. Unless it is a baseline's, one row of probabilities follows
    for each class.
    """

    def __init__(self, keys: Sequence[str], class_count: int) -> None:
        self.class_count = class_count
        self.widths = {key: 0 if key.startswith("baselines/") else class_count for key in keys}
        """How many rows of probabilities each has."""
        *starts, self.height = itertools.accumulate(
            (1 + width for width in self.widths.values()), initial=0
        )
        self.starts = dict(zip(keys, starts, strict=True))

    def rows_of(self, table: Floats, key: str) -> Floats:
        return table[self.starts[key] : self.starts[key] + 1 + self.widths[key]]

    def read(self, table: Floats, key: str) -> Answers:
        start = self.starts[key]
        return Answers(table[start], table[start + 1 : start + 1 + self.widths[key]].T)


answer_layout = functools.lru_cache(64)(AnswerLayout)
