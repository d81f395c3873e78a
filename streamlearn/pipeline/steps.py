"""The one table that every stage from schedule on works with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from streamlearn.columnar.arrays import Flags, Floats, Ints
from streamlearn.columnar.coded import Coded
from streamlearn.columnar.series import Series
from streamlearn.evaluation.answers import Answers
from streamlearn.features.schema.rows import Rows
from streamlearn.features.schema.table import Table
from streamlearn.labels.schedule import END_OF_INPUT, JoinCounts
from streamlearn.labels.waiting import Waiting
from streamlearn.pipeline.counts import Counts


@dataclass(frozen=True)
class Steps:
    """In order, each step predicts an event, learns it, or both. Each array has an item a step."""

    rows: Rows
    before: Counts
    """The stream's counts before these rows."""
    table: Table
    """The values of each step's event."""
    row: Ints
    """The row that caused the step. If it predicts, that is its event's own."""
    predict: Flags
    learn: Flags
    labels: Floats
    predicted_at: Ints
    """The step that predicted the event. Those from earlier chunks follow the last step."""
    recalled: Mapping[str, Answers]
    """What was answered for the events from earlier chunks, by scoreboard key."""
    left_waiting: Sequence[Waiting]
    join_counts: Mapping[int, JoinCounts]
    is_supervised: bool
    """If not, the models learn each event as it comes, and its label only scores them."""
    derived: Mapping[str, Series] = field(default_factory=dict)
    """What the transforms made, at the steps that predict."""
    notes: Sequence[Table] = ()
    """What transforms want kept with an event that waits."""
    ids: Coded | None = None
    """Each step's event's id, if outcomes are wanted."""

    def __len__(self) -> int:
        return len(self.row)

    @property
    def teach(self) -> Flags:
        """Where the models learn."""
        return self.learn if self.is_supervised else self.predict

    @cached_property
    def predicting(self) -> Ints:
        """The steps that predict."""
        return np.flatnonzero(self.predict)

    @cached_property
    def learning(self) -> Ints:
        """The steps that learn, which are also the ones that are scored."""
        return np.flatnonzero(self.learn)

    def as_predicted(self, key: str, answers: Answers) -> Answers:
        """For each step that learns, the answer that was given when its event was predicted."""
        if len(self.learning) == len(self.predicting) == len(self):
            return answers
        if self.recalled:
            answers = answers.followed_by(self.recalled[key])
        return answers.take(self.predicted_at.take(self.learning))

    def counts_at(self, lesson: int) -> Counts:
        """The stream's counts once the step `learning[lesson]` is done."""
        return self._counts(int(self.row[self.learning[lesson]]) + 1, lesson + 1)

    def counts_after(self) -> Counts:
        return self._counts(len(self.rows), len(self.learning))

    def _counts(self, rows: int, lessons: int) -> Counts:
        counts = self.before.after(self.rows, rows, lessons)
        if self.is_supervised:
            return counts
        return counts._replace(
            learned=self.before.learned + counts.predicted - self.before.predicted
        )

    def origin(self, step: int) -> str:
        row = int(self.row[step])
        return "the end of the input" if row == END_OF_INPUT else self.rows.chunk.origin(row)
