"""Runs the offer stage: lists each event's actions, derives their columns, and applies rules."""

import functools

import msgspec
import numpy as np

from streamlearn.aliases import Json
from streamlearn.columnar.actions import ActionNames
from streamlearn.columnar.arrays import NO_INTS, Array, Flags, Floats, Ints
from streamlearn.columnar.coded import Coded
from streamlearn.columnar.interning import intern, padded
from streamlearn.columnar.series import Series
from streamlearn.columnar.steps import Steps
from streamlearn.columnar.strings import Strings
from streamlearn.columnar.table import NO_ROWS, Table, rows_of, without
from streamlearn.config.bandit import ACTION, Bandit, is_of_action
from streamlearn.config.deployment import Deployment
from streamlearn.expressions.expression import Expression
from streamlearn.pipeline.answers import PROBABILITY, REWARD, answer_keys, answer_layout
from streamlearn.pipeline.derive import (
    Additions,
    DeriveStage,
    Given,
    carried_notes,
    draws_of,
    no_notes,
)
from streamlearn.pipeline.offer.listing import Lister, Listing
from streamlearn.pipeline.offer.offers import (
    OfferLayout,
    Offers,
    lay_out,
    rewards_by_row,
    rows_to_encode,
)
from streamlearn.pipeline.read import Columns, Rows
from streamlearn.pipeline.recent_digests import digests_of
from streamlearn.pipeline.schedule import Notes
from streamlearn.values.fields import Fields
from streamlearn.values.words import Words

_NAME_NOTE = "\0action"
"""The column in which an action's name waits with its event: its kind as a byte, then its text."""


class OfferState(msgspec.Struct):
    named: list[Json]
    """The actions that the input has named, if the config lists none."""
    excluded: dict[str, int]
    """By rule, how many actions it has ruled out."""


