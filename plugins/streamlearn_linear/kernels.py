"""The arithmetic of the linear models.

Each weight is a Gaussian belief, and its variance is its learning rate: a row moves the weights
that are least certain, and never past its own label (assumed density filtering, as in Graepel
and others, 2010). A weight is held as its mean and how far its variance has fallen below its
prior, so that zeros are a fresh weight.
"""

from typing import NamedTuple

import numpy as np

from streamlearn import Actions, Array, choose, inlined, kernel, lean_kernel

MEAN, CERTAINTY = range(2)
BIAS_ROW = 0
MOST_PAIRS = 4096
_WIDEST_LOG_ODDS = 30.0
# A quarter of the textbook pi / 8, since weights that are held apart overstate their joint doubt.
_CAUTION = 0.1
_WIDEST_ERROR = 3.0
_ABSURD = 50.0
_ERROR_MEMORY = 200.0
_WEIGHT_MEMORY = 10_000.0

FEATURE = np.dtype(
    [
        ("prior", "f8"),
        ("digest", "i8"),
        # Its row of `weights`. One that has not been learned has a row that stays zero.
        ("row", "i4"),
        # Its field's row and column in `pairing`, or -1.
        ("field", "i4"),
    ]
)
RUNNING = np.dtype([("rows", "f8"), ("weight", "f8"), ("error", "f8")])
"""`error` is the largest recent one under squared loss, and otherwise their mean."""


class LinearRows(NamedTuple):
    indptr: Array
    indices: Array
    values: Array
    predict: Array
    learn: Array
    targets: Array
    weights: Array
    """Empty if every row weighs the same."""
    features: Array
    pairing: Array
    """Whether two fields interact."""


class LinearModel(NamedTuple):
    weights: Array
    """By class, row and MEAN or CERTAINTY. Of two classes, the first keeps zeros."""
    pairs: Array
    """By hash and MEAN or CERTAINTY. The classes share it."""
    running: Array
    is_regression: bool
    bias_prior: float
    pair_prior: float
    drift: float
    pair_drift: float = 0.0


class RowScratch(NamedTuple):
    """For one row: its pairs, and each class's score with its variance."""

    digests: Array
    products: Array
    reaches: Array
    cells: Array
    scores: Array
    variances: Array


class LinearAnswers(NamedTuple):
    outputs: Array
    contributions: Array


@lean_kernel
def _list_pairs(rows: LinearRows, row: int, scratch: RowScratch) -> int:
    count = 0
    for cell in range(rows.indptr[row], rows.indptr[row + 1] if len(rows.pairing) else 0):
        one = rows.features[rows.indices[cell]]
        for other_cell in range(rows.indptr[row], cell if one["field"] >= 0 else 0):
            other = rows.features[rows.indices[other_cell]]
            if other["field"] >= 0 and rows.pairing[one["field"], other["field"]]:
                if count == MOST_PAIRS:
                    return count
                scratch.digests[count] = one["digest"] * other["digest"]
                scratch.products[count] = rows.values[cell] * rows.values[other_cell]
                scratch.cells[count, 0] = cell
                scratch.cells[count, 1] = other_cell
                count += 1
    return count


@inlined
def _place(model: LinearModel, digest: int, column: int) -> int:
    return ((digest + column) * 0x2545F4914F6CDD1D >> 32) & (len(model.pairs) - 1)


@kernel
def pair_weights(model: LinearModel, digests: Array) -> Array:
    weights = np.empty((len(digests), 2))
    for number, digest in enumerate(digests):
        for part in (MEAN, CERTAINTY):
            weights[number, part] = model.pairs[_place(model, digest, 0), part]
    return weights


@lean_kernel
def _add_cells(
    rows: LinearRows, row: int, table: Array, score: float, variance: float
) -> tuple[float, float]:
    for cell in range(np.uint64(rows.indptr[row]), np.uint64(rows.indptr[row + 1])):
        feature = rows.features[np.uint32(rows.indices[cell])]
        weight_row = np.uint32(feature["row"])
        value = rows.values[cell]
        score += table[weight_row, MEAN] * value
        variance += _reach(table, weight_row, feature["prior"], value) * value
    return score, variance


