"""The `explain` column: the features behind each prediction, with their values."""

from collections.abc import Mapping, Sequence

import numpy as np

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.coded import Coded
from streamlearn.contracts.batch import Feature
from streamlearn.contracts.transform import Derived
from streamlearn.features.schema.table import FLAG, NUMBER
from streamlearn.learners.learner import Response
from streamlearn.learners.reasons import Reason, Reasons
from streamlearn.pipeline.learn import Responses
from streamlearn.pipeline.score import Scores
from streamlearn.pipeline.steps import Steps

_EVERY_FEATURE = 1 << 30


def explanations(
    steps: Steps,
    responses: Responses,
    scores: Scores,
    names: Sequence[str],
    derived: Mapping[str, Derived],
    count: int,
) -> Coded:
    has_score = steps.rows.classes.is_binary
    by_champion = {}
    for champion in np.unique(scores.champions[steps.predicting]).tolist():
        members = [responses[names[number]] for number in scores.candidates[champion]]
        by_champion[champion] = (
            _of_a_pair(members, count)
            if len(members) > 1
            else _of_one(members[0], has_score, count)
        )
    listed = []
    for step in steps.predicting.tolist():
        reasons = by_champion[scores.champions[step]][step]
        numbers = _numbers_at(steps, step) if reasons else {}
        listed.append([_entry(reason, numbers, has_score, derived) for reason in reasons])
    return Coded.of(listed)


def _of_one(response: Response, has_score: bool, count: int) -> list[Reasons]:
    """With a score, toward the positive class. Otherwise toward what was predicted."""
    reasons = response.reasons(count)
    for step in np.flatnonzero(response.answers.predicted == 0).tolist() if has_score else ():
        reasons[step] = [Reason(feature, -push) for feature, push in reasons[step]]
    return reasons


def _of_a_pair(members: Sequence[Response], count: int) -> list[Reasons]:
    averaged = []
    for one, other in zip(*(_of_one(each, True, _EVERY_FEATURE) for each in members), strict=True):
        pushes: dict[Feature, float] = {}
        for feature, push in (*one, *other):
            pushes[feature] = pushes.get(feature, 0.0) + push / 2
        ranked = sorted(pushes.items(), key=lambda item: (-abs(item[1]), item[0].name))
        averaged.append(list(map(Reason._make, ranked[:count])))
    return averaged


def _numbers_at(steps: Steps, step: int) -> dict[str, float | bool]:
    """As they came, before any scaling or binning."""
    table = steps.table
    entries = table.cells[table.indptr[step] : table.indptr[step + 1]]
    cells = zip(
        table.entry_column[entries].tolist(),
        table.entry_type[entries].tolist(),
        table.entry_number[entries].tolist(),
        strict=True,
    )
    names = steps.rows.columns.names
    return {
        names[column]: bool(number) if kind == FLAG else number
        for column, kind, number in cells
        if kind in (NUMBER, FLAG)
    }


def _entry(
    reason: Reason,
    numbers: Mapping[str, float | bool],
    has_score: bool,
    derived: Mapping[str, Derived],
) -> JsonObject:
    feature = reason.feature
    value: Json = (
        numbers.get(feature.column) if feature.type in ("number", "flag", "bin") else feature.value
    )
    key = "toward_positive" if has_score else "contribution"
    entry: JsonObject = {"feature": feature.name, key: reason.contribution, "value": value}
    if feature.column in derived and derived[feature.column].meaning:
        entry["meaning"] = derived[feature.column].meaning
    return entry