class OfferStage:
    def __init__(self, deployment: Deployment, bandit: Bandit, derive: DeriveStage) -> None:
        settings = self._settings = deployment.settings
        self._bandit = bandit
        self._derive = derive
        self._lister = Lister(settings, bandit)
        self._words = Words(settings.features.missing)
        self._layout = answer_layout(answer_keys(deployment), 0)
        rules = settings.decide.rules if settings.decide else []
        self._conditions = {rule.name: Expression(rule.when) for rule in rules}
        self.excluded = dict.fromkeys(self._conditions, 0)

    @property
    def fixed_actions(self) -> int:
        return len(self._lister.fixed)

    def declare(self, columns: Columns) -> None:
        columns.derive(ACTION, "category")
        columns.derive(_NAME_NOTE, "ignore")

    def heed(self, steps: Steps) -> Steps:
        """Before the other stages: gives each recalled event its reward, if it had an action."""
        recalled = np.flatnonzero(steps.predicted_at >= steps.size)
        if not recalled.size:
            return steps
        answers = steps.recalled_answers[:, steps.predicted_at[recalled] - steps.size]
        rewards = answers[self._layout.starts[REWARD]]
        labels = steps.labels.copy()
        labels[recalled] = np.where(np.isfinite(rewards), rewards, labels[recalled])
        has_action = np.ones(steps.size, np.bool_)
        has_action[recalled] = answers[self._layout.starts[PROBABILITY]] > 0
        steps = msgspec.structs.replace(steps, labels=labels)
        return steps if has_action.all() else steps.scoring_only(has_action[steps.scored_steps])

    def run(self, rows: Rows, steps: Steps, additions: Additions) -> Offers:
        return self._offers(rows, steps, additions, only_predicts=False)

    def peek(self, rows: Rows, steps: Steps, additions: Additions) -> Offers:
        return self._offers(rows, steps, additions, only_predicts=True)

    def _offers(
        self, rows: Rows, steps: Steps, of_events: Additions, only_predicts: bool
    ) -> Offers:
        assert rows.actions
        shown = steps.predicted_steps
        listing = self._lister.for_events(rows, steps.row[shown], only_predicts)

        def by_step(values: Array, otherwise: float) -> Array:
            spread = np.full(steps.size, otherwise, values.dtype)
            spread[shown] = values
            return spread

        named = by_step(listing.named, -1)
        layout = lay_out(
            by_step(listing.firsts, 0),
            by_step(listing.counts, 0),
            named if self._bandit.logged else np.full(steps.size, -1),
            ~steps.is_predicted,
            steps.is_scored,
            len(listing.records),
        )
        names, recalled_cells = listing.names, NO_ROWS
        if shown.size < steps.size:
            names = names.followed_by(self._recalled_names(rows, steps))
            is_of_an_action = np.isin(steps.table.entry_column, self._action_columns(rows.columns))
            recalled_cells = without(steps.table, ~is_of_an_action)
            steps = msgspec.structs.replace(steps, table=without(steps.table, is_of_an_action))
        rewards = rewards_by_row(layout, steps.labels, named if self._bandit.simulate else NO_INTS)

        action_rows = np.flatnonzero(layout.sources >= 0)
        given = self._given(rows, listing, layout, action_rows, of_events)
        additions, table, places = Additions(), listing.table, layout.sources
        if self._conditions or self._derive.reads_actions or recalled_cells.row_count:
            action_steps = _steps_of_actions(steps, layout, action_rows, rewards)
            table = rows_of(listing.table, recalled_cells, layout.sources[action_rows])
            action_steps = msgspec.structs.replace(action_steps, table=table)
            action_steps, additions = self._derive.for_actions(
                rows, action_steps, layout.step_of[action_rows], of_events, given, only_predicts
            )
            table, places = action_steps.table, np.cumsum(layout.sources >= 0) - 1

        def column(name: str) -> Series | None:
            return additions.columns[name] if name in additions.columns else given(name)

        is_allowed = layout.is_offered.copy()
        if self._conditions:
            is_allowed[action_rows] = self._allowed(rows, action_steps, column, only_predicts)
        has_id = self._settings.id is not None
        draws = draws_of(rows, steps, has_id, not only_predicts, self._bandit.salt)
        logged = rows.actions.probabilities
        names = names.take(layout.sources)
        return Offers(
            layout,
            steps,
            _rows_to_encode(steps, table, places, layout, rewards),
            names,
            np.append(digests_of(Strings.of(names.keys)), 0)[names.index],
            is_allowed,
            by_step(draws, np.nan),
            None if logged is None else by_step(logged[steps.row[shown]], np.nan),
            additions,
            column,
        )

    def _action_columns(self, columns: Columns) -> list[int]:
        made = set(self._derive.action_columns)
        return [
            number for name, number in columns.derived.items() if name in made or is_of_action(name)
        ]

    def _recalled_names(self, rows: Rows, steps: Steps) -> ActionNames:
        notes = carried_notes(no_notes(steps), steps, rows.columns.derived[_NAME_NOTE])
        noted = np.flatnonzero(np.diff(notes.offsets))
        starts, ends = notes.offsets[noted], notes.offsets[noted + 1]
        codes, kinds, texts = intern(
            padded(notes.data),
            (starts + 1).astype(np.int32),
            ends.astype(np.int32),
            notes.data[starts].astype(np.int32),
        )
        index = np.full(steps.size, -1, np.int32)
        index[noted] = codes
        return ActionNames.of_spellings(Coded(texts, kinds, index), self._lister.is_exact)

    def _given(
        self,
        rows: Rows,
        listing: Listing,
        layout: OfferLayout,
        action_rows: Ints,
        of_events: Additions,
    ) -> Given:
        """For each action on offer: its own fields, and what was derived for its event."""

        @functools.cache
        def given(name: str) -> Series | None:
            is_offered = layout.is_offered[action_rows]
            if is_of_action(name):
                listed = np.where(is_offered, layout.sources[action_rows], -1)
                return Fields(listing.records, listed, rows.columns.dates, self._words)(name)
            if name in of_events.columns:
                steps = np.where(is_offered, layout.step_of[action_rows], -1)
                return of_events.columns[name].take(steps)
            return None

        return given

    def _allowed(self, rows: Rows, steps: Steps, column: Given, only_predicts: bool) -> Flags:
        events = np.where(steps.is_predicted, steps.row, -1)
        fields = Fields(rows.chunk.records, events, rows.columns.dates, self._words)

        def values_of(name: str) -> Series:
            series = column(name)
            return fields(name) if series is None else series

        is_allowed = steps.is_predicted.copy()
        for name, condition in self._conditions.items() if is_allowed.any() else ():
            holds = is_allowed & (np.abs(condition.evaluate(values_of, steps.size).numbers()) > 0)
            is_allowed &= ~holds
            self.excluded[name] += 0 if only_predicts else int(np.count_nonzero(holds))
        return is_allowed

    def notes_for(self, offers: Offers, taken: Ints, columns: Columns) -> list[Notes]:
        """What waits with each event, of the row that was taken for it."""
        names = offers.names.take(taken).spellings
        spelled = zip(names.kinds.tolist(), names.text.bytes_list(), strict=True)
        texts = Strings.of_bytes([b"", *(bytes([kind]) + text for kind, text in spelled)])
        notes = [Notes(columns.derived[_NAME_NOTE], texts.take(names.index + np.int64(1)))]
        places = offers.without_events(taken)
        for note in offers.additions.notes:
            bounds = note.texts.offsets
            starts = np.where(places < 0, 0, bounds[places])
            notes.append(
                Notes(note.column, Strings.of_spans(note.texts.data, starts, bounds[places + 1]))
            )
        return notes

    def get_state(self) -> OfferState:
        return OfferState(self._lister.fixed if self._lister.grows else [], dict(self.excluded))

    def set_state(self, state: OfferState, is_same_stream: bool) -> None:
        if self._lister.grows:
            self._lister.use(state.named)
        if is_same_stream:
            self.excluded = {name: state.excluded.get(name, 0) for name in self.excluded}


