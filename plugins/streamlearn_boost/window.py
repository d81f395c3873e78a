"""The recent rows that a refit learns from."""

from dataclasses import dataclass

import numpy as np

from streamlearn import Array, Batch, Feature, FeatureIndex, State, kernel

# Sums of multiples of 1 / GRID are exact, so the order of a record's features cannot matter.
GRID = 2.0**30
_HEAVIEST = 4.0


@kernel
def _by_feature(
    lengths: Array, slots: Array, values: Array, cursor: Array, out: tuple[Array, ...]
) -> None:
    rows, sorted_values = out
    cell = 0
    for row in range(len(lengths)):
        for _ in range(lengths[row]):
            slot = np.uint32(slots[np.uint64(cell)])
            at = np.uint64(cursor[slot])
            rows[at] = row
            sorted_values[at] = values[np.uint64(cell)]
            cursor[slot] += 1
            cell += 1


@kernel
def _keep_rows(lengths: Array, kept: Array, slots: Array, values: Array, is_used: Array) -> int:
    """Moves the kept rows' cells to the front, and returns how many they are."""
    count = start = 0
    for row in range(len(lengths)):
        for cell in range(np.uint64(start), np.uint64(start + lengths[row] * kept[row])):
            slots[np.uint64(count)] = slots[cell]
            values[np.uint64(count)] = values[cell]
            is_used[np.uint32(slots[cell])] = True
            count += 1
        start += lengths[row]
    return count


@kernel
def _learned_rows(
    indptr: Array, learn: Array, labels: Array, slots: Array, values: Array
) -> tuple[Array, Array, Array, Array]:
    """As a block of the window."""
    rows = cells = 0
    for row in range(len(learn)):
        rows += learn[row]
        cells += learn[row] * (indptr[row + 1] - indptr[row])
    block = (
        np.empty(rows, np.int64),
        np.empty(rows, np.int32),
        np.empty(cells, np.int32),
        np.empty(cells),
    )
    rows = cells = 0
    for row in range(len(learn)):
        if learn[row]:
            block[0][rows] = indptr[row + 1] - indptr[row]
            block[1][rows] = labels[row]
            rows += 1
            for cell in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                block[2][np.uint64(cells)] = slots[cell]
                block[3][np.uint64(cells)] = values[cell]
                cells += 1
    return block


@dataclass(frozen=True)
class FeatureColumns:
    """The window by feature: feature `f` is in `rows[starts[f]:starts[f + 1]]`."""

    features: list[Feature]
    starts: Array
    rows: Array
    values: Array
    labels: Array
    weights: Array

    def of(self, slot: int) -> tuple[Array, Array]:
        span = slice(self.starts[slot], self.starts[slot + 1])
        return self.rows[span], self.values[span]


