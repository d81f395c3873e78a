"""The actions of some steps, laid out as the rows of a batch."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec
import numpy as np

from streamlearn.columnar.actions import ActionNames
from streamlearn.columnar.arrays import Flags, Floats, Ints
from streamlearn.columnar.series import Series
from streamlearn.columnar.steps import Steps
from streamlearn.columnar.table import NO_ROWS, Table, rows_of, side_by_side
from streamlearn.contracts.actions import NO_ROW
from streamlearn.kernels.decorators import kernel
from streamlearn.pipeline.derive import Additions


class OfferLayout(NamedTuple):
    """A step has a row for its event, one for each action on offer, and perhaps one to learn.

    That last is there if the step is scored and its action is known before any draw.
    """

    starts: Ints
    """Step `s` has the rows `starts[s]:starts[s + 1]`."""
    step_of: Ints
    """By row, as the next two are."""
    sources: Ints
    """Its place among the listed actions, after which come those that the steps recall. Or -1."""
    is_offered: Flags
    logged: Ints
    """By step, the row on offer that a log says was taken, or -1."""
    rewarded: Ints
    """By step, the row to learn, or -1."""


@kernel
def lay_out(
    firsts: Ints, counts: Ints, logged: Ints, is_recalled: Flags, is_scored: Flags, listed: int
) -> OfferLayout:
    """Each step offers `counts` of the `listed` actions from `firsts` on. One may be `logged`."""
    step_count = len(counts)
    starts = np.zeros(step_count + 1, np.int64)
    for step in range(step_count):
        learns = is_scored[step] and (is_recalled[step] or logged[step] >= 0)
        starts[step + 1] = starts[step] + 1 + counts[step] + learns
    size = starts[step_count]
    layout = OfferLayout(
        starts,
        np.empty(size, np.int64),
        np.empty(size, np.int64),
        np.zeros(size, np.bool_),
        np.full(step_count, NO_ROW),
        np.full(step_count, NO_ROW),
    )
    for step in range(step_count):
        start, stop = starts[step], starts[step + 1]
        for row in range(start, stop):
            layout.step_of[row] = step
        layout.sources[start] = NO_ROW
        for place in range(counts[step]):
            layout.sources[start + 1 + place] = firsts[step] + place
            layout.is_offered[start + 1 + place] = True
        if logged[step] >= 0:
            layout.logged[step] = start + 1 + logged[step] - firsts[step]
        if stop > start + 1 + counts[step]:
            layout.sources[stop - 1] = listed + step if is_recalled[step] else logged[step]
            layout.rewarded[step] = stop - 1
    return layout


class RowsToEncode(NamedTuple):
    order: Ints
    """A step's number for its event's row. Those of the actions' rows follow."""
    is_predicted: Flags
    is_learned: Flags
    labels: Floats


@kernel
def rows_to_encode(
    layout: OfferLayout, places: Ints, is_predicted: Flags, is_learned: Flags, rewards: Floats
) -> RowsToEncode:
    """The flags are by step. `places` says which row of a table of actions each row has.

    Where the reward comes with the draw, the encoders learn from every action on offer.
    """
    size = len(places)
    rows = RowsToEncode(
        np.empty(size, np.int64), np.empty(size, np.bool_), np.empty(size, np.bool_), np.empty(size)
    )
    for step in range(len(is_predicted)):
        first = layout.starts[step]
        for row in range(first, layout.starts[step + 1]):
            is_offered = layout.is_offered[row]
            rows.order[row] = len(is_predicted) + places[row]
            rows.is_predicted[row] = is_offered
            rows.is_learned[row] = is_learned[step] & (
                (layout.rewarded[step] < 0) | (not is_offered)
            )
            rows.labels[row] = 0.0 if np.isnan(rewards[row]) else rewards[row]
        rows.order[first] = step
        rows.is_predicted[first] = is_predicted[step]
    return rows


@kernel
def rewards_by_row(layout: OfferLayout, labels: Floats, right_actions: Ints) -> Floats:
    """Both are by step. Where there are `right_actions`, those on offer earn 1 or 0 by them."""
    rewards = np.empty(len(layout.sources))
    for row, step in enumerate(layout.step_of):
        if len(right_actions) and layout.is_offered[row]:
            rewards[row] = layout.sources[row] == right_actions[step]
        else:
            rewards[row] = labels[step]
    return rewards


class Offers(msgspec.Struct, frozen=True):
    """Unless said otherwise, an array has an item for each row of the layout."""

    layout: OfferLayout
    steps: Steps
    """The events' own, with no action's cells."""
    rows: Steps
    """What the encoders are given. The labels are rewards."""
    names: ActionNames
    keys: Ints
    """Digests of those."""
    is_allowed: Flags
    draws: Floats
    """By step, as the next is."""
    logged_probabilities: Floats | None
    additions: Additions
    """What transforms made of the actions. It leaves out the events' own rows."""
    column: Callable[[str], Series | None]
    """An action's name, a feature of it or a derived column, again without the events' rows."""

    def without_events(self, rows: Ints) -> Ints:
        """For a row of each step, or -1: its place if the events' own rows are left out."""
        return np.where(rows < 0, -1, rows - np.arange(rows.size) - 1)

    def table_with(self, rows: Ints) -> Table:
        """The values of each step's event, and those of one of its rows, or none for -1."""
        table = self.rows.table
        one_empty_row = NO_ROWS._replace(indptr=np.zeros(2, np.int64))
        chosen = rows_of(table, one_empty_row, np.where(rows < 0, table.row_count, rows))
        return side_by_side(self.steps.table, chosen)