@lean_kernel
def _score(
    rows: LinearRows,
    row: int,
    model: LinearModel,
    scratch: RowScratch,
    pair_count: int,
    column: int,
) -> None:
    table = model.weights[column]
    variance = model.bias_prior - table[BIAS_ROW, CERTAINTY]
    score, variance = _add_cells(rows, row, table, table[BIAS_ROW, MEAN], variance)
    for pair in range(pair_count):
        place = _place(model, scratch.digests[pair], column)
        value = scratch.products[pair]
        score += model.pairs[place, MEAN] * value
        variance += _reach(model.pairs, place, model.pair_prior, value) * value
    scratch.scores[column] = score
    scratch.variances[column] = variance


@inlined
def _reach(table: Array, at: int | np.uint32, prior: float, value: float) -> float:
    return float(max(prior - table[at, CERTAINTY], 0.0) * value)


@inlined
def _move(
    table: Array, at: int | np.uint32, reach: float, pull: float, curve: float, drift: float
) -> None:
    table[at, MEAN] += reach * pull
    table[at, CERTAINTY] = max(table[at, CERTAINTY] - drift, 0.0) + reach * reach * curve


@lean_kernel
def _move_cells(
    rows: LinearRows, row: int, table: Array, pull: float, curve: float, drift: float
) -> None:
    for cell in range(np.uint64(rows.indptr[row]), np.uint64(rows.indptr[row + 1])):
        feature = rows.features[np.uint32(rows.indices[cell])]
        weight_row = np.uint32(feature["row"])
        reach = _reach(table, weight_row, feature["prior"], rows.values[cell])
        _move(table, weight_row, reach, pull, curve, drift)


@lean_kernel
def _update(
    rows: LinearRows,
    row: int,
    model: LinearModel,
    scratch: RowScratch,
    pair_count: int,
    column: int,
    pull: float,
    curve: float,
) -> None:
    table = model.weights[column]
    _move(table, BIAS_ROW, _reach(table, BIAS_ROW, model.bias_prior, 1.0), pull, curve, model.drift)
    _move_cells(rows, row, table, pull, curve, model.drift)
    # Two pairs may share a weight, so all are measured before any moves: then their order is moot.
    for pair in range(pair_count):
        place = _place(model, scratch.digests[pair], column)
        scratch.reaches[pair] = _reach(model.pairs, place, model.pair_prior, scratch.products[pair])
    for pair in range(pair_count):
        _move(
            model.pairs,
            _place(model, scratch.digests[pair], column),
            scratch.reaches[pair],
            pull,
            curve,
            model.pair_drift,
        )


@lean_kernel
def _explain_cells(rows: LinearRows, row: int, table: Array, factor: float, out: Array) -> None:
    for cell in range(rows.indptr[row], rows.indptr[row + 1]):
        weight_row = rows.features[rows.indices[cell]]["row"]
        out[cell] = factor * table[weight_row, MEAN] * rows.values[cell]


@lean_kernel
def _explain(
    rows: LinearRows,
    row: int,
    model: LinearModel,
    scratch: RowScratch,
    pair_count: int,
    column: int,
    factor: float,
    out: Array,
) -> None:
    """A pair's part is split between its two features."""
    _explain_cells(rows, row, model.weights[column], factor, out)
    for pair in range(pair_count):
        push = (
            model.pairs[_place(model, scratch.digests[pair], column), MEAN] * scratch.products[pair]
        )
        out[scratch.cells[pair, 0]] += factor * push / 2
        out[scratch.cells[pair, 1]] += factor * push / 2


@lean_kernel
def _weight_of(rows: LinearRows, row: int, model: LinearModel) -> float:
    """Beside the mean weight so far, so that the unit does not matter."""
    running = model.running[0]
    running["rows"] += 1
    if not len(rows.weights):
        return 1.0
    running["weight"] += (rows.weights[row] - running["weight"]) / min(
        running["rows"], _WEIGHT_MEMORY
    )
    return float(rows.weights[row] / running["weight"])


