"""Runs the schedule stage: turns each turn of the join or the delay into steps."""

from collections.abc import Callable, Collection, Iterator, Sequence

import msgspec
import numpy as np

from streamlearn.columnar.arrays import NO_FLOATS, Flags, Floats, Ints
from streamlearn.columnar.steps import Counts, Steps
from streamlearn.columnar.table import NO_ROWS, rows_of
from streamlearn.config.deployment import Deployment
from streamlearn.config.values import Span
from streamlearn.kernels.decorators import kernel
from streamlearn.parts import LostPartError, PartFolder
from streamlearn.pipeline.answers import AnswerLayout, answer_keys, answer_layout
from streamlearn.pipeline.read import Rows
from streamlearn.pipeline.schedule.added_notes import AddedNotes
from streamlearn.pipeline.schedule.disk_store import DiskStore
from streamlearn.pipeline.schedule.join import LabelJoin
from streamlearn.pipeline.schedule.join_kernel import JoinCounts, Schedule
from streamlearn.pipeline.schedule.label_checks import LabelChecks
from streamlearn.pipeline.schedule.packer import Notes, Packer
from streamlearn.pipeline.schedule.waits import LabelDelay, Turn, Waits, WaitsState

_NO_ANSWERS = np.zeros((0, 0))


class ScheduleState(msgspec.Struct):
    waits: WaitsState | None
    """None where labels come with their events."""
    layouts: list[dict[str, int]]

    @property
    def waiting_events(self) -> int:
        return self.waits.events.size if self.waits else 0

    def has_lost_a_part(self) -> bool:
        for state in (self.waits.events, self.waits.labels) if self.waits else ():
            store = DiskStore(PartFolder(), in_time=False, is_indexed=False)
            store.set_state(state)
            try:
                store.open()
            except LostPartError:
                return True
        return False


class ScheduleSnapshot(msgspec.Struct, frozen=True):
    join: JoinCounts | None
    labels_behind: Span | None
    """Without a join, both are None."""
    waiting: int | None
    """The events whose labels have yet to come, under a join or a delay."""


@kernel
def _number_steps(
    events: Ints, is_predicted: Flags, labels: Floats, row_count: int
) -> tuple[Flags, Ints, Ints, Ints, Ints]:
    """`is_scored`, `predicted_steps`, `scored_steps`, `predicted_at`, and each row's step."""
    size = len(events)
    is_scored = np.empty(size, np.bool_)
    predicted = np.empty(size + 1, np.int64)
    scored = np.empty(size + 1, np.int64)
    predicted_at = np.empty(size, np.int64)
    step_of_row = np.empty(row_count, np.int64)
    predicted_count = scored_count = 0
    for step, event in enumerate(events):
        is_scored[step] = not np.isnan(labels[step])
        predicted[predicted_count] = scored[scored_count] = step
        predicted_count += is_predicted[step]
        scored_count += is_scored[step]
        if is_predicted[step]:
            step_of_row[event] = step
        predicted_at[step] = step_of_row[event] if event < row_count else size + event - row_count
    return is_scored, predicted[:predicted_count], scored[:scored_count], predicted_at, step_of_row


