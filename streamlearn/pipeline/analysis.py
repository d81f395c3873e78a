"""For notebooks: what the learners were given, which columns matter, and the curves."""

import datetime
from collections import defaultdict
from collections.abc import Sequence

import msgspec
import numpy as np

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.arrays import Flags, row_of_cells
from streamlearn.columnar.table import CATEGORY, CLOCK, DATE, FLAG, ITEM, NO_ROWS, TOKEN, rows_of
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.pipeline.learn import Response
from streamlearn.pipeline.pipeline import Pipeline, Seen
from streamlearn.pipeline.score import Curve
from streamlearn.text.folding import fold

_MOST_EVENTS = 20_000
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


def feature_values(seen: Seen) -> list[JsonObject]:
    """For each event that was predicted: its typed columns, the derived ones too."""
    columns = seen.rows.columns
    table = seen.steps.table
    if seen.offers and seen.drawn is not None:
        table = seen.offers.table_with(seen.drawn)
    table = rows_of(table, NO_ROWS, seen.steps.predicted_steps)
    types = table.entry_type.tolist()
    values = list(map(_value, types, table.entry_number.tolist(), table.entry_text.tolist()))
    column_of = table.entry_column.tolist()
    records: list[JsonObject] = [{} for _ in range(table.row_count)]
    for row, entry in zip(row_of_cells(table.indptr).tolist(), table.cells.tolist(), strict=True):
        if (column := column_of[entry]) == columns.weight_column:
            continue
        if types[entry] in (ITEM, TOKEN):
            records[row].setdefault(columns.names[column], []).append(values[entry])
        else:
            records[row][columns.names[column]] = values[entry]
    return records


def _value(type: int, number: float, text: str) -> Json:
    if type >= CATEGORY:
        return text
    if type == DATE:
        return _EPOCH + datetime.timedelta(seconds=number)
    if type == CLOCK:
        return (_EPOCH + datetime.timedelta(seconds=number)).time()
    return bool(number) if type == FLAG else number


def importances(pipeline: Pipeline, seen: Sequence[Seen]) -> dict[str, float]:
    """Each column's share of the champion's contributions, in size, to the last of these events."""
    names = pipeline.score.champion_learners
    sizes = {name: defaultdict[str, float](float) for name in names}
    left = _MOST_EVENTS
    for rows, steps, offers, _ in reversed(seen):
        if left <= 0:
            break
        left -= steps.predicted_steps.size
        if pipeline.bandit and offers:
            choices = pipeline.bandit.peek_at_choices(rows, offers, pipeline.encode, names, 1)
            responses = choices.responses
        else:
            steps = msgspec.structs.replace(steps, is_learned=steps.is_learned & False)
            batches = pipeline.encode.peek(steps, rows.columns, names)
            responses = pipeline.learn.peek(rows, steps, batches, names, 1)
        for name, response in responses.items():
            for column, size in _sizes_by_column(response, steps.is_predicted).items():
                sizes[name][column] += size
    shares = defaultdict[str, float](float)
    for by_column in sizes.values():
        total = sum(by_column.values()) * len(names)
        for column in filter(by_column.get, by_column):
            shares[column] += by_column[column] / total
    if not shares:
        raise StreamlearnError(
            f"{'+'.join(names)!r} explains none of the latest call's events. Push some first, to a "
            "learner that has `explain_one`."
        )
    return dict(shares)


def _sizes_by_column(response: Response, is_predicted: Flags) -> dict[str, float]:
    """Within an event, the features of one column may cancel out."""
    features, contributions = response.contributions()
    names, column_of = np.unique([feature.column for feature in features], return_inverse=True)
    row_of = row_of_cells(contributions.indptr)
    is_event = is_predicted[row_of]
    keys = (row_of * len(names) + column_of.astype(np.int64)[contributions.indices])[is_event]
    pairs, pair_of = np.unique(keys, return_inverse=True)
    sizes = np.abs(np.bincount(pair_of, np.nan_to_num(contributions.values[is_event])))
    totals = np.bincount(pairs % max(1, len(names)), sizes, len(names))
    return dict(zip(names.tolist(), totals.tolist(), strict=True))


def by_input(pipeline: Pipeline, shares: dict[str, float]) -> dict[str, float]:
    """A derived column's share is split evenly among the fields that it comes of."""
    inputs = pipeline.snapshot().derive.inputs
    spellings = {fold(name): name for name in pipeline.columns.names}
    by_field = defaultdict[str, float](float)
    for column, share in shares.items():
        fields = inputs.get(column) or [column]
        for name in fields:
            by_field[spellings.get(fold(name), name)] += share / len(fields)
    return dict(by_field)


def points_of(curves: Sequence[Curve]) -> list[JsonObject]:
    return [
        {
            "metric": curve.metric,
            "name": key.partition("/")[2] or key,
            "events": curve.events[place],
            "time": _value(DATE, curve.times[place], "") if curve.times else None,
            "value": value,
        }
        for curve in curves
        for key, values in curve.lines.items()
        for place, value in enumerate(values)
        if value is not None
    ]