@lean_kernel
def classify(
    rows: LinearRows, model: LinearModel, scratch: RowScratch, answers: LinearAnswers
) -> None:
    classes = answers.outputs.shape[1]
    first = 0 if classes > 2 else 1
    for row in range(len(rows.learn)):
        pair_count = _list_pairs(rows, row, scratch)
        scratch.scores[0] = scratch.variances[0] = 0.0
        highest = 0.0
        variance = 0.0
        for column in range(first, classes):
            _score(rows, row, model, scratch, pair_count, column)
            highest = max(highest, scratch.scores[column]) if column else scratch.scores[0]
            variance += scratch.variances[column] / (classes - first)
        # Uncertain weights make for a milder probability (MacKay, 1992).
        mildness = 1 / np.sqrt(1 + _CAUTION * variance)
        chances = answers.outputs[row]
        total = 0.0
        for column in range(classes):
            gap = max(mildness * (scratch.scores[column] - highest), -_WIDEST_LOG_ODDS)
            chances[column] = np.exp(gap) if gap else 1.0
            total += chances[column]
        for column in range(classes):
            chances[column] /= total
        if len(answers.contributions) and rows.predict[row] and classes > 1:
            # numba's own `argmax` would make each start import SciPy.
            predicted = 0
            for column in range(classes):
                predicted = column if chances[column] > chances[predicted] else predicted
            factor = mildness if predicted >= first else -mildness
            _explain(
                rows,
                row,
                model,
                scratch,
                pair_count,
                max(predicted, first),
                factor,
                answers.contributions,
            )
        if not rows.learn[row]:
            continue
        weight = _weight_of(rows, row, model)
        for column in range(first, classes):
            curve = mildness * mildness * chances[column] * (1 - chances[column])
            worth = weight / (1 + weight * curve * scratch.variances[column])
            pull = mildness * ((rows.targets[row] == column) - chances[column])
            _update(rows, row, model, scratch, pair_count, column, worth * pull, worth * curve)


@lean_kernel
def _unless_absurd(error: float, model: LinearModel) -> float:
    """An error far past the largest recent one counts as that. If more come, the bar rises."""
    running = model.running[0]
    largest = running["error"]
    if largest and abs(error) > _ABSURD * largest:
        running["error"] = 4 * largest
        return float(largest if error > 0 else -largest)
    running["error"] = max(abs(error), largest * (1 - 1 / _WEIGHT_MEMORY))
    return error


@lean_kernel
def _reined_in(error: float, variance: float, model: LinearModel) -> float:
    """An error counts as no more than a few usual ones, which then grow if it was right."""
    running = model.running[0]
    if running["error"] and running["rows"] > 10:
        widest = _WIDEST_ERROR * running["error"] * np.sqrt(1 + variance)
        error = min(max(error, -widest), widest)
    running["error"] += (abs(error) - running["error"]) / min(running["rows"] - 1, _ERROR_MEMORY)
    return error


@lean_kernel
def _step_toward(
    target: float,
    rows: LinearRows,
    row: int,
    model: LinearModel,
    scratch: RowScratch,
    is_squared: bool,
    quantile: float,
) -> tuple[float, float]:
    """The pull and the curve for the row that was just scored. The first only sets the bias."""
    running = model.running[0]
    weight = _weight_of(rows, row, model)
    error = min(max(target, -1e150), 1e150) - scratch.scores[0]
    if running["rows"] == 1:
        model.weights[0, BIAS_ROW, MEAN] = error
        return 0.0, 0.0
    if is_squared:
        error = _unless_absurd(error, model)
    else:
        error = _reined_in(error, scratch.variances[0], model)
    if quantile and error:
        # The loss has no curve. That of normal errors as large as the usual ones stands in.
        error = (quantile - (error < 0)) * running["error"] / (2 * quantile * (1 - quantile))
    curve = 1 / (1 / weight + scratch.variances[0])
    return curve * error, curve


@lean_kernel
def regress(
    rows: LinearRows,
    model: LinearModel,
    scratch: RowScratch,
    answers: LinearAnswers,
    is_squared: bool,
    quantile: float,
) -> None:
    """Variances are in units of the noise's, so the target's own unit does not matter.

    A `quantile` of 0 is none.
    """
    running = model.running[0]
    for row in range(len(rows.learn)):
        pair_count = _list_pairs(rows, row, scratch)
        _score(rows, row, model, scratch, pair_count, 0)
        answers.outputs[row, 0] = scratch.scores[0] if running["rows"] else np.nan
        if len(answers.contributions) and rows.predict[row]:
            _explain(rows, row, model, scratch, pair_count, 0, 1.0, answers.contributions)
        if rows.learn[row]:
            target = rows.targets[row]
            pull, curve = _step_toward(target, rows, row, model, scratch, is_squared, quantile)
            if curve:
                _update(rows, row, model, scratch, pair_count, 0, pull, curve)


