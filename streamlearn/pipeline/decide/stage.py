"""Runs the decide stage: applies the rules, and keeps the outcomes that they hide from learning."""

import msgspec
import numpy as np

from streamlearn.columnar.arrays import Array, Flags, Ints, offsets_of
from streamlearn.columnar.coded import Coded
from streamlearn.columnar.series import Series
from streamlearn.columnar.steps import Steps
from streamlearn.columnar.strings import Strings
from streamlearn.config.decisions import Decide
from streamlearn.config.settings import Settings
from streamlearn.expressions.expression import Expression
from streamlearn.pipeline.answers import PUBLISHED
from streamlearn.pipeline.decide.tallies import Case, DecideSnapshot, DecideState, Tallies
from streamlearn.pipeline.derive import Additions, carried_notes, draws_of, no_notes
from streamlearn.pipeline.read import Columns, Rows
from streamlearn.pipeline.schedule import Notes
from streamlearn.pipeline.score import Scores
from streamlearn.values.fields import Fields
from streamlearn.values.words import Words

DECISION_NOTE = "\0decision"
# What waits with an event. `weight` is 0 if its outcome is hidden, and over 1 if let through.
# `repeats` is that, rounded up or down at random so that it is right on average.
_NOTE = np.dtype([("case", "<i4"), ("repeats", "<i4"), ("weight", "<f8")])
_UNDECIDED = np.array((-1, 1, 1.0), _NOTE)


class Decisions(msgspec.Struct, frozen=True):
    """Each column has a value for each of the stage's cases."""

    columns: dict[str, Coded]
    cases: Ints
    """For each step, its event's. It is -1 for one that was predicted before there were rules."""

    def columns_at(self, steps: Ints) -> dict[str, Coded]:
        cases = self.cases[steps]
        return {
            name: column.at(np.append(column.index, np.int32(-1))[cases])
            for name, column in self.columns.items()
        }


