"""The schedule stage: from rows to the steps that predict and learn them."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from streamlearn.config.settings import Settings
from streamlearn.evaluation.answers import Answers
from streamlearn.evaluation.scoreboard import gives_probabilities
from streamlearn.features.schema.rows import Rows
from streamlearn.features.schema.table import Table
from streamlearn.labels.delay import LabelDelay
from streamlearn.labels.join import LabelJoin
from streamlearn.labels.schedule import Schedule, Scheduler
from streamlearn.parts import PartFolder
from streamlearn.pipeline.counts import Counts
from streamlearn.pipeline.packer import Packer
from streamlearn.pipeline.steps import Steps


class ScheduleStage:
    """Owns the stream's clock, and the events that wait for labels."""

    def __init__(self, settings: Settings, answer_keys: Sequence[str], parts: PartFolder) -> None:
        self._answer_keys = answer_keys
        self.scheduler = _scheduler_for(settings, parts)
        self._is_supervised = settings.task != "anomaly"
        self._learns = settings.learn
        self.packer = Packer()

    @property
    def join(self) -> LabelJoin | None:
        return self.scheduler if isinstance(self.scheduler, LabelJoin) else None

    def run(self, rows: Rows, before: Counts, is_last: bool) -> Iterator[Steps]:
        """Usually all in one. Use each, and `hold` it, before asking for the next."""
        plan = self.scheduler.finish if is_last else self.scheduler.schedule
        for schedule in plan(rows):
            steps = self._steps(rows, before, schedule)
            yield steps
            after = steps.counts_after()
            before = before._replace(learned=after.learned, scored=after.scored)

    def peek(self, rows: Rows, before: Counts) -> Steps:
        steps = self._steps(rows, before, next(Scheduler().schedule(rows)))
        return replace(steps, teach=np.zeros(len(steps), np.bool_))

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
        leftovers = schedule.leftovers
        return Steps(
            rows=rows,
            before=before,
            table=table,
            row=schedule.row,
            predict=schedule.predict,
            learn=schedule.learn,
            teach=(schedule.learn if self._is_supervised else schedule.predict) & self._learns,
            labels=schedule.labels,
            times=schedule.times,
            lateness=schedule.lateness,
            predicted_at=step_of_event.take(schedule.event),
            recalled=recalled,
            left_waiting=leftovers if leftovers and len(leftovers.rows) else None,
            waiting_counts=schedule.waiting_counts,
            is_last=schedule.is_last,
        )

    def hold(self, steps: Steps, answers: Mapping[str, Answers]) -> None:
        """Packs each event that outlasts its steps, with its values and its answers."""
        if not steps.left_waiting:
            return
        own = steps.predicting[
            np.searchsorted(steps.row[steps.predicting], steps.left_waiting.rows)
        ]
        given = {key: each.take(own) for key, each in answers.items()}
        table = functools.reduce(Table.beside, steps.notes, steps.table)
        steps.left_waiting.hold(self.packer.pack(table.take(own), given))


def _scheduler_for(settings: Settings, parts: PartFolder) -> Scheduler:
    label = settings.label
    if label.join:
        return LabelJoin(label.join, settings, parts)
    if label.delay and (label.delay.in_time or label.delay.amount > 1):
        return LabelDelay(label.delay, parts)
    return Scheduler()