def _steps_of_actions(
    steps: Steps, layout: OfferLayout, action_rows: Ints, rewards: Floats
) -> Steps:
    """A step for each row but the events' own: it predicts an action, or takes in its reward."""
    step_of = layout.step_of[action_rows]
    is_offered = layout.is_offered[action_rows]
    to_learn = np.flatnonzero(~is_offered)
    learning = step_of[to_learn]
    predicted_at = np.arange(action_rows.size)
    predicted_at[to_learn] = np.where(
        steps.is_predicted[learning],
        layout.logged[learning] - learning - 1,
        steps.predicted_at[learning] - steps.size + action_rows.size,
    )
    return msgspec.structs.replace(
        steps,
        row=steps.row[step_of],
        is_predicted=is_offered,
        is_scored=~is_offered,
        is_learned=~is_offered & steps.is_learned[step_of],
        predicted_steps=np.flatnonzero(is_offered),
        scored_steps=to_learn,
        labels=np.where(is_offered, np.nan, rewards[action_rows]),
        times=steps.times[step_of],
        lateness=None if steps.lateness is None else steps.lateness[step_of],
        predicted_at=predicted_at,
        waiting_steps=NO_INTS,
    )


def _rows_to_encode(
    steps: Steps, actions: Table, places: Ints, layout: OfferLayout, rewards: Floats
) -> Steps:
    rows = rows_to_encode(layout, places, steps.is_predicted, steps.is_learned, rewards)
    return msgspec.structs.replace(
        steps,
        table=rows_of(steps.table, actions, rows.order),
        is_predicted=rows.is_predicted,
        is_learned=rows.is_learned,
        labels=rows.labels,
    )
