"""A bandit's actions, as they pass from stage to stage."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import msgspec
import numpy as np

from streamlearn.aliases import Json
from streamlearn.columnar.arrays import Array, Codes, Floats, Ints, row_of_cells
from streamlearn.columnar.coded import Coded
from streamlearn.columnar.kinds import ITEM, JSON_KINDS, STRING
from streamlearn.columnar.records import Records
from streamlearn.columnar.strings import Strings
from streamlearn.text.folding import class_key

_key_of = functools.lru_cache(1 << 14)(class_key)


class ActionNames(msgspec.Struct, frozen=True):
    """A name for each row, or none. Names are matched as classes are."""

    spellings: Coded
    keys: list[str]
    """For each spelling, the form in which it is matched."""

    @classmethod
    def of_spellings(cls, spellings: Coded, is_exact: bool) -> ActionNames:
        return cls(spellings, [_key_of(text, is_exact) for text in spellings.text.tolist()])

    @classmethod
    def of(cls, names: Sequence[Json], is_exact: bool) -> ActionNames:
        return cls.of_spellings(Coded.of(names), is_exact)

    @classmethod
    def of_entries(cls, records: Records, entries: Codes, is_exact: bool) -> ActionNames:
        used = np.flatnonzero(np.bincount(entries + 1)[1:])
        numbers = np.full(len(records.entry_field) + 1, -1, np.int32)
        numbers[used] = np.arange(used.size)
        kinds = JSON_KINDS[records.entry_kind[used]]
        kinds[kinds == ITEM] = STRING
        return cls.of_spellings(Coded(records.texts(used), kinds, numbers[entries]), is_exact)

    @property
    def index(self) -> Codes:
        """Each row's spelling, or -1."""
        return self.spellings.index

    def at(self, index: Array) -> ActionNames:
        return ActionNames(self.spellings.at(index.astype(np.int32)), self.keys)

    def take(self, rows: Ints) -> ActionNames:
        """A row of -1 has no name."""
        return self.at(np.append(self.index, -1)[rows])

    def followed_by(self, other: ActionNames) -> ActionNames:
        first, second = self.spellings, other.spellings
        later = np.where(second.index < 0, -1, second.index + len(self.keys))
        spellings = Coded(
            Strings.concat([first.text, second.text]),
            np.append(first.kinds, second.kinds),
            np.append(first.index, later).astype(np.int32),
        )
        return ActionNames(spellings, self.keys + other.keys)

    def text_at(self, row: int) -> str:
        return self.spellings.text[self.index[row]]

    def numbers_among(self, other: ActionNames) -> Ints:
        """For each row, the other's first spelling of the same name, or -1."""
        first = {key: number for number, key in reversed(list(enumerate(other.keys)))}
        return np.array([*(first.get(key, -1) for key in self.keys), -1])[self.index]


class ListedActions(msgspec.Struct, frozen=True):
    """Row `r` of a chunk lists the actions `indptr[r]:indptr[r + 1]`."""

    records: Records
    """A row for each action, with its name and its features."""
    names: ActionNames
    indptr: Ints

    def places_of(self, wanted: ActionNames) -> Ints:
        """For each row of the chunk, the one of its actions that has that row's name, or -1."""
        event_of = row_of_cells(self.indptr)
        numbers = self.names.numbers_among(self.names)
        is_match = (numbers >= 0) & (numbers == wanted.numbers_among(self.names)[event_of])
        places = np.full(self.indptr.size - 1, -1)
        places[event_of[is_match]] = np.flatnonzero(is_match)
        return places


class RowActions(msgspec.Struct, frozen=True):
    """What the rows of a chunk say of actions."""

    listed: ListedActions | None
    """None where the actions are fixed."""
    named: ActionNames | None = None
    """The one that was logged, or under `simulate` the label."""
    probabilities: Floats | None = None
    """Those that were logged."""
