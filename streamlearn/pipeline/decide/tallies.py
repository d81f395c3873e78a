"""How often each rule has decided, and what is known of the outcomes."""

import math
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

from streamlearn.columnar.arrays import Array, Flags, Floats, Ints

_TALLY = np.dtype(
    [
        ("events", "f8"),
        ("hidden", "f8"),
        ("outcomes", "f8"),
        ("positives", "f8"),
        # Of the outcomes, each weighed by the number of events that it stands for.
        ("weight", "f8"),
        ("positive_weight", "f8"),
        ("squared_weight", "f8"),
        # Labels that came for hidden events, which no let-through event has made room for yet.
        ("already_scored", "f8"),
    ]
)
_NORMAL_95 = 1.959964


class Case(msgspec.Struct, frozen=True):
    """One way for an event to be decided."""

    rule: str | None
    decision: str | None
    """None where someone else decides."""
    is_let_through: bool = False


class DecideState(msgspec.Struct):
    cases: list[Case]
    """All that there have been, since an event that waits knows its own by its number."""
    tallies: Array


class Estimate(msgspec.Struct, frozen=True):
    """With its 95% interval."""

    estimate: float
    lower: float
    upper: float


class DecisionFigures(msgspec.Struct, frozen=True):
    events: int
    let_through: int
    hidden: int
    outcomes: int
    """How many are known."""
    positives: int | None
    precision: float | None
    stopped: Estimate | None
    """The positives among the hidden, going by those that were let through."""


class DecideSnapshot(msgspec.Struct, frozen=True):
    rules: dict[str, DecisionFigures]
    decisions: dict[str, DecisionFigures]
    hidden: int
    stopped: Estimate | None
    """Of the rules that have an estimate. Their bounds are added, which errs on the wide side."""


class Tallies:
    def __init__(self, has_positive: bool) -> None:
        self._has_positive = has_positive
        self._cases: list[Case] = []
        self._tallies = np.zeros(0, _TALLY)

    def numbers_of(self, cases: Sequence[Case]) -> Ints:
        new = [case for case in dict.fromkeys(cases) if case not in self._cases]
        self._cases += new
        self._tallies = np.append(self._tallies, np.zeros(len(new), _TALLY))
        return np.array(list(map(self._cases.index, cases)), np.int64)

    @property
    def cases(self) -> Sequence[Case]:
        return self._cases

    def count_events(self, cases: Ints, is_hidden: Flags) -> None:
        np.add.at(self._tallies["events"], cases, 1)
        np.add.at(self._tallies["hidden"], cases, is_hidden * 1.0)

    def count_outcomes(self, cases: Ints, is_positive: Flags, weights: Floats) -> None:
        amounts = {
            "outcomes": np.ones(cases.size),
            "positives": is_positive * 1.0,
            "weight": weights,
            "positive_weight": weights * is_positive,
            "squared_weight": weights * weights,
        }
        for name, amount in amounts.items():
            np.add.at(self._tallies[name], cases, amount)

    def repeats_of_labels(self, cases: Ints, repeats: Ints, is_hidden: Flags) -> Ints:
        """How often each of these labels is scored.

        A let-through event stands for its rule's hidden ones, but not for those whose labels came
        all the same, or they would count twice.
        """
        rules = [case.rule for case in self._cases]
        already_scored = self._tallies["already_scored"]
        repeats = repeats.copy()
        for label in np.flatnonzero(is_hidden | (repeats > 1)).tolist():
            rule = rules.index(rules[cases[label]])
            if is_hidden[label]:
                already_scored[rule] += 1
            else:
                left_out = min(repeats[label] - 1, int(already_scored[rule]))
                repeats[label] -= left_out
                already_scored[rule] -= left_out
        return repeats

    def snapshot(self) -> DecideSnapshot:
        rules = dict.fromkeys(case.rule for case in self._cases)
        decisions = dict.fromkeys(case.decision for case in self._cases)
        by_rule = {
            rule: self._figures([case.rule == rule for case in self._cases], is_a_rule=True)
            for rule in rules
            if rule is not None
        }
        by_decision = {
            decision: self._figures([case.decision == decision for case in self._cases])
            for decision in decisions
            if decision is not None
        }
        stopped = _added(figures.stopped for figures in by_rule.values())
        return DecideSnapshot(by_rule, by_decision, int(self._tallies["hidden"].sum()), stopped)

    def _figures(self, is_included: list[bool], is_a_rule: bool = False) -> DecisionFigures:
        tallies = self._tallies[is_included]
        sample = tallies[np.array([case.is_let_through for case in self._cases])[is_included]]
        outcomes, positives = tallies["outcomes"].sum(), tallies["positives"].sum()
        hidden = int(tallies["hidden"].sum())
        can_estimate = is_a_rule and self._has_positive and hidden and sample["outcomes"].any()
        return DecisionFigures(
            int(tallies["events"].sum()),
            int(sample["events"].sum()),
            hidden,
            int(outcomes),
            int(positives) if self._has_positive else None,
            float(positives / outcomes) if self._has_positive and outcomes else None,
            _positives_among(hidden, sample) if can_estimate else None,
        )

    def get_state(self) -> DecideState:
        return DecideState(list(self._cases), self._tallies.copy())

    def set_state(self, state: DecideState, keeps_counts: bool) -> None:
        self._cases = list(state.cases)
        self._tallies = state.tallies.copy() if keeps_counts else np.zeros_like(state.tallies)


def _positives_among(count: int, sample: Array) -> Estimate:
    """Wilson's interval, widened because those events are themselves a draw of that many."""
    weight = float(sample["weight"].sum())
    share = float(sample["positive_weight"].sum()) / weight
    sample_size = weight * weight / float(sample["squared_weight"].sum())
    spread = _NORMAL_95**2 * (1 / sample_size + 1 / count)
    middle = (share + spread / 2) / (1 + spread)
    margin = math.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
    lower, upper = max(0.0, min(share, middle - margin)), min(1.0, max(share, middle + margin))
    return Estimate(count * share, count * lower, count * upper)


def _added(estimates: Iterable[Estimate | None]) -> Estimate | None:
    known = [msgspec.structs.astuple(estimate) for estimate in estimates if estimate]
    return Estimate(*map(math.fsum, zip(*known, strict=True))) if known else None