class TrainingWindow:
    """Holds the last `size` rows, and older ones of any class with fewer than `reserve` there."""

    # Of the first rows. Any others weigh 1.
    _weights: Array = np.zeros(0)

    def __init__(self, size: int, reserve: int) -> None:
        self._size = size
        self._reserve = reserve
        self.features: list[Feature] = []
        self._index = FeatureIndex()
        # Each block is the rows' lengths and labels, and their cells' slots and values.
        self._blocks = [
            (np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0))
        ]

    def slots(self, batch: Batch) -> Array:
        """The slot of each of the batch's features, or -1. Slots hold until the next `slide`."""
        slots = self._index.lookup(batch)
        if (new := (slots >= len(self.features)).nonzero()[0]).size:
            # Two share a name, and so a slot, if their column has changed from flags to numbers.
            firsts = new[np.unique(slots[new], return_index=True)[1]]
            self.features += [batch.features[number] for number in firsts.tolist()]
        return slots

    def extend(self, batch: Batch, cell_slots: Array, labels: Array) -> None:
        block = _learned_rows(batch.indptr, batch.learn, labels, cell_slots, batch.values)
        if block[0].size and batch.weights is not None:
            earlier = self._all_weights(sum(len(lengths) for lengths, *_ in self._blocks))
            self._weights = np.append(earlier, batch.weights[batch.learn])
        if block[0].size:
            self._blocks += [block]

    def _all_weights(self, count: int) -> Array:
        return np.append(self._weights[:count], np.ones(max(0, count - len(self._weights))))

    def _joined(self) -> tuple[Array, ...]:
        return tuple(map(np.concatenate, zip(*self._blocks, strict=True)))

    def slide(self) -> None:
        """Drops the old rows and the features that only they held, and sorts the rest by name."""
        lengths, labels, slots, values = self._joined()
        kept = self._choose(labels)
        if len(self._weights):
            self._weights = self._all_weights(len(labels))[kept]
        is_used = np.zeros(len(self.features), np.bool_)
        cells = _keep_rows(lengths, kept, slots, values, is_used)
        used = sorted(np.flatnonzero(is_used).tolist(), key=lambda slot: self.features[slot].name)
        slots = slots[:cells]
        if used != list(range(len(self.features))):
            renumbered = np.zeros(len(self.features), np.int32)
            renumbered[used] = np.arange(len(used))
            slots = renumbered.take(slots)
            self._use([self.features[slot] for slot in used])
        self._blocks = [(lengths[kept], labels[kept], slots, values[:cells])]

    def _choose(self, labels: Array) -> Array:
        """Which rows stay."""
        old = max(0, len(labels) - self._size)
        kept = np.arange(len(labels)) >= old
        for label in np.flatnonzero(np.bincount(labels[:old])).tolist() if self._reserve else ():
            kept[np.flatnonzero(labels == label)[-self._reserve :]] = True
        return kept

    def _use(self, features: list[Feature]) -> None:
        self.features = features
        self._index = FeatureIndex(f.name for f in features)

    def columns(self) -> FeatureColumns:
        """The rows as of the last `slide`."""
        lengths, labels, slots, values = self._blocks[0]
        starts = np.append(0, np.cumsum(np.bincount(slots)))
        out = np.empty(len(slots), np.int32), np.empty(len(slots))
        _by_feature(lengths, slots, values, starts.copy(), out)
        weights = self._all_weights(len(labels))
        weights /= weights.mean() if len(weights) else 1
        return FeatureColumns(self.features[: len(starts) - 1], starts, *out, labels, weights)

    @property
    def recent(self) -> slice:
        """The rows of `columns` that are not a reserve."""
        return slice(-self._size, None)

    def relative_weights(self, batch: Batch) -> Array:
        """Beside those of the last `slide`, and capped so that no one row upsets the model."""
        if batch.weights is None and not self._weights.size:
            return np.zeros(batch.learn.size) + 1
        fitted = self._all_weights(len(self._blocks[0][0]))
        if not len(fitted):
            return np.ones(len(batch))
        given = np.ones(len(batch)) if batch.weights is None else batch.weights
        return np.minimum(given / float(fitted.mean()), _HEAVIEST)

    def newcomers(self) -> Array:
        """The slots given out since the last `slide`, in name order, which batching cannot move."""
        first = int(self._blocks[0][2].max(initial=-1)) + 1
        slots = sorted(range(first, len(self.features)), key=lambda slot: self.features[slot].name)
        return np.array(slots, np.int64)

    def get_state(self) -> State:
        lengths, labels, slots, values = self._joined()
        newcomers = self.newcomers()
        order = np.append(np.arange(len(self.features) - len(newcomers)), newcomers)
        return {
            "features": [list(self.features[slot]) for slot in order.tolist()],
            "fitted_rows": len(self._blocks[0][0]),
            "lengths": lengths,
            "labels": labels,
            "slots": np.argsort(order).astype(np.int32).take(slots),
            "values": values,
            "weights": self._weights.copy(),
        }

    def set_state(self, state: State) -> None:
        self._use([Feature(*feature) for feature in state["features"]])
        rows = state["fitted_rows"]
        self._weights = state["weights"].copy()
        cells = int(state["lengths"][:rows].sum())
        cuts = {"lengths": rows, "labels": rows, "slots": cells, "values": cells}
        halves = [np.split(state[name].copy(), [cut]) for name, cut in cuts.items()]
        self._blocks = list(zip(*halves, strict=True))


def without_rows(state: State) -> State:
    """A window's state, with only its features' slots left."""
    emptied = {key: rows[:0] for key, rows in state.items() if isinstance(rows, np.ndarray)}
    features = [
        [FeatureIndex.sealed(name), column, type, ""] for name, column, type, _ in state["features"]
    ]
    return state | emptied | {"features": features, "fitted_rows": 0}


def wording(feature: Feature) -> str:
    """The condition that a row holds this category, item or token."""
    return f"{feature.column} {'IS' if feature.type == 'category' else 'HAS'} {feature.value}"
