"""Finds columns that give the label away, as one that is filled in afterwards does."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamlearn.columnar.arrays import Array, Floats, Ints

_FEWEST_ROWS = 50
_FEWEST_OF_OTHER_CLASSES = 10
_MISTAKES_LEFT = 0.02
"""The share of a guess's mistakes, or of its squared error, that a leak may leave."""
_FEW_VALUES = 20
_MOST_TERMS = 6
_HALF_A_CENT = 0.00501


class Input(NamedTuple):
    name: str
    values: Floats
    """NaN is missing. Equal categories have equal values."""
    is_number: bool


class Leak(NamedTuple):
    columns: list[str]
    how: str
    """What the columns do, as the rest of a sentence."""
    is_certain: bool
    """If not, it may be an honest column, and a simple label."""


def find_leaks(inputs: Sequence[Input], labels: Floats, is_regression: bool) -> list[Leak]:
    """`labels` has no NaN."""
    if len(labels) < _FEWEST_ROWS:
        return []
    if is_regression:
        with np.errstate(all="ignore"):
            return list(_of_a_number([each for each in inputs if each.is_number], labels))
    classes = np.unique(labels, return_inverse=True)[1]
    if len(classes) - np.bincount(classes).max() < _FEWEST_OF_OTHER_CLASSES:
        return []
    return [leak for column in inputs if (leak := _of_classes(column, classes))]


def _of_classes(column: Input, classes: Ints) -> Leak | None:
    counts = np.bincount(classes)
    allowed = _MISTAKES_LEFT * (len(classes) - counts.max())
    is_given = ~np.isnan(column.values)
    for marked, what in (
        (is_given, "filled in"),
        (is_given & (column.values != 0), "other than 0"),
    ):
        of_marked = np.bincount(classes[marked], minlength=len(counts))
        likeliest = of_marked.argmax()
        is_for_one = marked.sum() - of_marked[likeliest] <= 0.005 * marked.sum()
        covers_it = of_marked[likeliest] >= max(_FEWEST_OF_OTHER_CLASSES, counts[likeliest] / 2)
        is_telling = likeliest != counts.argmax() or _mistakes(marked, classes) <= allowed
        if is_for_one and covers_it and is_telling:
            return Leak([column.name], f"is {what} for only one class", is_certain=True)
    is_amount = column.is_number and len(np.unique(column.values)) > _FEW_VALUES
    if not is_amount and _mistakes(column.values, classes) <= allowed:
        is_copy = not column.is_number or len(np.unique(column.values)) <= len(counts)
        return Leak([column.name], "tells the label by itself", is_copy)
    in_order = classes[np.argsort(column.values, kind="stable")[: is_given.sum()]]
    changes = np.count_nonzero(np.diff(in_order))
    if is_amount and is_given.mean() > 0.9 and changes < len(counts) + allowed:
        return Leak([column.name], "tells the label by itself", is_certain=False)
    return None


def _mistakes(values: Array, classes: Ints) -> int:
    """Of guessing the commonest class of each value. One that comes only once tells nothing."""
    _, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
    groups = np.where(sizes[groups] > 1, groups, len(sizes))
    pairs, counts = np.unique(groups * (classes.max() + 1) + classes, return_counts=True)
    best = np.zeros(len(sizes) + 1, np.int64)
    np.maximum.at(best, pairs // (classes.max() + 1), counts)
    return len(classes) - int(best.sum())


def _of_a_number(inputs: Sequence[Input], labels: Floats) -> Iterator[Leak]:
    if not labels.var() > 0:
        return
    filled = {each.name: np.nan_to_num(each.values) for each in inputs}
    for name, values in list(filled.items()):
        unexplained = 1 - np.corrcoef(values, labels)[0, 1] ** 2
        if unexplained <= _MISTAKES_LEFT / 2:
            yield Leak([name], "tells the label by itself", is_certain=unexplained < 1e-7)
        if unexplained < 1e-7:
            del filled[name]
    names, left = _terms(filled, labels)
    if len(names) > 1 and left.var() <= _MISTAKES_LEFT / 2 * labels.var():
        yield Leak(names, "add up to the label", _is_nothing(left, labels, len(names)))
    elif (is_positive := labels > 0).mean() > 0.9:
        logs = {
            name: np.log(values[is_positive])
            for name, values in filled.items()
            if (values[is_positive] > 0).all()
        }
        names, left = _terms(logs, np.log(labels[is_positive]))
        gaps = labels[is_positive] * np.expm1(left)
        if len(names) > 1 and _is_nothing(gaps, labels[is_positive], 1):
            yield Leak(names, "multiply or divide to the label", is_certain=True)


def _terms(columns: dict[str, Floats], total: Floats) -> tuple[list[str], Floats]:
    """The columns that, added or subtracted, come nearest to the total, and what they leave."""
    names: list[str] = []
    while len(names) < _MOST_TERMS and columns.keys() - names:
        tries = [
            (float(np.nan_to_num((total - sign * values).var(), nan=np.inf)), name, sign)
            for name, values in columns.items()
            for sign in (1, -1)
            if name not in names
        ]
        spread, name, sign = min(tries)
        if not spread < 0.99 * total.var():
            break
        names.append(name)
        total = total - sign * columns[name]
    return names, total


def _is_nothing(gaps: Floats, labels: Floats, terms: int) -> bool:
    """But for rounding, on nine in ten of the rows whose label is not 0."""
    allowed = min(terms * _HALF_A_CENT, 1e-3 * float(labels.std()))
    return bool(np.mean(np.abs(gaps[labels != 0]) <= allowed) >= 0.9)