class DecideStage:
    """Owns the counts of the decisions."""

    def __init__(self, settings: Settings, decide: Decide) -> None:
        self._settings = settings
        self._decide = decide
        self._words = Words(settings.features.missing)
        self._conditions = [Expression(rule.when) for rule in decide.rules]
        self._hiding = Expression(decide.hiding_expression) if decide.hiding_expression else None
        # By rule, and then for `otherwise`.
        hides = [rule.then in decide.hiding_decisions for rule in decide.rules]
        shares = [
            decide.let_through if rule.let_through is None else rule.let_through
            for rule in decide.rules
        ]
        self._hides = np.array([*hides, False])
        self._shares = np.array([*shares, 0.0]) * self._hides
        join = settings.label.join
        self._hides_from_scores = bool(join and join.otherwise is not None)
        self._tallies = Tallies(settings.label.positive is not None)
        self._note_column = -1
        self._number_the_cases()

    def _number_the_cases(self) -> None:
        decide = self._decide
        plain = [
            *(Case(rule.name, rule.then) for rule in decide.rules),
            Case(None, decide.otherwise),
        ]
        let_through = [
            Case(case.rule, decide.otherwise, True) if share else case
            for case, share in zip(plain, self._shares, strict=True)
        ]
        self._cases = self._tallies.numbers_of([*plain, *let_through]).reshape(2, -1)
        cases = self._tallies.cases
        columns = {
            "decision": Coded.of([case.decision for case in cases]),
            "rule": Coded.of([case.rule for case in cases]),
            "let_through": Coded.of([case.is_let_through for case in cases]),
        }
        self._columns = columns if decide.rules else {}

    def declare(self, columns: Columns) -> None:
        self._note_column = columns.derive(DECISION_NOTE, "ignore")

    def heed(self, steps: Steps) -> Steps:
        """Before the other stages: deals with the labels of events whose outcomes are hidden."""
        if not steps.scored_steps.size:
            return steps
        noted = self._noted(no_notes(steps), steps)
        is_hidden = noted["weight"] == 0
        is_supervised = self._settings.task.is_supervised
        if not self._settings.label.join:
            is_learned = steps.is_learned & ~is_hidden if is_supervised else steps.is_learned
            return msgspec.structs.replace(steps, is_withheld=is_hidden, is_learned=is_learned)
        is_kept = np.ones(steps.scored_steps.size, np.bool_)
        if steps.is_implied is not None:
            is_kept = ~(steps.is_implied & is_hidden[steps.scored_steps])
        scored_steps = steps.scored_steps[is_kept]
        repeats = np.maximum(noted["repeats"][scored_steps], 1).astype(np.int64)
        has_come = np.ones(scored_steps.size, np.bool_)
        if steps.is_implied is not None:
            has_come = ~steps.is_implied[is_kept]
        come = scored_steps[has_come]
        repeats[has_come] = self._tallies.repeats_of_labels(
            noted["case"][come], repeats[has_come], is_hidden[come]
        )
        return msgspec.structs.replace(
            steps.scoring_only(is_kept), repeats=repeats if (repeats > 1).any() else None
        )

    def _noted(self, notes: Strings, steps: Steps) -> Array:
        """For each step, what was noted when its event was decided."""
        carried = carried_notes(notes, steps, self._note_column)
        noted = np.full(steps.size, _UNDECIDED)
        noted[np.diff(carried.offsets) > 0] = carried.data.view(_NOTE)
        return noted

    def run(self, rows: Rows, steps: Steps, additions: Additions, scores: Scores) -> Decisions:
        decided = self._decided(rows, steps, additions, scores, draws_by_position=True)
        self._tallies.count_events(decided["case"].astype(np.int64), decided["weight"] == 0)
        notes = Strings(decided.view(np.uint8), _NOTE.itemsize * offsets_of(steps.is_predicted))
        additions.notes.append(Notes(self._note_column, notes))
        noted = self._noted(notes, steps)
        judged = noted[steps.scored_steps]
        # Where silence means one class, a hidden event's label can only be of the other.
        is_fair = (judged["case"] >= 0) & ((judged["weight"] > 0) | (not self._hides_from_scores))
        self._tallies.count_outcomes(
            judged["case"][is_fair].astype(np.int64),
            steps.labels[steps.scored_steps][is_fair] == 1,
            judged["weight"][is_fair],
        )
        return Decisions(self._columns, noted["case"].astype(np.int64))

    def peek(self, rows: Rows, steps: Steps, additions: Additions, scores: Scores) -> Decisions:
        decided = self._decided(rows, steps, additions, scores, draws_by_position=False)
        return Decisions(self._columns, decided["case"].astype(np.int64))

    def _decided(
        self,
        rows: Rows,
        steps: Steps,
        additions: Additions,
        scores: Scores,
        draws_by_position: bool,
    ) -> Array:
        """A note for each step that predicts."""
        shown = steps.predicted_steps
        decided = np.zeros(shown.size, _NOTE)
        if not shown.size:
            return decided
        event_rows = np.where(steps.is_predicted, steps.row, -1)
        fields = Fields(rows.chunk.records, event_rows, rows.columns.dates, self._words)
        known = additions.columns | _answers_of(rows, scores)

        def holds(condition: Expression) -> Flags:
            values = condition.evaluate(
                lambda name: known[name] if name in known else fields(name), steps.size
            )
            return np.greater(np.abs(values.numbers()[shown]), 0)

        rules = np.argmax([*map(holds, self._conditions), np.ones(shown.size, np.bool_)], axis=0)
        shares = self._shares[rules]
        draws = np.ones(shown.size)
        if shares.any():
            by_id = draws_of(rows, steps, self._settings.id is not None, draws_by_position)
            draws = np.nan_to_num(by_id, nan=1.0)
        is_let_through = draws < shares
        is_hidden = self._hides[rules] & ~is_let_through
        if self._hiding:
            is_hidden |= holds(self._hiding)
        weights = ~is_hidden / np.where(is_let_through, shares, 1.0)
        decided["case"] = self._cases[is_let_through * 1, rules]
        decided["weight"] = weights
        # Given that an event was let through, this product is a fresh draw from 0 to 1.
        decided["repeats"] = weights + is_let_through * draws * weights
        return decided

    def snapshot(self) -> DecideSnapshot:
        return self._tallies.snapshot()

    def get_state(self) -> DecideState:
        return self._tallies.get_state()

    def set_state(self, state: DecideState, is_same_stream: bool) -> None:
        self._tallies.set_state(state, keeps_counts=is_same_stream)
        self._number_the_cases()


def _answers_of(rows: Rows, scores: Scores) -> dict[str, Series]:
    """A class is compared with text by its name, and with a number or a flag by its value."""
    predicted, *probabilities = scores.layout.rows_of(scores.answers, PUBLISHED)
    classes = rows.classes
    score = Series.of_numbers(probabilities[1] if classes.is_binary else predicted * np.nan)
    if not probabilities:
        return {"prediction": Series.of_numbers(predicted), "score": score}
    index = np.where(np.isfinite(predicted), predicted, -1).astype(np.int64)
    names = Strings.of([str(name) for name in classes.names])
    values = np.array([*map(_as_number, classes.values), np.nan])
    return {"prediction": Series("category", values[index], names, index), "score": score}


def _as_number(value: object) -> float:
    try:
        return float({"true": 1, "false": 0}.get(str(value).lower(), str(value)))
    except ValueError:
        return np.nan
