"""Turns what a model has fitted into rules that a person would say, and checks them on its rows."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from streamlearn import Array, Feature, Rule, rounded
from streamlearn_boost.window import FeatureColumns, HeldRows

_MOST_OVERLAP = 0.6
_LEAST_EVIDENCE = 8.0
"""As four standard errors. The best of many rules on mere noise seldom has as much."""
_LEAST_AGREEMENT = 0.3
"""The share of a rule's effect on its rows that the model must now predict for them."""


class Range(NamedTuple):
    """A feature's value is above `low` and at most `high`."""

    feature: Feature
    low: float = -math.inf
    high: float = math.inf
    or_missing: bool = False

    def within(self, other: "Range") -> "Range":
        low = max(self.low, other.low)
        return Range(
            self.feature, low, min(self.high, other.high), self.or_missing and other.or_missing
        )


class CandidateRule(NamedTuple):
    ranges: tuple[Range, ...]
    label: int | None
    """The class that it speaks for. None in a regression."""


class _Condition(NamedTuple):
    text: str
    is_met: Array


def spoken_rules(
    claims: Iterable[CandidateRule],
    rows: HeldRows,
    predicted: Array,
    classes: Sequence[Hashable],
    top: int,
) -> list[Rule]:
    """The claims that the rows bear out best, less those that cover much the same rows.

    `predicted` is what the model now says of each row: a number, or each class's probability.
    """
    columns = rows.by_feature(np.ones(len(rows.labels)))
    slots = {feature: slot for slot, feature in enumerate(columns.features)}
    conditions: dict[Range, _Condition] = {}
    scored = []
    for claim in dict.fromkeys(claims):
        if any(interval.feature not in slots for interval in claim.ranges):
            continue
        for interval in claim.ranges:
            if interval not in conditions:
                conditions[interval] = _condition(interval, slots[interval.feature], columns)
        parts = [conditions[each] for each in claim.ranges if not conditions[each].is_met.all()]
        is_met = np.all([part.is_met for part in parts], axis=0)
        if not parts or not is_met.any():
            continue
        outcomes = rows.labels if claim.label is None else rows.labels == claim.label
        answers = predicted if claim.label is None else predicted[:, claim.label]
        rule = Rule(
            " and ".join(part.text for part in parts),
            None if claim.label is None else classes[claim.label],
            int(is_met.sum()),
            float(outcomes[is_met].mean()),
            float(outcomes.mean()),
        )
        effect = rule.outcome - rule.usual
        if not (effect > 0 or (effect and claim.label is None)):
            continue
        evidence = _evidence(rule, outcomes)
        agreement = (answers[is_met].mean() - answers.mean()) / effect
        if evidence >= _LEAST_EVIDENCE and agreement >= _LEAST_AGREEMENT:
            scored.append((evidence * 0.85 ** len(parts), rule, is_met))

    chosen: list[tuple[Rule, Array]] = []
    for _, rule, is_met in sorted(scored, key=lambda item: -item[0]):
        if len(chosen) == top:
            break
        if all((is_met & rows).sum() < _MOST_OVERLAP * (is_met | rows).sum() for _, rows in chosen):
            chosen.append((rule, is_met))
    return [rule for rule, _ in chosen]


def _evidence(rule: Rule, outcomes: Array) -> float:
    """How much likelier the outcomes are with it than without, as a logarithm."""
    others = len(outcomes) - rule.rows
    if rule.label is None:
        effect = (rule.outcome - rule.usual) / float(outcomes.std())
        return effect**2 * rule.rows * len(outcomes) / others / 2
    elsewhere = (rule.usual * len(outcomes) - rule.outcome * rule.rows) / others
    return sum(
        count * share * math.log(share / usual)
        for count, outcome in ((rule.rows, rule.outcome), (others, elsewhere))
        for share, usual in ((outcome, rule.usual), (1 - outcome, 1 - rule.usual))
        if share > 0 < usual
    )


def _condition(interval: Range, slot: int, columns: FeatureColumns) -> _Condition:
    feature = interval.feature
    rows, values = columns.of(slot)
    is_met = np.full(len(columns.labels), interval.or_missing)
    if feature.type not in ("number", "flag"):
        is_met[rows] = is_held = interval.high == math.inf
        return _Condition(_holding(feature, is_held), is_met)
    low = _rounded_cut(interval.low, values)
    high = _rounded_cut(interval.high, values)
    is_met[rows] = inside = (values > low) & (values <= high)
    if not inside.any():
        return _Condition(f"{feature.column} is missing", is_met)
    if feature.type == "flag" and not inside.all():
        text = "true" if values[inside][0] else "false"
    elif np.ptp(values[inside]) == 0 and not inside.all():
        text = rounded(float(values[inside][0]), 6)
    else:
        bounds = [f"above {rounded(low, 15)}"] * (low > -math.inf)
        bounds += [f"at most {rounded(high, 15)}"] * (high < math.inf)
        text = " but ".join(bounds) or "given"
    is_ever_missing = interval.or_missing and len(rows) < len(is_met)
    return _Condition(f"{feature.column} is {text}{' (or missing)' * is_ever_missing}", is_met)


def _holding(feature: Feature, is_held: bool) -> str:
    if feature.type == "category":
        return f"{feature.column} is {'' if is_held else 'not '}{feature.value}"
    return f"{feature.column} {'has' if is_held else 'lacks'} '{feature.value}'"


def _rounded_cut(cut: float, values: Array) -> float:
    """With as few digits as leave nearly every row on its side."""
    if math.isinf(cut):
        return cut
    above = np.count_nonzero(values > cut)
    allowed = min(above, len(values) - above) // 100
    if above < len(values) and (values == np.rint(values)).all():
        cut = float(values[values <= cut].max())
    shorter = (float(f"{cut:.{digits}g}") for digits in range(2, 16))
    return next(
        (
            candidate
            for candidate in shorter
            if abs(np.count_nonzero(values > candidate) - above) <= allowed
        ),
        cut,
    )
