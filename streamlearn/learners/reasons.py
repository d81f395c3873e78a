"""The features behind each answer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamlearn.columnar.arrays import Floats, row_of_cells
from streamlearn.contracts.batch import Batch, BatchResult, Feature


class Reason(NamedTuple):
    feature: Feature
    contribution: float


Reasons = list[Reason]
"""The largest first."""


def strongest(
    batch: Batch, result: BatchResult, by_row: Sequence[dict[str, float]], signs: Floats, count: int
) -> list[Reasons]:
    """Each row's largest contributions. Ties go by name, which batching cannot move."""
    if result.contributions is None:
        by_name = {feature.name: feature for feature in batch.features}
        pushes = (
            [
                Reason(
                    by_name.get(name) or Feature(str(name), str(name), "number"), sign * float(push)
                )
                for name, push in found.items()
                if push and sign
            ]
            for found, sign in zip(by_row or [{}] * len(batch), signs.tolist(), strict=True)
        )
        return [
            sorted(row, key=lambda r: (-abs(r.contribution), r.feature.name))[:count]
            for row in pushes
        ]
    ranks = np.argsort(np.argsort(np.array([feature.name for feature in batch.features], object)))
    rows = row_of_cells(batch.indptr)
    values = result.contributions * signs[rows]
    order = np.lexsort((ranks[batch.indices], -np.abs(values), rows))
    order = order[(np.arange(len(order)) - batch.indptr[rows] < count) & (values[order] != 0)]
    reasons: list[Reasons] = [[] for _ in range(len(batch))]
    for row, number, value in zip(
        rows[order].tolist(), batch.indices[order].tolist(), values[order].tolist(), strict=True
    ):
        reasons[row].append(Reason(batch.features[number], value))
    return reasons
