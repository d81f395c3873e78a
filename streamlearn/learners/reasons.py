"""The features behind each answer."""

from collections.abc import Sequence

import numpy as np

from streamlearn.columnar.arrays import Floats, row_of_cells
from streamlearn.contracts.batch import Batch, BatchResult

Reasons = list[tuple[str, float]]
"""Feature names with their contributions, the largest first."""


def strongest(
    batch: Batch, result: BatchResult, by_row: Sequence[dict[str, float]], signs: Floats, count: int
) -> list[Reasons]:
    """Each row's largest contributions. Ties go by name, which batching cannot move."""
    if result.contributions is None:
        pushes = (
            [(str(name), sign * float(push)) for name, push in found.items() if push and sign]
            for found, sign in zip(by_row or [{}] * len(batch), signs.tolist(), strict=True)
        )
        return [sorted(row, key=lambda item: (-abs(item[1]), item[0]))[:count] for row in pushes]
    names = np.array([feature.name for feature in batch.features], object)
    ranks = np.argsort(np.argsort(names))
    rows = row_of_cells(batch.indptr)
    values = result.contributions * signs[rows]
    order = np.lexsort((ranks[batch.indices], -np.abs(values), rows))
    order = order[(np.arange(len(order)) - batch.indptr[rows] < count) & (values[order] != 0)]
    reasons: list[Reasons] = [[] for _ in range(len(batch))]
    chosen = rows[order].tolist(), names[batch.indices[order]].tolist(), values[order].tolist()
    for row, name, value in zip(*chosen, strict=True):
        reasons[row].append((name, value))
    return reasons
