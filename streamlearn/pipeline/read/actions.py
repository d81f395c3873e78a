"""Reads what a bandit's events say of actions, and rejects those that make no sense."""

import ast
import functools
import json
import re
from dataclasses import replace

import msgspec
import numpy as np

from streamlearn.aliases import Json
from streamlearn.columnar.actions import ActionNames, ListedActions, RowActions
from streamlearn.columnar.arrays import Flags, Floats, Ints, offsets_of, row_of_cells
from streamlearn.columnar.kinds import ITEM, STRING
from streamlearn.columnar.records import Records
from streamlearn.config.bandit import ACTION, MOST_ACTIONS, OUTCOME_FIELDS, Bandit
from streamlearn.config.settings import Settings
from streamlearn.contracts.chunk import Chunk
from streamlearn.pipeline.read.rows import Rows
from streamlearn.text.folding import fold
from streamlearn.text.wording import quote
from streamlearn.values import words
from streamlearn.values.fields import Fields, fields_named

Faults = dict[int, str]
_EVENT_FIELDS = "fields"
"""Where an outcomes sink puts them."""
_NOT_LISTED, _IN_ORDER, _NOT_IN_A_LIST = -1, -2, -3
"""In place of a field's position in the list of actions."""


class ActionReader:
    def __init__(self, settings: Settings, bandit: Bandit) -> None:
        self._settings = settings
        self._bandit = bandit
        self._words = words.Words(settings.features.missing)
        self._is_exact = ACTION in map(fold, settings.features.case_sensitive)
        self._fixed = None
        if isinstance(bandit.actions, list):
            self._fixed = set(ActionNames.of(bandit.actions, self._is_exact).keys)

    def opened(self, chunk: Chunk) -> Chunk:
        """Before anything is typed: with an outcome's event, and the actions, as plain fields."""
        records = chunk.records
        if self._bandit.reads_outcomes:
            records = self._as_events(self._with_text_parsed(records, _EVENT_FIELDS))
        if self._bandit.field:
            records = self._with_text_parsed(records, self._bandit.field)
        return chunk if records is chunk.records else replace(chunk, records=records)

    def _with_text_parsed(self, records: Records, name: str) -> Records:
        """A CSV cell, or a form, can hold a list or an object only as text."""
        is_text = fields_named(tuple(records.fields), name)[records.entry_field]
        if not (is_text := is_text & (records.entry_kind == STRING)).any():
            return records
        texts = records.entry_text
        is_text &= self._words.meanings(texts) != words.MISSING

        @functools.cache
        def parsed(entry: int) -> dict[str, Json]:
            return {} if entry < 0 else {name: _list_or_object(texts[entry], name)}

        limits = self._settings.limits.for_records()
        opened = Records.decode(records.find(is_text).tolist(), limits, parsed)
        return replace(_without(records, is_text).beside(opened), repeated=records.repeated)

    def _as_events(self, records: Records) -> Records:
        """An outcome's `score` is of the action that was drawn, and would give that away."""
        prefix = f"{_EVENT_FIELDS}."
        settings = self._settings
        kept = {settings.label.column, settings.id, *self._bandit.named_fields().values()}
        kept &= OUTCOME_FIELDS
        is_dropped = np.array(
            [
                name.removeprefix(prefix) in kept
                if name.startswith(prefix)
                else name in ("id", "score", "label") and name not in kept
                for name in records.fields
            ],
            np.bool_,
        )
        records = _without(records, is_dropped[records.entry_field]).take(np.arange(len(records)))
        names = [name.removeprefix(prefix) for name in records.fields]
        return replace(records, fields=names) if len(set(names)) == len(names) else records

    def read(self, rows: Rows, is_asked: bool = False) -> Rows:
        """A record that is only asked about has no label, and is in no log."""
        records = rows.chunk.records
        bandit = self._bandit
        faults: Faults = {}
        listed = (
            self._listed(records, bandit.field, rows.is_event, faults) if bandit.field else None
        )
        actions = RowActions(listed)
        if bandit.simulate and not is_asked:
            labels = self._named(records, self._settings.label.column)
            actions = RowActions(listed, labels)
            # The reward is known only once the action is drawn.
            rows = msgspec.structs.replace(rows, labels=np.where(labels.index < 0, np.nan, 0.0))
        elif bandit.logged and not is_asked:
            taken = self._named(records, bandit.logged.action)
            probabilities = self._probabilities(rows, bandit.logged.probability, faults)
            actions = RowActions(listed, taken, probabilities)
            self._check_logged(rows.is_event, actions, bandit.logged.action, faults)
        rows = msgspec.structs.replace(rows, actions=actions)
        return rows.rejecting(faults) if faults else rows

    def _named(self, records: Records, field: str) -> ActionNames:
        is_named = fields_named(tuple(records.fields), field)[records.entry_field]
        names = ActionNames.of_entries(records, records.find(is_named), self._is_exact)
        meanings = self._words.meanings(names.spellings.text)
        is_missing = meanings == words.MISSING
        if self._bandit.simulate and field == self._settings.label.column:
            is_listed = np.array([key in (self._fixed or ()) for key in names.keys], np.bool_)
            is_missing |= (meanings == words.MAYBE_MISSING) & ~is_listed
        return names.at(np.where(np.append(is_missing, True)[names.index], -1, names.index))

    def _listed(
        self, records: Records, field: str, is_event: Flags, faults: Faults
    ) -> ListedActions:
        positions, columns = _layout_of(tuple(records.fields), field)
        cell_positions = positions[records.entry_field[records.cells]]
        cell_rows = row_of_cells(records.indptr)
        cell_positions[~is_event[cell_rows]] = _NOT_LISTED
        in_order = np.flatnonzero(cell_positions == _IN_ORDER)
        cell_positions[in_order] = in_order
        is_name = records.entry_kind[records.cells[in_order]] == ITEM
        cell_positions[in_order[~is_name]] = _NOT_IN_A_LIST
        for row in cell_rows[cell_positions == _NOT_IN_A_LIST].tolist():
            faults[row] = f"the field {quote(field)} is not a list of actions"
        cells = np.flatnonzero(cell_positions >= 0)
        cells = cells[np.lexsort((cell_positions[cells], cell_rows[cells]))]
        is_first = np.diff(cell_rows[cells], prepend=-1) != 0
        is_first |= np.diff(cell_positions[cells], prepend=-1) != 0
        event_of = cell_rows[cells[is_first]]
        names = list(dict.fromkeys(columns))
        numbers = {name: number for number, name in enumerate(names)}
        by_action = Records(
            names,
            np.array([numbers[name] for name in columns], np.int32)[records.entry_field],
            records.entry_kind,
            records.entry_text,
            np.append(np.flatnonzero(is_first), cells.size),
            records.cells[cells],
            has_binary=records.has_binary,
        ).take(np.arange(event_of.size))
        is_a_name = fields_named(tuple(by_action.fields), ACTION)[by_action.entry_field]
        is_an_item = is_a_name & (by_action.entry_kind == ITEM)
        by_action = replace(
            by_action, entry_kind=np.where(is_an_item, STRING, by_action.entry_kind)
        )
        indptr = offsets_of(np.bincount(event_of, minlength=len(records)))
        listed = ListedActions(by_action, self._named(by_action, ACTION), indptr)
        _check_lists(listed, event_of, is_event, field, faults)
        return listed

    def _probabilities(self, rows: Rows, name: str, faults: Faults) -> Floats:
        events = np.where(rows.is_event, np.arange(rows.is_event.size), -1)
        field = Fields(rows.chunk.records, events, rows.columns.dates, self._words)(name)
        chances = field.numbers()
        for row in np.flatnonzero(rows.is_event & ~((chances > 0) & (chances <= 1))).tolist():
            fault = f"the record has no logged probability, in the field {quote(name)}"
            if field.entries[row] >= 0:
                text = quote(field.text_at(row))
                fault = f"column {quote(name)}: {text} is not a probability above 0 and up to 1"
            faults.setdefault(row, fault)
        return chances

    def _check_logged(
        self, is_event: Flags, actions: RowActions, field: str, faults: Faults
    ) -> None:
        taken = actions.named
        assert taken
        is_offered = taken.index >= 0
        if actions.listed:
            is_offered &= actions.listed.places_of(taken) >= 0
        elif self._fixed is not None:
            is_offered &= np.array([*map(self._fixed.__contains__, taken.keys), False])[taken.index]
        for row in np.flatnonzero(is_event & ~is_offered).tolist():
            fault = f"the record has no logged action, in the field {quote(field)}"
            if taken.index[row] >= 0:
                fault = f"the logged action {quote(taken.text_at(row))} was not on offer"
            faults.setdefault(row, fault)