class ScheduleStage:
    """Owns the stream's clock, and the events that wait for labels."""

    def __init__(self, deployment: Deployment, parts: PartFolder) -> None:
        settings = deployment.settings
        label = settings.label
        self._answer_keys = answer_keys(deployment)
        self._is_supervised = settings.task.is_supervised
        self._learns = settings.learn
        self._packer = Packer()
        self._parts = parts
        self._before_the_next_turn = Counts()
        self.join = LabelJoin(label.join, parts) if label.join else None
        self.waits: Waits | None = self.join
        if label.delay and not self.join and (label.delay.in_time or label.delay.amount > 1):
            self.waits = LabelDelay(label.delay, parts)
        self.label_checks = LabelChecks(settings, self.join)
        self._heed_decisions: Callable[[Steps], Steps] | None = None

    def delay_by_one(self) -> None:
        """Unless they wait already, labels come just after their events, in steps of their own."""
        self.waits = self.waits or LabelDelay(Span(1, in_time=False), self._parts)

    def go_by_decisions(self, heed: Callable[[Steps], Steps]) -> None:
        """`heed` leaves out the labels that earlier decisions have hidden."""
        assert self.waits
        self.waits.goes_by_decisions = True
        self._heed_decisions = heed

    def run(self, rows: Rows, before: Counts, is_last: bool) -> Iterator[Steps]:
        """Usually all in one. Use each, and `hold` it, before asking for the next."""
        self.label_checks.check_times(rows)
        if self.waits and is_last:
            turns = self.waits.last_turns(rows)
        elif self.waits and rows.accepted.size:
            turns = self.waits.turns(rows)
        else:
            turns = iter([_with_their_labels(rows)])
        for turn in turns:
            steps = self._steps(rows, before, turn, self._learns)
            if self._heed_decisions:
                steps = self._heed_decisions(steps)
            yield steps
            if not turn.is_last:
                before = self._before_the_next_turn
        if self.join and not is_last:
            self.join.warn(is_final=False)

    def peek(self, rows: Rows, before: Counts) -> Steps:
        return self._steps(rows, before, _with_their_labels(rows), learns=False)

    def _steps(self, rows: Rows, before: Counts, turn: Turn, learns: bool) -> Steps:
        schedule = turn.schedule
        is_scored, predicted_steps, scored_steps, predicted_at, step_of_row = _number_steps(
            schedule.event, schedule.is_predicted, schedule.labels, rows.ids.size
        )
        values, notes, answers = NO_ROWS, NO_ROWS, _NO_ANSWERS
        if turn.recalled.data.size:
            layout = answer_layout(self._answer_keys, len(rows.classes.values))
            values, notes, answers = self._packer.unpack(turn.recalled, layout)
        table = rows.table
        if not schedule.event.size == predicted_steps.size == rows.ids.size:
            table = rows_of(table, values, schedule.event)
        return Steps(
            before=before,
            table=table,
            row=schedule.row,
            is_predicted=schedule.is_predicted,
            is_scored=is_scored,
            is_learned=(is_scored if self._is_supervised else schedule.is_predicted) & learns,
            predicted_steps=predicted_steps,
            scored_steps=scored_steps,
            labels=schedule.labels,
            times=schedule.times,
            lateness=None if turn.join_counts is None else schedule.lateness,
            predicted_at=predicted_at,
            recalled_answers=answers,
            recalled_notes=notes,
            waiting_steps=step_of_row[turn.waiting_rows],
            join_counts=turn.join_counts,
            is_last=turn.is_last,
            is_implied=turn.is_implied,
        )

    def hold(
        self, steps: Steps, notes: Sequence[Notes], answers: Floats, layout: AnswerLayout
    ) -> None:
        """Stores each event that is left to wait, with its values, its notes and its answers."""
        if not steps.is_last:
            # Counted here, since a later stage may have left some of the labels out.
            before = steps.before
            learned = before.learned + int(np.count_nonzero(steps.is_learned))
            scored = before.scored + steps.scored_steps.size
            self._before_the_next_turn = msgspec.structs.replace(
                before, learned=learned, scored=scored
            )
        if self.waits and steps.waiting_steps.size:
            self.waits.hold(
                self._packer.pack(steps.waiting_steps, steps.table, notes, answers, layout)
            )

    def add_notes(
        self, again: "ScheduleStage", columns: Collection[int], is_in_same_order: bool
    ) -> None:
        """From a stage that has been through the same stream, to the events that wait here."""
        if self.waits and again.waits:
            waiting = again.waits.waiting_events()
            notes = AddedNotes(waiting, again._packer, columns, is_in_same_order)
            self.waits.repack(notes.contents_of)

    def snapshot(self) -> ScheduleSnapshot:
        waiting = self.waits.counts()["pending"] if self.waits else None
        if self.join is None:
            return ScheduleSnapshot(None, None, waiting)
        return ScheduleSnapshot(self.join.counts(), self.join.labels_behind(), waiting)

    def get_state(self) -> ScheduleState:
        return ScheduleState(self.waits.get_state() if self.waits else None, self._packer.layouts)

    def set_state(self, state: ScheduleState) -> None:
        self._packer = Packer(state.layouts)
        if self.waits and state.waits:
            self.waits.set_state(state.waits)

    def seed(self, state: ScheduleState) -> bool:
        """Takes over the events that wait in another stream. Returns whether they must all end.

        They must if labels come with their events here. Then set `waits` back to None.
        """
        if state.waits is None:
            return False
        self._packer = Packer(state.layouts)
        must_end = self.waits is None
        self.waits = self.waits or LabelDelay(Span(0, in_time=False), PartFolder())
        self.waits.seed(state.waits)
        return must_end


def _with_their_labels(rows: Rows) -> Turn:
    """Where nothing waits."""
    events = rows.is_event.nonzero()[0]
    everyone = rows.is_event[events]
    return Turn(
        Schedule(events, events, everyone, rows.labels[events], rows.times[events], NO_FLOATS)
    )