@lean_kernel
def _cross(rows: LinearRows, event: int, action: int, scratch: RowScratch, count: int) -> int:
    """Lists the pairs of an event's features with an action's, after `count` others."""
    for other_cell in range(rows.indptr[action], rows.indptr[action + 1]):
        digest = rows.features[rows.indices[other_cell]]["digest"]
        first = rows.indptr[event]
        for cell in range(first, min(rows.indptr[event + 1], first + MOST_PAIRS - count)):
            scratch.digests[count] = rows.features[rows.indices[cell]]["digest"] * digest
            scratch.products[count] = rows.values[cell] * rows.values[other_cell]
            scratch.cells[count, 0] = cell
            scratch.cells[count, 1] = other_cell
            count += 1
    return count


@lean_kernel
def _estimate(
    rows: LinearRows, event: int, action: int, model: LinearModel, digests: Array, score: float
) -> float:
    """Adds an action's own part to its event's score, and that of their pairs.

    `digests` is the room that is left for pairs, and starts with those of the event's features.
    """
    room = len(digests)
    values = rows.values[rows.indptr[event] : rows.indptr[event + 1]]
    for other_cell in range(np.uint64(rows.indptr[action]), np.uint64(rows.indptr[action + 1])):
        feature = rows.features[np.uint32(rows.indices[other_cell])]
        weight = model.weights[0, np.uint32(feature["row"]), MEAN]
        count = min(len(values), room)
        for cell in range(np.uint64(count)):
            place = np.uint64(_place(model, digests[cell] * feature["digest"], 0))
            weight += model.pairs[place, MEAN] * values[cell]
        room -= count
        score += weight * rows.values[other_cell]
    return score


@lean_kernel
def regress_actions(
    rows: LinearRows,
    actions: Actions,
    model: LinearModel,
    scratch: RowScratch,
    answers: LinearAnswers,
    is_squared: bool,
    quantile: float,
) -> None:
    """A reward is a sum over the event's features, the action's, and each pair of the two."""
    estimates = answers.outputs[:, 0]
    table = model.weights[0]
    for step in range(len(actions.draws)):
        event = actions.starts[step]
        own_pairs = _list_pairs(rows, event, scratch)
        _score(rows, event, model, scratch, own_pairs, 0)
        score = scratch.scores[0] if model.running[0]["rows"] else np.nan
        estimates[event] = np.nan
        digests = scratch.digests[own_pairs:]
        features = rows.indices[rows.indptr[event] : rows.indptr[event + 1]]
        for cell, feature in enumerate(features[: len(digests)]):
            digests[cell] = rows.features[np.uint32(feature)]["digest"]
        for row in range(event + 1, actions.starts[step + 1]):
            estimates[row] = (
                _estimate(rows, event, row, model, digests, score) if rows.predict[row] else np.nan
            )
        action = choose(actions, step, estimates, rows.targets)
        drawn = actions.drawn[step]
        if len(answers.contributions) and drawn >= 0:
            _explain_cells(rows, drawn, table, 1.0, answers.contributions)
            pair_count = _cross(rows, event, drawn, scratch, own_pairs)
            _explain(rows, event, model, scratch, pair_count, 0, 1.0, answers.contributions)
        if action < 0 or not (rows.learn[event] and rows.learn[action]):
            continue
        pair_count = _cross(rows, event, action, scratch, own_pairs)
        _score(rows, event, model, scratch, pair_count, 0)
        scratch.scores[0], scratch.variances[0] = _add_cells(
            rows, action, table, scratch.scores[0], scratch.variances[0]
        )
        target = rows.targets[action]
        pull, curve = _step_toward(target, rows, event, model, scratch, is_squared, quantile)
        if curve:
            _update(rows, event, model, scratch, pair_count, 0, pull, curve)
            _move_cells(rows, action, table, pull, curve, model.drift)
