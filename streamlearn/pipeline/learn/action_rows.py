"""For a plain regressor in a bandit: rows that hold both an event's features and an action's."""

import numpy as np

from streamlearn.columnar.arrays import Codes, Flags, Floats, Ints
from streamlearn.contracts.batch import Batch, Feature, FeatureType
from streamlearn.kernels.decorators import kernel

_MOST_PAIRS = 4096
"""In a row."""


@kernel
def _join(
    indptr: Ints, indices: Codes, values: Floats, events: Ints, actions: Ints, most_pairs: int
) -> tuple[Ints, Ints, Floats]:
    """A pair's index is negative, and holds both of its features."""
    new_indptr = np.zeros(len(events) + 1, np.int64)
    for row in range(len(events)):
        of_event = indptr[events[row] + 1] - indptr[events[row]]
        of_action = indptr[actions[row] + 1] - indptr[actions[row]]
        pairs = min(of_event * of_action, most_pairs)
        new_indptr[row + 1] = new_indptr[row] + of_event + of_action + pairs
    new_indices = np.empty(new_indptr[-1], np.int64)
    new_values = np.empty(new_indptr[-1])
    for row in range(len(events)):
        at = new_indptr[row]
        for part in (events[row], actions[row]):
            for cell in range(indptr[part], indptr[part + 1]):
                new_indices[at], new_values[at] = indices[cell], values[cell]
                at += 1
        for other in range(indptr[actions[row]], indptr[actions[row] + 1]):
            first = indptr[events[row]]
            count = min(indptr[events[row] + 1] - first, new_indptr[row + 1] - at)
            for cell in range(first, first + count):
                new_indices[at] = -1 - (np.int64(indices[cell]) << 31 | indices[other])
                new_values[at] = values[cell] * values[other]
                at += 1
    return new_indptr, new_indices, new_values


def joined(batch: Batch, events: Ints, actions: Ints, learn: Flags, has_pairs: bool) -> Batch:
    """Row `r` is made of the batch's rows `events[r]` and `actions[r]`. It predicts or learns.

    Without pairs of their features, a linear model would rank actions alike for every event.
    """
    indptr, indices, values = _join(
        batch.indptr, batch.indices, batch.values, events, actions, _MOST_PAIRS * has_pairs
    )
    features = batch.features
    if has_pairs:
        is_pair = indices < 0
        pairs, numbers = np.unique(-1 - indices[is_pair], return_inverse=True)
        indices[is_pair] = len(features) + numbers
        made = (_pair(*(features[n] for n in divmod(pair, 1 << 31))) for pair in pairs.tolist())
        features = [*features, *made]

    def texts() -> dict[str, list[str | None]]:
        rows = list(zip(events.tolist(), actions.tolist(), strict=True))
        return {
            name: [by_row[action] or by_row[event] for event, action in rows]
            for name, by_row in batch.texts().items()
        }

    return batch.changed(
        features=features,
        indptr=indptr,
        indices=indices.astype(np.int32),
        values=values,
        predict=~learn,
        learn=learn & batch.learn[events],
        labels=batch.labels[actions],
        weights=None if batch.weights is None else batch.weights[events],
        texts=texts,
    )


def _pair(one: Feature, other: Feature) -> Feature:
    kind: FeatureType = "number" if "number" in (one.type, other.type) else "flag"
    name = f"{one.name} & {other.name}"
    return Feature(name, name, kind)
