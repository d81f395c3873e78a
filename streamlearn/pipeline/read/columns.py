"""Which fields there are, and the type of each."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping
from typing import Any

import msgspec

from streamlearn.config.settings import NO_LABEL, Settings
from streamlearn.text.folding import fold
from streamlearn.text.wording import quote
from streamlearn.values.date_formats import DateFormats

# What a field can be besides a column, whose number is never negative.
LABEL, ID, TIME, LABEL_ID, LABEL_TIME, UNKNOWN, DROPPED, OVER_LIMIT = range(-1, -9, -1)


class ColumnsState(msgspec.Struct):
    names: list[str]
    types: list[str]
    declared_types: list[str]
    derived: dict[str, int]
    former_types: dict[str, str]
    detected_types: dict[str, str]
    detected_style: dict[str, str]
    date_formats: dict[str, str | None]
    spellings: dict[str, int]


class Columns:
    """Names that differ only in letter case are one field, unless a record holds both."""

    def __init__(self, settings: Settings) -> None:
        self._features = settings.features
        self._limit = settings.limits.fields
        self._has_numeric_label = not settings.task.has_classes
        join = settings.label.join
        roles = [
            (join and join.time, LABEL_TIME),
            (join and join.id, LABEL_ID),
            (settings.time, TIME),
            (settings.id, ID),
        ]
        self._special = {name: role for name, role in roles if name}
        self._special[settings.label.column] = LABEL
        self._of_actions = _fields_of_actions(settings)
        """What a bandit reads for itself is no column, and nor is anything inside it."""
        logged = settings.bandit and settings.bandit.logged
        self._probability = fold(logged.probability) if logged else None
        self._weight = fold(settings.weight or NO_LABEL)
        self._reserved = {self._weight, *map(fold, (*self._special, *self._features.columns))}
        self.dates = DateFormats.of(settings)
        self.is_temporary = False
        """Whether it holds fields that only a prediction request had, of which nothing is kept."""
        self.names: list[str] = []
        self.types: list[str] = []
        self.derived: dict[str, int] = {}
        self._detected_types: dict[str, str] = {}
        """The types that the first values gave, by the keys of `FirstValues`."""
        self._detected_style: dict[str, str] = {}
        self._former_types: dict[str, str] = {}
        """The types that columns had before they were ignored, which models still go by."""
        self._declared_by_fold = {fold(key): kind for key, kind in self._features.columns.items()}
        self._case_sensitive = set(map(fold, self._features.case_sensitive))
        self._use(dict(self._special))

    def _use(self, spellings: dict[str, int]) -> None:
        self.plans: dict[tuple[object, ...], Any] = {}
        """How to read each list of fields. Any change here replaces it with an empty one."""
        self._spellings = spellings
        self._by_fold = {fold(name): role for name, role in reversed(spellings.items())}

    def copy(self) -> Columns:
        twin = copy.copy(self)
        twin.plans = {}
        twin.names = list(self.names)
        twin.types = list(self.types)
        twin.derived = dict(self.derived)
        twin._detected_types = dict(self._detected_types)
        twin._spellings = dict(self._spellings)
        twin._by_fold = dict(self._by_fold)
        return twin

    def drop_label(self) -> None:
        self.plans = {}
        for roles in (self._spellings, self._by_fold):
            roles.update({name: DROPPED for name, role in roles.items() if role == LABEL})

    def find(self, spelling: str) -> int:
        """A column's number, or one of the negative roles."""
        if self._of_actions and f"{fold(spelling)}.".startswith(self._of_actions):
            return DROPPED
        if (column := self._spellings.get(spelling)) is not None:
            return column
        if (
            len(self._spellings) < self._limit + max(4, len(self._special))
            or fold(spelling) in self._reserved
        ):
            return UNKNOWN
        return OVER_LIMIT

    def adopt(self, spellings: Collection[str]) -> None:
        """Take in the new fields of one record."""
        self.plans = {}
        taken = {self.find(spelling) for spelling in spellings}
        for spelling in sorted(spellings):
            if self.find(spelling) != UNKNOWN:
                continue
            role = self._by_fold.get(fold(spelling))
            if role is None or role in taken:
                role = len(self.names)
                self.names.append(spelling)
                self.types.append(self._type_for(spelling))
            self._spellings[spelling] = role
            self._by_fold.setdefault(fold(spelling), role)
            taken.add(role)

    def _declared(self, name: str) -> str:
        """What the config says of this field, or of the nearest object that holds it."""
        if self.is_weight(name):
            return "number"
        if any(name.startswith(f"{special}.") for special in self._special):
            return "ignore"
        while name:
            if declared := self._features.columns.get(name) or self._declared_by_fold.get(
                fold(name)
            ):
                return declared
            if name in self._features.date_formats:
                return "date"
            name = name.rpartition(".")[0]
        return self._features.default

    def _type_for(self, name: str) -> str:
        if (declared := self._declared(name)) != "auto":
            return declared
        return self._detected_types.get(f"={name}") or self._detected_types.get(fold(name), "auto")

    def lacks_a_type(self, field: str) -> bool:
        role = self.input_named(field)
        if role >= 0:
            return self.types[role] == "auto" and self._type_for(field) == "auto"
        return role == UNKNOWN and self._type_for(field) == "auto"

    def is_parsed(self, field: str) -> bool:
        """Whether its values may be read as numbers or dates."""
        role = self.input_named(field)
        if role == LABEL:
            return self._has_numeric_label
        if role == DROPPED:
            return fold(field) == self._probability
        return role not in (ID, LABEL_ID) and self._declared(field) in ("auto", "number", "date")

    def retype(self, field: str, type: str, first_value: str, is_exact: bool) -> None:
        """With `is_exact`, only the column that is spelled just so."""
        self.plans = {}
        self._detected_types[f"={field}" if is_exact else fold(field)] = type
        if type == "date":
            self.dates.decide(field, first_value)
        for column in {self._spellings.get(field, UNKNOWN), self.input_named(field)}:
            if column >= 0:
                self.types[column] = self._type_for(self.names[column])

    def use_style(self, style: Mapping[str, str]) -> None:
        """How the input writes numbers and dates, as far as the config does not say."""
        self.plans = {}
        chosen = self._features.model_fields_set
        if chosen & {"decimal", "thousands"}:
            chosen = chosen | {"decimal", "thousands"}
        self._detected_style = {key: mark for key, mark in style.items() if key not in chosen}
        self.dates.style = self._features.model_copy(update=self._detected_style)

    def in_use(self) -> list[str]:
        """Those of the input."""
        derived = {*self.derived.values(), self.weight_column}
        pairs = enumerate(zip(self.names, self.types, strict=True))
        return [
            name for n, (name, kind) in pairs if kind not in ("ignore", "auto") and n not in derived
        ]

    def derive(self, name: str, kind: str) -> int:
        """The number of a column that a transform makes. The config may ignore it, or retype it."""
        if name not in self.derived:
            self.plans = {}
            self.derived[name] = len(self.names)
            self.names.append(name)
            self.types.append(kind)
        declared = "auto" if self.is_weight(name) else self._declared_by_fold.get(fold(name))
        is_retyped = declared in ("ignore", "category", "text")
        kind = declared if declared and is_retyped else kind
        if self.types[self.derived[name]] != kind:
            self.plans = {}
            self.types[self.derived[name]] = kind
        return self.derived[name]

    def input_named(self, name: str) -> int:
        if self._of_actions and f"{fold(name)}.".startswith(self._of_actions):
            return DROPPED
        return self._by_fold.get(fold(name), UNKNOWN)

    def is_weight(self, name: str) -> bool:
        return fold(name) == self._weight

    @property
    def weight_column(self) -> int:
        """Negative while there is none."""
        made = (number for name, number in self.derived.items() if self.is_weight(name))
        return next(made, self._by_fold.get(self._weight, UNKNOWN))

    def is_listed(self, name: str) -> bool:
        """Whether the config names it, or an object that holds it."""
        parts = fold(name).split(".")
        return any(".".join(parts[: end + 1]) in self._reserved for end in range(len(parts)))

    def has_field(self, name: str) -> bool:
        """Whether it has come before, or the config names it."""
        return self.input_named(name) != UNKNOWN or self.is_listed(name)

    def is_auto(self, name: str) -> bool:
        return self._declared(name) == "auto"

    def is_case_sensitive(self, name: str) -> bool:
        return fold(name) in self._case_sensitive

    def conflicts(self, state: ColumnsState) -> list[str]:
        """How the config now contradicts the column types in a saved state."""
        conflicts = []
        for name, kind, was in zip(state.names, state.types, state.declared_types, strict=True):
            now = self._declared(name)
            kind = state.former_types.get(name, kind)
            if now not in (was, kind, "auto", "ignore") and kind not in ("auto", "ignore"):
                conflicts.append(f"the column {quote(name)} was {kind}, and is now {now}")
        return conflicts

    def get_state(self) -> ColumnsState:
        return ColumnsState(
            names=self.names,
            types=self.types,
            declared_types=[self._declared(name) for name in self.names],
            derived=self.derived,
            former_types=self._former_types,
            detected_types=dict(sorted(self._detected_types.items())),
            detected_style=self._detected_style,
            date_formats=self.dates.get_state(),
            spellings={name: role for name, role in self._spellings.items() if role >= 0},
        )

    def set_state(self, state: ColumnsState) -> None:
        self.names = list(state.names)
        self._former_types = dict(state.former_types)
        self._detected_types = dict(state.detected_types)
        self.use_style(state.detected_style)
        derived = set(state.derived.values())
        self.types = [
            kind if number in derived else self._resumed_type(name, kind)
            for number, (name, kind) in enumerate(zip(self.names, state.types, strict=True))
        ]
        self.dates.set_state(state.date_formats)
        self.derived = dict(state.derived)
        self._use(state.spellings | self._special)

    def _resumed_type(self, name: str, saved: str) -> str:
        declared = self._declared(name)
        if saved in ("ignore", "auto") and name not in self._former_types:
            return self._type_for(name)
        if declared == "ignore" and saved not in ("ignore", "auto"):
            self._former_types[name] = saved
        if declared == "ignore":
            return declared
        return self._former_types.pop(name) if saved == "ignore" else saved


def _fields_of_actions(settings: Settings) -> tuple[str, ...]:
    """Folded, and each with a full stop after it."""
    if (bandit := settings.bandit) is None:
        return ()
    names = [*bandit.named_fields().values(), *[settings.label.column] * bandit.simulate]
    return tuple(f"{fold(name)}." for name in names)
