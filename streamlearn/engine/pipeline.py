"""A pipeline's whole state, and what one chunk of records does to it."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from streamlearn.contracts.arrays import State
from streamlearn.contracts.delivery import Chunk
from streamlearn.contracts.description import Description
from streamlearn.contracts.errors import StreamlearnError, quote
from streamlearn.contracts.output import Output
from streamlearn.engine import publishing
from streamlearn.engine.delay import LabelDelay
from streamlearn.engine.deployment import Deployment
from streamlearn.engine.join import LabelJoin
from streamlearn.engine.ledger import Ledger
from streamlearn.engine.packing import Packer
from streamlearn.engine.panel import Panel, Verdict
from streamlearn.engine.plan import CONTENT, Plan, Planner
from streamlearn.engine.seat import Round
from streamlearn.evaluation.scoreboard import Scoreboard, learner_key
from streamlearn.features.encoding import Encoders
from streamlearn.features.reading import Reader, Rows
from streamlearn.settings import PredictionKeys

log = logging.getLogger("streamlearn")
Outputs = Iterator[tuple[str, Output]]
"""Each output with the role of the sink that it is for."""


class Pipeline:
    """`wanted` lists the sink roles whose output is worth making."""

    def __init__(
        self, deployment: Deployment, wanted: Collection[str], partition: int | None = None
    ) -> None:
        self.deployment, self._wanted, self._partition = deployment, wanted, partition
        settings = self.settings = deployment.settings
        self.reader = Reader(settings)
        self.encoders = Encoders(settings.limits.features)
        self.panel = Panel(deployment)
        self.scoreboard = Scoreboard(settings, self.panel.keys)
        self.ledger = Ledger()
        self._packer = Packer()
        self.planner = Planner()
        if join := settings.label.join:
            self.planner = LabelJoin(join, settings, self.reader)
        elif (delay := settings.label.delay) and (delay.in_time or delay.amount > 1):
            self.planner = LabelDelay(delay, settings)

    def process(self, chunk: Chunk) -> Outputs:
        for rows in self.reader.read(chunk):
            if rows.faults and self.settings.on_error == "stop":
                row, reason = next(iter(rows.faults.items()))
                yield from self.process(rows.chunk.slice(0, row))
                raise StreamlearnError(f"{rows.chunk.origin(row)}: {reason} (on_error: stop)")
            if count := self.ledger.hopeless_after(rows):
                [rows] = self.reader.read(rows.chunk.slice(0, count))
            if rows.faults:
                self.ledger.note_rejections(rows)
                yield "dead_letters", publishing.dead_letters(rows.chunk, rows.faults)
            yield from self._carry_out(rows, self.planner.plan(rows, self.scoreboard.scored))
            if count:
                self.ledger.stop_if_all_rejected()

    def finish(self) -> Outputs:
        """The input has ended, and no later run will continue it."""
        [rows] = self.reader.read(Chunk.of([]))
        yield from self._carry_out(rows, self.planner.finish(rows, self.scoreboard.scored))

    def _carry_out(self, rows: Rows, plan: Plan) -> Outputs:
        classes, counts, extras = self.reader.classes, self.ledger.counts, self.deployment.extras
        outputs = []
        if len(plan.source):
            explain = extras.explain if "predictions" in self._wanted else 0
            verdict, round = self._ask_learners(rows, plan, self.reader, explain)
            if "predictions" in self._wanted and plan.predict.any():
                context = classes, self.deployment, extras, counts["read"], counts["learned"]
                outputs.append(
                    ("predictions", publishing.predictions(rows, plan, verdict, *context))
                )
            if records := self._score(rows, plan, verdict, round):
                outputs.append(("metrics", publishing.metrics_output(records)))
            self._pack_waiting(rows, plan, verdict)
        self.ledger.counts = self.ledger.after(rows, len(rows), int(np.count_nonzero(plan.learn)))
        yield from outputs

    def _ask_learners(
        self, rows: Rows, plan: Plan, reader: Reader, explain: int
    ) -> tuple[Verdict, Round]:
        table, carried = rows.table, {}  # type: ignore[var-annotated]
        if plan.carried:
            widths = self.panel.widths(len(reader.classes))
            earlier, carried = self._packer.unpack(plan.carried, widths)
            table = table.followed_by(earlier)
        if len(plan.source) != len(rows) or not plan.predict.all():
            table = table.take(plan.source)
        flags = plan.predict, plan.learn
        batches = self.encoders.encode(table, *flags, reader.columns, self.panel.inputs)

        def origin(step: int) -> str:
            row = int(plan.trigger[step])
            return rows.chunk.origin(row) if row >= 0 else "the end of the input"

        judged_by = _answer_rows(len(rows), plan).take(plan.source[plan.learn])
        round = Round(plan.labels, reader.classes, rows.unnamed, explain, origin, judged_by)
        return self.panel.run(batches, round, carried), round

    def _score(
        self, rows: Rows, plan: Plan, verdict: Verdict, round: Round
    ) -> list[dict[str, Any]]:
        steps, before = np.flatnonzero(plan.learn), self.scoreboard.scored
        judged = verdict.answers
        if plan.carried or len(steps) != len(plan.learn):
            distinct = {id(each): each for each in judged.values()}
            taken = {key: each.take(round.judged_by) for key, each in distinct.items()}
            judged = {key: taken[id(each)] for key, each in judged.items()}

        def stamped(row: int, kind: str) -> dict[str, Any]:
            counts = self.ledger.after(rows, int(plan.trigger[steps[row]]) + 1, row + 1)
            where = {} if self._partition is None else {"partition": self._partition}
            return {"kind": kind, **where, **counts, "scored": before + row + 1}

        events = sorted(verdict.events, key=lambda event: event[0])
        records = [stamped(row, event["kind"]) | event for row, event in events]
        self.scoreboard.history.note(records)
        labels, pause = plan.labels.take(steps), "metrics" in self._wanted
        for row in self.scoreboard.update(labels, judged, len(round.classes), pause):
            champion = self.panel.names[verdict.champions[steps[row]]]
            figures = self._figures(champion, plan.counters.get(before + row + 1))
            records.append(stamped(row, "report") | figures)
        return sorted(records, key=lambda record: record["scored"])

    def _pack_waiting(self, rows: Rows, plan: Plan, verdict: Verdict) -> None:
        if plan.waiting:
            events = np.array([event[CONTENT] for event in plan.waiting], np.int64)
            steps = _answer_rows(len(rows), plan).take(events)
            answers = {key: each.take(steps) for key, each in verdict.answers.items()}
            packed = self._packer.pack(rows.table.take(events), answers)
            for event, content in zip(plan.waiting, packed, strict=True):
                event[CONTENT] = content

    def ask(self, chunk: Chunk, extras: PredictionKeys, first_id: int = 0) -> Outputs:
        """Predictions and dead letters for records that are not part of the stream."""
        reader, learned = self.reader.for_questions(), self.ledger.counts["learned"]
        for rows in reader.read(replace(chunk, is_label=None)):
            if rows.faults:
                yield "dead_letters", publishing.dead_letters(rows.chunk, rows.faults)
            plan = Planner().plan(rows, 0)
            if len(plan.source):
                verdict, _ = self._ask_learners(rows, plan, reader, extras.explain)
                context = reader.classes, self.deployment, extras, first_id, learned
                yield "predictions", publishing.predictions(rows, plan, verdict, *context)
            first_id += len(rows)

    def _figures(self, champion: str, join: dict[str, int] | None) -> dict[str, Any]:
        figures = {"champion": champion, **self.scoreboard.report(self.reader.classes.names)}
        return figures if join is None else {"join": join, **figures}

    def summary(self) -> dict[str, Any]:
        figures = self._figures(
            self.panel.names[self.panel.champion.current], self.planner.counters()
        )
        return {**self.ledger.counts, "scored": self.scoreboard.scored, **figures}

    def describe(self, top: int) -> dict[str, Description]:
        """The models that can describe themselves, in the user's own labels."""
        classes, described = self.reader.classes, {}
        for seat in self.panel.seats:
            if hasattr(seat.learner, "describe"):
                found: Description = seat.learner.describe(top)
                names = dict(zip(seat.class_objects(classes), classes.names, strict=False))
                findings = [replace(f, label=names.get(f.label, f.label)) for f in found.findings]
                described[seat.name] = replace(found, findings=findings)
        return described

    def warn_of_unpredicted_classes(self, at_least: int) -> None:
        for name in self.panel.names:
            for number, count in self.scoreboard.cards[learner_key(name)].never_predicted(at_least):
                log.warning(
                    "%r has never predicted the class %s, which has occurred %d times. For a rare "
                    "class, try `class_weight: balanced` or a lower label.threshold.",
                    *(name, quote(self.reader.classes.names[number]), count),
                )

    def get_state(self) -> State:
        return {
            "counts": self.ledger.counts,
            "reader": self.reader.get_state(),
            "encoders": self.encoders.get_state(),
            "panel": self.panel.get_state(),
            "scoreboard": self.scoreboard.get_state(),
            "waiting": self.planner.get_state(),
            "packer": self._packer.get_state(),
        }

    def set_state(self, state: State, models_only: bool = False) -> None:
        self.reader.set_state(state["reader"])
        self.encoders.set_state(state["encoders"], self.reader.columns)
        self.panel.set_state(state["panel"], with_drift=not models_only)
        self.ledger.counts["learned"] = state["counts"]["learned"]
        if not models_only:
            self.ledger.counts = dict(state["counts"])
            self.scoreboard.set_state(state["scoreboard"])
            self.planner.set_state(state["waiting"])
            self._packer.set_state(state["packer"])


def _answer_rows(row_count: int, plan: Plan) -> Any:
    """For each `plan.source`, the row of a verdict's answers that holds its prediction."""
    rows = np.arange(row_count + len(plan.carried)) + (len(plan.source) - row_count)
    rows[plan.source[plan.predict]] = np.flatnonzero(plan.predict)
    return rows