@functools.lru_cache(256)
def _layout_of(fields: tuple[str, ...], list_field: str) -> tuple[Ints, list[str]]:
    """For each field: its position in the list, and the column that it is to an action."""
    pattern = re.compile(rf"{re.escape(list_field)}(\.(?:(\d{{1,9}})(\..+)?|.*))?", re.I | re.S)
    positions, columns = [], []
    for match in map(pattern.fullmatch, fields):
        inner, position, feature = match.groups() if match else ("", None, None)
        if position is not None:
            positions.append(int(position))
        else:
            positions.append(
                _IN_ORDER if inner is None else _NOT_IN_A_LIST if inner else _NOT_LISTED
            )
        columns.append(ACTION if fold(feature or ".id") == ".id" else ACTION + fold(feature or ""))
    return np.array(positions, np.int64), columns


def _check_lists(
    listed: ListedActions, event_of: Ints, is_event: Flags, field: str, faults: Faults
) -> None:
    counts = np.diff(listed.indptr)
    names = listed.names
    for row in np.flatnonzero(is_event & (counts == 0)).tolist():
        faults.setdefault(row, f"the list of actions, in the field {quote(field)}, is empty")
    for row in np.flatnonzero(counts > MOST_ACTIONS).tolist():
        faults.setdefault(row, f"the field {quote(field)} lists over {MOST_ACTIONS:,} actions")
    for row in event_of[names.index < 0].tolist():
        faults.setdefault(row, f"an action in the field {quote(field)} has no name or `id`")
    pairs = event_of * (len(names.keys) + 1) + names.numbers_among(names)
    order = np.argsort(pairs, kind="stable")
    for place in np.sort(order[1:][np.diff(pairs[order]) == 0]).tolist():
        if (row := int(event_of[place])) not in faults:
            faults[row] = f"the action {quote(names.text_at(place))} is listed twice"


def _list_or_object(text: str, field: str) -> Json:
    if not text.lstrip().startswith(("[", "{")):
        return [name.strip() for name in re.split(r"[,;|]", text)]
    # A data frame writes a list as Python does.
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(text.strip())
        except (ValueError, SyntaxError, RecursionError, MemoryError):
            continue
    raise ValueError(f"the field {quote(field)} starts like JSON, and is not")


def _without(records: Records, is_dropped: Flags) -> Records:
    """Less the cells of some entries."""
    is_kept = ~is_dropped[records.cells]
    return replace(
        records, indptr=offsets_of(is_kept)[records.indptr], cells=records.cells[is_kept]
    )
