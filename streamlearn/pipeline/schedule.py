"""The schedule stage: from rows to the steps that predict and learn them."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from streamlearn.config.settings import Settings
from streamlearn.evaluation.answers import Answers
from streamlearn.evaluation.scoreboard import gives_probabilities
from streamlearn.features.schema.rows import Rows
from streamlearn.features.schema.table import Table
from streamlearn.labels.delay import LabelDelay
from streamlearn.labels.join import LabelJoin
from streamlearn.labels.schedule import Schedule, Scheduler
from streamlearn.pipeline.counts import Counts
from streamlearn.pipeline.packer import Packer
from streamlearn.pipeline.steps import Steps


class ScheduleStage:
    """Owns the stream's clock, and the events that wait for labels."""

    def __init__(self, settings: Settings, answer_keys: Sequence[str]) -> None:
        self._answer_keys = answer_keys
        self.scheduler = _scheduler_for(settings)
        self._is_supervised = settings.task != "anomaly"
        self.packer = Packer()

    def run(self, rows: Rows, before: Counts, is_last: bool) -> Steps:
        plan = self.scheduler.finish if is_last else self.scheduler.schedule
        return self._steps(rows, before, plan(rows, before.scored))

    def peek(self, rows: Rows, before: Counts) -> Steps:
        return self._steps(rows, before, Scheduler().schedule(rows, before.scored))

    def _steps(self, rows: Rows, before: Counts, schedule: Schedule) -> Steps:
        table = rows.table
        recalled: dict[str, Answers] = {}
        if schedule.recalled:
            widths = {
                key: len(rows.classes) * gives_probabilities(key) for key in self._answer_keys
            }
            earlier, recalled = self.packer.unpack(schedule.recalled, widths)
            table = table.followed_by(earlier)
        step_of_event = np.arange(len(table)) + (len(schedule.event) - len(rows))
        step_of_event[schedule.event[schedule.predict]] = np.flatnonzero(schedule.predict)
        if len(schedule.event) != len(rows) or not schedule.predict.all():
            table = table.take(schedule.event)
        return Steps(
            rows=rows,
            before=before,
            table=table,
            row=schedule.row,
            predict=schedule.predict,
            learn=schedule.learn,
            labels=schedule.labels,
            predicted_at=step_of_event.take(schedule.event),
            recalled=recalled,
            left_waiting=schedule.left_waiting,
            join_counts=schedule.join_counts,
            is_supervised=self._is_supervised,
        )

    def hold(self, steps: Steps, answers: Mapping[str, Answers]) -> None:
        """Packs each event that outlasts its chunk, with its values and its answers."""
        if not steps.left_waiting:
            return
        rows = [event.row for event in steps.left_waiting]
        own = steps.predicting[np.searchsorted(steps.row[steps.predicting], rows)]
        given = {key: each.take(own) for key, each in answers.items()}
        table = functools.reduce(Table.beside, steps.notes, steps.table)
        packed = self.packer.pack(table.take(own), given)
        for event, content in zip(steps.left_waiting, packed, strict=True):
            event.packed = content
            event.row = -1


def _scheduler_for(settings: Settings) -> Scheduler:
    label = settings.label
    if label.join:
        return LabelJoin(label.join, settings)
    if label.delay and (label.delay.in_time or label.delay.amount > 1):
        return LabelDelay(label.delay)
    return Scheduler()
