"""The recent rows that a refit learns from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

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


class HeldRows(NamedTuple):
    """Each row has so many cells, and each cell is a feature's slot and a value."""

    features: Sequence[Feature]
    lengths: Array
    labels: Array
    slots: Array
    values: Array

    def only(self, is_kept: Array) -> "HeldRows":
        """With only the features that they hold, in name order."""
        slots, values = self.slots.copy(), self.values.copy()
        is_used = np.zeros(len(self.features), np.bool_)
        cells = _keep_rows(self.lengths, is_kept, slots, values, is_used)
        used = sorted(np.flatnonzero(is_used).tolist(), key=lambda slot: self.features[slot].name)
        slots = slots[:cells]
        if used != list(range(len(self.features))):
            renumbered = np.zeros(len(self.features), np.int32)
            renumbered[used] = np.arange(len(used))
            slots = renumbered.take(slots)
        features = [self.features[slot] for slot in used]
        return HeldRows(
            features, self.lengths[is_kept], self.labels[is_kept], slots, values[:cells]
        )

    @classmethod
    def concat(cls, groups: Sequence["HeldRows"]) -> "HeldRows":
        numbers: dict[Feature, int] = {}
        renumbered = []
        for group in groups:
            slots = [numbers.setdefault(feature, len(numbers)) for feature in group.features]
            renumbered.append(group._replace(slots=np.array(slots, np.int32).take(group.slots))[1:])
        return cls(list(numbers), *map(np.concatenate, zip(*renumbered, strict=True)))

    def as_state(self) -> State:
        features = [list(feature) for feature in self.features]
        return self._asdict() | {
            "features": features,
            "slots": self.slots.copy(),
            "values": self.values.copy(),
        }

    @classmethod
    def of_state(cls, state: State) -> "HeldRows":
        features = [Feature(*feature) for feature in state["features"]]
        return cls(features, *(state[name] for name in cls._fields[1:]))

    def to_predict(self, classes: Sequence[object]) -> Batch:
        everyone = np.ones(len(self.lengths), np.bool_)
        indptr = np.append(0, np.cumsum(self.lengths))
        labels = np.zeros(len(everyone), np.int32)
        return Batch(
            self.features, indptr, self.slots, self.values, everyone, ~everyone, labels, classes
        )

    def by_feature(self, weights: Array) -> FeatureColumns:
        starts = np.append(0, np.cumsum(np.bincount(self.slots)))
        out = np.empty(len(self.slots), np.int32), np.empty(len(self.slots))
        _by_feature(self.lengths, self.slots, self.values, starts.copy(), out)
        features = list(self.features[: len(starts) - 1])
        return FeatureColumns(features, starts, *out, self.labels, weights)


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

    def held(self) -> HeldRows:
        return HeldRows(self.features, *map(np.concatenate, zip(*self._blocks, strict=True)))

    def latest_rows(self) -> HeldRows:
        """Every one of the stream's last rows: those that are not a reserve."""
        rows = self.held()
        first = len(self._blocks[0][0]) - self._size
        return rows.only(np.arange(len(rows.lengths)) >= first)

    def slide(self) -> None:
        """Drops the old rows and the features that only they held, and sorts the rest by name."""
        rows = self.held()
        kept = self._choose(rows)
        if len(self._weights):
            self._weights = self._all_weights(len(kept))[kept]
        rows = rows.only(kept)
        if rows.features != self.features:
            self._use(list(rows.features))
        self._blocks = [(rows.lengths, rows.labels, rows.slots, rows.values)]

    def _choose(self, rows: HeldRows) -> Array:
        """Which rows stay."""
        labels = rows.labels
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
        rows = HeldRows(self.features, *self._blocks[0])
        weights = self._all_weights(len(rows.labels))
        return rows.by_feature(weights / weights.mean() if len(weights) else weights)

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
        _, lengths, labels, slots, values = self.held()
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
    emptied = {key: rows[:0] for key, rows in state.items() if isinstance(rows, np.ndarray | list)}
    features = [
        [FeatureIndex.sealed(name), column, type, ""] for name, column, type, _ in state["features"]
    ]
    return state | emptied | {"features": features, "fitted_rows": 0}


def wording(feature: Feature) -> str:
    """The condition that a row holds this category, item or token."""
    return f"{feature.column} {'IS' if feature.type == 'category' else 'HAS'} {feature.value}"
