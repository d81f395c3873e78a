"""The actions that each event may be given, with their features as typed cells."""

import logging
from typing import NamedTuple

import numpy as np

from streamlearn.aliases import Json
from streamlearn.columnar import kinds, table
from streamlearn.columnar.actions import ActionNames, ListedActions
from streamlearn.columnar.arrays import Ints, first_rows, take_rows
from streamlearn.columnar.records import Records
from streamlearn.columnar.table import Table
from streamlearn.config.bandit import ACTION, MOST_ACTIONS, Bandit
from streamlearn.config.settings import Settings
from streamlearn.pipeline.read import Columns, Rows
from streamlearn.text.folding import fold
from streamlearn.text.wording import quote
from streamlearn.values import words
from streamlearn.values.numbers import parse_numbers

log = logging.getLogger("streamlearn")


class Listing(NamedTuple):
    """Some actions. Each event is offered `counts` of them, from `firsts` on."""

    records: Records
    table: Table
    names: ActionNames
    firsts: Ints
    counts: Ints
    named: Ints
    """For each event, the one of them that its log or its label names, or -1."""


class Lister:
    def __init__(self, settings: Settings, bandit: Bandit) -> None:
        self._limits = settings.limits
        self._words = words.Words(settings.features.missing)
        self._simulates = bandit.simulate
        self.is_exact = ACTION in map(fold, settings.features.case_sensitive)
        self.grows = bandit.actions is None
        """Whether the actions are those that the input has named so far."""
        self.use(bandit.actions if isinstance(bandit.actions, list) else [])

    def use(self, fixed: list[Json]) -> None:
        self.fixed = list(fixed)
        self._names = ActionNames.of(fixed, self.is_exact)
        records = [{ACTION: name} for name in fixed]
        self._records = Records.decode(records, self._limits.for_records())

    def for_events(self, rows: Rows, events: Ints, only_predicts: bool) -> Listing:
        assert rows.actions
        listed, named = rows.actions.listed, rows.actions.named
        if listed:
            return self._their_own(listed, named, events, rows.columns, only_predicts)
        named = named and named.take(events)
        counts = np.full(events.size, len(self.fixed))
        if named and self.grows:
            counts += self._adopt(named)
        places = named.numbers_among(self._names) if named else np.full(events.size, -1)
        if named and not self.grows and (strays := (places < 0) & (named.index >= 0)).any():
            log.warning(
                "The label %s is none of bandit.actions, so no action earns anything there.",
                quote(named.text_at(int(strays.argmax()))),
            )
        cells = self._typed(self._records, rows.columns)
        firsts = np.zeros(events.size, np.int64)
        places = np.where(places < counts, places, -1)
        return Listing(self._records, cells, self._names, firsts, counts, places)

    def _adopt(self, named: ActionNames) -> Ints:
        """Returns how many more are on offer to each event. A label is known only afterwards."""
        is_new = (named.numbers_among(self._names) < 0) & (named.index >= 0)
        brings_one = np.zeros(is_new.size, np.int64)
        if is_new.any():
            places = np.flatnonzero(is_new)
            firsts = np.unique(named.numbers_among(named)[places], return_index=True)[1]
            room = MOST_ACTIONS - len(self.fixed)
            if firsts.size > room:
                log.warning(
                    "The input names over %d actions. The others are never offered.", MOST_ACTIONS
                )
            places = np.sort(places[firsts])[:room]
            brings_one[places] = 1
            self.use(self.fixed + named.take(places).spellings.tolist())
        return np.cumsum(brings_one) - brings_one * self._simulates

    def _their_own(
        self,
        listed: ListedActions,
        named: ActionNames | None,
        events: Ints,
        columns: Columns,
        only_predicts: bool,
    ) -> Listing:
        indptr, places = take_rows(listed.indptr, events)
        records = listed.records.take(places)
        if not only_predicts:
            self._declare(records, columns)
        chosen = listed.places_of(named)[events] if named else np.full(events.size, -1)
        return Listing(
            records,
            self._typed(records, columns),
            listed.names.take(places),
            indptr[:-1].copy(),
            np.diff(indptr),
            np.where(chosen < 0, -1, chosen - listed.indptr[events] + indptr[:-1]),
        )

    def _declare(self, records: Records, columns: Columns) -> None:
        """In the order of the actions that bring them, wherever the chunk was cut."""
        everyone = np.ones(len(records), np.bool_)
        fields = records.entry_field[records.cells]
        firsts = first_rows(records.indptr, fields, everyone, len(records.fields)).tolist()
        for _, name in sorted(zip(firsts, records.fields, strict=True)):
            if name not in columns.derived and len(columns.derived) >= self._limits.fields:
                log.warning("New features of actions are ignored: there are too many columns.")
            elif name != ACTION:
                columns.derive(name, "number")

    def _typed(self, records: Records, columns: Columns) -> Table:
        """Each value has the type that it looks to have, unless the config gives its column one."""
        numbered = np.array([columns.derived.get(name, -1) for name in records.fields], np.int32)
        declared = [columns.types[number] if number >= 0 else "ignore" for number in numbered]
        by_field = np.array([table.TYPES.get(kind, table.UNUSED) for kind in declared], np.int32)
        types = by_field[records.entry_field]
        texts = records.texts()
        entry_kinds = kinds.JSON_KINDS[records.entry_kind]
        meanings = self._words.meanings(texts)
        numbers = np.full(types.size, np.nan)
        is_open = types == table.NUMBER
        types[is_open] = table.CATEGORY
        types[(types == table.CATEGORY) & (entry_kinds == kinds.ITEM)] = table.ITEM
        is_flag = is_open & (entry_kinds == kinds.BOOL)
        types[is_flag], numbers[is_flag] = table.FLAG, meanings[is_flag] == words.TRUE
        if (unread := np.flatnonzero(is_open & (entry_kinds <= kinds.NUMBER))).size:
            is_typed = entry_kinds[unread] == kinds.NUMBER
            numbers[unread], _ = parse_numbers(texts.take(unread), is_typed, columns.dates.style)
            types[unread[np.isfinite(numbers[unread])]] = table.NUMBER
        types[meanings == words.MISSING] = table.UNUSED
        cells = Table(
            numbered[records.entry_field],
            types,
            numbers,
            texts.data,
            texts.offsets,
            records.indptr,
            records.cells,
        )
        is_unused = types == table.UNUSED
        return table.without(cells, is_unused) if is_unused.any() else cells
