"""A window that reaches further back for a rare class, and holds a sample of the common one."""

from dataclasses import replace

import numpy as np

from streamlearn import Array, Batch, Frozen, State
from streamlearn_boost.window import FeatureColumns, HeldRows, TrainingWindow

_NOTE = np.dtype(
    [
        ("serial", "i8"),
        ("target", "f8"),
        # How wrong the model was on the row, just before it learned it.
        ("error", "f8"),
        # The chance that a row like it is still held.
        ("chance", "f8"),
    ]
)
_RARE_SHARE = 4
_RESERVE_SHARE = 100
_LONGEST_REACH = 100
_COMMON_ROWS = 1.5
_LONGEST_PAUSE = 4
_LONGEST_COUNTED = 5
"""So many times its size, a window keeps the rows that thinning takes, for rules to count."""


class SampledTrainingWindow(TrainingWindow):
    """Reaches back `size` rows, or until a quarter that many are not of the commonest class.

    That class is then thinned by priority sampling (Duffield, Lund and Thorup, 2007). The rows
    that were hard to predict are the likeliest to stay, and each stands for those that left.
    """

    # For the pickles of windows that kept none.
    _set_aside: tuple[tuple[int, Frozen], ...] = ()
    """Recent rows that have left, each group with the serial of its last."""
    _complete_from = -1
    """The serial from which every row is held or set aside. Negative until it is known."""

    def __init__(self, size: int) -> None:
        super().__init__(size, reserve=0)
        self._notes = [np.zeros(0, _NOTE)]
        self._seen = self._complete_from = 0

    def add(self, batch: Batch, cell_slots: Array, errors: Array) -> None:
        targets = batch.labels[batch.learn]
        if targets.size:
            notes = np.empty(targets.size, _NOTE)
            notes["serial"] = np.arange(self._seen, self._seen + targets.size)
            notes["target"] = targets
            notes["error"] = errors[batch.learn]
            notes["chance"] = 1
            self._notes += [notes]
            self._seen += targets.size
            classes = batch.labels if batch.classes else ~batch.learn
            self.extend(batch, cell_slots, np.asarray(classes, np.int32))

    def _choose(self, rows: HeldRows) -> Array:
        notes = np.concatenate(self._notes)
        # A regression's zeros and ones are as good as classes.
        targets = notes["target"]
        labels = targets.astype(np.int32) if are_zeros_and_ones(targets) else rows.labels
        age = self._seen - notes["serial"]
        kept = age <= self._size
        if not kept.all() and labels.max() > labels.min():
            is_common = labels == np.bincount(labels[kept], 1 / notes["chance"][kept]).argmax()
            wanted = max(1, self._size // _RARE_SHARE)
            rare_ages = age[~is_common]
            reach = rare_ages[-wanted] if len(rare_ages) >= wanted else age[0]
            kept = age <= np.clip(reach, self._size, _LONGEST_REACH * self._size)
            _thin(notes, kept, np.flatnonzero(kept & is_common), int(_COMMON_ROWS * self._size))
            for label in np.unique(labels[~kept & ~is_common]).tolist():
                kept[np.flatnonzero(labels == label)[-max(1, self._size // _RESERVE_SHARE) :]] = (
                    True
                )
        self._put_aside(rows, notes, kept)
        self._notes = [notes.compress(kept)]
        is_kept: Array = kept
        return is_kept

    def _first_complete(self) -> int:
        if self._complete_from >= 0:
            return self._complete_from
        serials = np.concatenate(self._notes)["serial"]
        is_unbroken = serials - np.arange(-len(serials), 0) == self._seen
        return self._seen - int(np.count_nonzero(is_unbroken))

    def _put_aside(self, rows: HeldRows, notes: Array, kept: Array) -> None:
        is_thinned = (notes["chance"][kept] < 1).any()
        oldest = self._seen - self._size * (_LONGEST_COUNTED if is_thinned else 1)
        first = self._complete_from = max(self._first_complete(), oldest)
        self._set_aside = tuple(group for group in self._set_aside if group[0] >= first)
        if (is_leaving := ~kept & (notes["serial"] >= first)).any():
            leaving = rows._replace(labels=notes).only(is_leaving)
            self._set_aside += ((int(leaving.labels["serial"][-1]), Frozen(leaving.as_state())),)

    def latest_rows(self) -> HeldRows:
        """Every one of the stream's last rows, whatever the sample. The labels are targets."""
        held = self.held()._replace(labels=np.concatenate(self._notes))
        groups = [HeldRows.of_state(group.get()) for _, group in self._set_aside]
        rows = HeldRows.concat([*groups, held])
        rows = rows.only(rows.labels["serial"] >= self._first_complete())
        return rows._replace(labels=rows.labels["target"])

    def has_negative_target(self) -> bool:
        return bool((self._notes[0]["target"] < 0).any())

    def has_news(self, share: float) -> bool:
        """Whether the rows since the last `slide` have that share of the errors of those before.

        While the window reaches far back for a rare class, a few more rows tell it little, unless
        the model gets them wrong.
        """
        held, *since = self._notes
        if held.size < self._size or (held["chance"] == 1).all():
            return True
        errors = np.concatenate([notes["error"] for notes in since])
        is_overdue = errors.size >= _LONGEST_PAUSE * self._size
        return is_overdue or bool(errors.sum() >= share * (held["error"] / held["chance"]).sum())

    @property
    def stands_for(self) -> Array:
        """How many rows of the stream each row of `columns` stands for."""
        row_counts: Array = np.reciprocal(self._notes[0]["chance"])
        return row_counts

    @property
    def reach(self) -> float:
        """How many times its size it reaches back, and 1 at least."""
        return max(1.0, float(self.stands_for.sum()) / self._size)

    def columns(self) -> FeatureColumns:
        return replace(super().columns(), labels=self._notes[0]["target"].copy())

    def get_state(self) -> State:
        return super().get_state() | {
            "notes": np.concatenate(self._notes),
            "seen": self._seen,
            "set_aside": list(self._set_aside),
            "complete_from": self._complete_from,
        }

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self._notes = np.split(state["notes"].copy(), [state["fitted_rows"]])
        self._seen = state["seen"]
        self._set_aside = tuple(map(tuple, state.get("set_aside", ())))
        self._complete_from = state.get("complete_from", -1)


def are_zeros_and_ones(targets: Array) -> bool:
    """Some of each."""
    ones = np.count_nonzero(targets == 1)
    return bool(0 < ones < targets.size == ones + np.count_nonzero(targets == 0))


def _thin(notes: Array, kept: Array, rows: Array, most: int) -> None:
    if len(rows) <= most:
        return
    row_notes = notes[rows]
    importance = (
        row_notes["error"] + np.average(row_notes["error"], weights=1 / row_notes["chance"]) + 1e-9
    )
    priority = importance / _luck(row_notes["serial"])
    bar = np.partition(priority, len(rows) - most - 1)[len(rows) - most - 1]
    notes["chance"][rows] = np.minimum(row_notes["chance"], importance / bar)
    kept[rows] = priority > bar


def _luck(serials: Array) -> Array:
    """A number from 0 to 1 that looks random, and that a row keeps for good."""
    mixed = serials.astype(np.uint64) + np.uint64(1)
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(factor)
    return np.ldexp((mixed >> np.uint64(12)) + 0.5, -52)
