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
from streamlearn.labels.schedule import END_OF_INPUT, Leftovers
from streamlearn.pipeline.counts import Counts


@dataclass(frozen=True)
class Steps:
    """In order, each step predicts an event, learns it, or both. Each array has an item a step."""

    rows: Rows
    before: Counts
    """The counts of records before these rows, and of lessons before these steps."""
    table: Table
    """The values of each step's event."""
    row: Ints
    """The row that caused the step. If it predicts, that is its event's own."""
    predict: Flags
    learn: Flags
    """Where a label becomes known, and is scored."""
    teach: Flags
    """Where the models learn: there too, or at each event for anomalies, or nowhere if paused."""
    labels: Floats
    times: Floats
    """The event's own where a step predicts, and otherwise when its label became known."""
    lateness: Floats | None
    """If events wait: how far behind the clock each was, where a step predicts it."""
    predicted_at: Ints
    """The step that predicted the event. Those from earlier chunks follow the last step."""
    recalled: Mapping[str, Answers]
    """What was answered for the events from earlier chunks, by scoreboard key."""
    left_waiting: Leftovers | None
    waiting_counts: Ints | None
    """If events wait: a row of `join_kernel.COUNTS` for each step that learns."""
    is_last: bool
    """Of the steps that come of these rows."""
    derived: Mapping[str, Series] = field(default_factory=dict)
    """What the transforms made, at the steps that predict."""
    notes: Sequence[Table] = ()
    """What transforms want kept with an event that waits."""
    ids: Coded | None = None
    """Each step's event's id, if outcomes are wanted."""

    def __len__(self) -> int:
        return len(self.row)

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
        step = self.learning[lesson]
        taught = int(np.count_nonzero(self.teach[: step + 1]))
        return self.before.after(self.rows, int(self.row[step]) + 1, taught, lesson + 1)

    def counts_after(self) -> Counts:
        taught = int(np.count_nonzero(self.teach))
        return self.before.after(self.rows, len(self.rows), taught, len(self.learning))

    def origin(self, step: int) -> str:
        row = int(self.row[step])
        return "the end of the input" if row == END_OF_INPUT else self.rows.chunk.origin(row)
