"""The table that passes from stage to stage, and the counts of records that go with it."""

import msgspec
import numpy as np

from streamlearn.columnar.arrays import NO_INTS, Flags, Floats, Ints
from streamlearn.columnar.table import NO_ROWS, Table
from streamlearn.kernels.decorators import kernel

END_OF_INPUT = -1
"""In place of the row that caused a step."""


class Counts(msgspec.Struct, frozen=True):
    """`read = predicted + joined + skipped + rejected`, and each is counted for itself."""

    read: int = 0
    predicted: int = 0
    learned: int = 0
    joined: int = 0
    skipped: int = 0
    rejected: int = 0
    scored: int = 0
    """Labels that have met their events in this stream, whether or not they were learned."""
    repeated: int = 0
    """Those of the skipped that repeated a recent record."""

    def as_dict(self) -> dict[str, int]:
        return msgspec.structs.asdict(self)


@kernel
def _as_predicted(answers: Floats, recalled: Floats, predicted_at: Ints, steps: Ints) -> Floats:
    step_count = answers.shape[1]
    given = np.empty((len(answers), len(steps)))
    for row in range(len(answers)):
        for number, step in enumerate(steps):
            at = predicted_at[step]
            given[row, number] = (
                answers[row, at] if at < step_count else recalled[row, at - step_count]
            )
    return given


class Steps(msgspec.Struct, frozen=True):
    """In order, each step predicts an event, takes in an event's label, or does both.

    An event whose label comes late has two steps. If its first was in an earlier chunk, it is
    recalled from the store of waiting events. Unless said otherwise, an array has an item a step.
    """

    before: Counts
    """Of the records before this chunk, and of the labels before these steps."""
    table: Table
    """The values of each step's event."""
    row: Ints
    """The row of the chunk that caused the step. If it predicts, that is its event's own."""
    is_predicted: Flags
    is_scored: Flags
    """Where a label becomes known, and the event's prediction is scored against it."""
    is_learned: Flags
    """Where the models learn: there too, or at each event for anomalies, or nowhere if paused."""
    predicted_steps: Ints
    """The numbers of the steps that are predicted."""
    scored_steps: Ints
    labels: Floats
    times: Floats
    """The event's own where a step predicts, and otherwise when its label became known."""
    lateness: Floats | None
    """If events wait: how far behind the clock each was, where a step predicts it."""
    predicted_at: Ints
    """The step that predicted the event. Recalled events are numbered on from the last step."""
    recalled_answers: Floats
    """A table of answers, with a column for each recalled event."""
    recalled_notes: Table
    """What transforms noted, with a row for each recalled event."""
    waiting_steps: Ints
    """The numbers of the steps whose events are left to wait for their labels."""
    join_counts: Ints | None
    """If events wait: the join's counts, with a row for each of `scored_steps`."""
    is_last: bool
    """Of the steps that come of this chunk."""
    is_implied: Flags | None = None
    """If decisions hide outcomes: for each of `scored_steps`, whether its label is `otherwise`."""
    is_withheld: Flags | None = None
    """Where a label is scored, but is kept from learners and windows."""
    repeats: Ints | None = None
    """For each of `scored_steps`, how many events it stands for in the scorecards, if not one."""
    weights: Floats | None = None
    """If they are a sample: how many examples each stands for in learning."""

    @classmethod
    def of_events(cls, before: Counts, rows: Ints, times: Floats) -> "Steps":
        """Each predicts one of those rows. They have no values, and are for transforms."""
        steps = cls.of_labels(before, np.full(rows.size, np.nan), times)
        each = np.arange(rows.size)
        return msgspec.structs.replace(
            steps,
            row=rows,
            is_predicted=~steps.is_predicted,
            predicted_steps=each,
            predicted_at=each,
        )

    @classmethod
    def of_labels(cls, before: Counts, labels: Floats, times: Floats) -> "Steps":
        """Each recalls an event, whose values, answers and notes are left to be filled in."""
        is_scored = ~np.isnan(labels)
        return cls(
            before=before,
            table=NO_ROWS,
            row=np.full(labels.size, END_OF_INPUT),
            is_predicted=np.zeros(labels.size, np.bool_),
            is_scored=is_scored,
            is_learned=is_scored,
            predicted_steps=NO_INTS,
            scored_steps=np.flatnonzero(is_scored),
            labels=labels,
            times=times,
            lateness=None,
            predicted_at=labels.size + np.arange(labels.size),
            recalled_answers=np.zeros((0, 0)),
            recalled_notes=NO_ROWS,
            waiting_steps=NO_INTS,
            join_counts=None,
            is_last=True,
        )

    @property
    def size(self) -> int:
        return self.row.size

    def as_predicted(self, answers: Floats, first_row: int = 0) -> Floats:
        """For each scored step, the answers that were given when its event was predicted.

        `answers` are the rows of a table of answers, from `first_row` on.
        """
        if self.scored_steps.size == self.predicted_steps.size == self.row.size:
            return answers
        if not self.scored_steps.size:
            return answers[:, :0]
        recalled = self.recalled_answers[first_row:]
        return _as_predicted(answers, recalled, self.predicted_at, self.scored_steps)

    def scoring_only(self, is_kept: Flags) -> "Steps":
        """As if some of the labels had never come. There is a flag for each of `scored_steps`."""
        is_dropped = np.zeros(self.size, np.bool_)
        is_dropped[self.scored_steps[~is_kept]] = True
        is_scored = self.is_scored & ~is_dropped
        return msgspec.structs.replace(
            self,
            is_scored=is_scored,
            is_learned=self.is_learned & ~is_dropped,
            scored_steps=self.scored_steps[is_kept],
            labels=np.where(is_scored, self.labels, np.nan),
            join_counts=None if self.join_counts is None else self.join_counts[is_kept],
            is_implied=None,
        )
