"""The `explain` column: the features behind each prediction, with their values."""

from collections.abc import Mapping, Sequence

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.coded import Coded
from streamlearn.contracts.transform import Derived
from streamlearn.evaluation.scoreboard import PUBLISHED
from streamlearn.features.schema.table import FLAG, NUMBER
from streamlearn.learners.reasons import Reason
from streamlearn.pipeline.learn import Responses
from streamlearn.pipeline.score import Scores
from streamlearn.pipeline.steps import Steps


def explanations(
    steps: Steps,
    responses: Responses,
    scores: Scores,
    names: Sequence[str],
    derived: Mapping[str, Derived],
) -> Coded:
    predicted = scores.answers[PUBLISHED].predicted.tolist()
    has_score = steps.rows.classes.is_binary
    listed = []
    for step in steps.predicting.tolist():
        reasons = responses[names[scores.champions[step]]].reasons[step]
        numbers = _numbers_at(steps, step) if reasons else {}
        sign = (1 if predicted[step] == 1 else -1) if has_score else None
        listed.append([_entry(reason, numbers, sign, derived) for reason in reasons])
    return Coded.of(listed)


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
    sign: int | None,
    derived: Mapping[str, Derived],
) -> JsonObject:
    feature = reason.feature
    value: Json = (
        numbers.get(feature.column) if feature.type in ("number", "flag", "bin") else feature.value
    )
    entry: JsonObject = {
        "feature": feature.name,
        "contribution": reason.contribution,
        "value": value,
    }
    if sign:
        entry["toward_positive"] = sign * reason.contribution
    if feature.column in derived and derived[feature.column].meaning:
        entry["meaning"] = derived[feature.column].meaning
    return entry
