"""Maps the spellings of a label to class numbers, and back."""

from __future__ import annotations

import copy

from streamlearn.aliases import Json, State
from streamlearn.columnar.records import json_value
from streamlearn.config.settings import NO_LABEL, Settings
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.features.schema.words import TRUE_WORDS
from streamlearn.text.folding import class_key, fold
from streamlearn.text.wording import quote, suggest

NEW = -1
TOO_MANY = "classes (limits.classes)"


class Classes:
    """With a positive class there are two: 0 is the negative, and 1 the positive.

    `values` holds each class as it is published: its first spelling in the data, until then as
    the config spells it, and otherwise None.
    """

    def __init__(self, settings: Settings) -> None:
        label = self._label = settings.label
        self._is_classification = settings.task != "regression"
        self._limit = settings.limits.classes
        self._never_stops = settings.takes_posts
        self._exact = fold(label.column) in map(fold, settings.features.case_sensitive)
        self.is_binary = label.positive is not None
        self.values: list[Json] = [None, label.positive] if self.is_binary else []
        self._seen = [False] * len(self.values)
        self._numbers = {self.key(label.positive): 1} if label.positive is not None else {}
        if label.column == NO_LABEL and not label.join:
            self.values = [False, True]
        self._declare()

    def _declare(self) -> None:
        if self._label.classes:
            self._allowed: set[str] | None = set(map(self.key, self._label.classes))
        else:
            self._allowed = None
        for text in self._label.classes or ():
            self._place(text)
        join = self._label.join
        for implied in (join.otherwise, join.value) if join else ():
            if implied is not None:
                self._seen[self._place(implied)] = True

    def __len__(self) -> int:
        return len(self.values)

    def copy(self) -> Classes:
        twin = copy.copy(self)
        twin.values = list(self.values)
        twin._seen = list(self._seen)
        twin._numbers = dict(self._numbers)
        return twin

    def key(self, text: str) -> str:
        return class_key(text, self._exact)

    def is_known(self, text: str) -> bool:
        return self.key(text) in self._numbers

    @property
    def names(self) -> list[str]:
        spelled = [str(v).lower() if isinstance(v, bool) else v for v in self.values]
        return [f"not {self._label.positive}" if v is None else str(v) for v in spelled]

    @property
    def unnamed(self) -> tuple[int, ...]:
        """The classes that have no spelling yet, and so cannot be predicted."""
        return tuple(number for number, value in enumerate(self.values) if value is None)

    def implied(self, text: str) -> float:
        """The label that `join.value` or `join.otherwise` stands for."""
        return float(self.find(text) if self._is_classification else text)

    def as_booleans(self) -> list[bool]:
        """What each of the first two classes is to a binary learner."""
        first_is_true = not self.is_binary and self.names and self.key(self.names[0]) in TRUE_WORDS
        return [True, False] if first_is_true else [False, True]

    def find(self, text: str) -> int:
        """The class, or NEW for one to `adopt`. Raises ValueError for one that is not allowed."""
        key = self.key(text)
        if self._allowed is not None and key not in self._allowed:
            hint = suggest(text, self._label.classes or ())
            raise ValueError(f"the label {quote(text)} is not in label.classes. {hint}")
        if (number := self._numbers.get(key)) is not None:
            return number if self._seen[number] else NEW
        if self.is_binary and self.values[0] is not None and (self._seen[1] or self._never_stops):
            pair = " and ".join(map(quote, self.names))
            raise ValueError(f"the label {quote(text)} is a third class, besides {pair}")
        if not self.is_binary and len(self) >= self._limit:
            raise ValueError(
                f"there are already {self._limit} {TOO_MANY}; for a numeric target, set `task: "
                "regression`"
            )
        return NEW

    def adopt(self, kind: int, text: str) -> None:
        number = self._place(text)
        self.values[number] = json_value(kind, text if self._exact else text.strip())
        self._seen[number] = True

    def _place(self, text: str) -> int:
        key = self.key(text)
        if key not in self._numbers:
            if not self.is_binary:
                self._numbers[key] = len(self)
                self.values.append(text)
                self._seen.append(False)
            elif self.values[0] is None:
                self._numbers[key] = 0
                self.values[0] = text
            else:
                raise StreamlearnError(
                    f"label.positive is {self._label.positive!r}, but the first two classes seen "
                    f"are {quote(self.names[0])} and {quote(text)}. Set it to one of them, or list "
                    "the real classes in label.classes to reject the rest."
                )
        return self._numbers[key]

    def get_state(self) -> State:
        return {"values": self.values, "seen": self._seen, "numbers": self._numbers}

    def set_state(self, state: State) -> None:
        self.values = list(state["values"])
        self._seen = list(state["seen"])
        self._numbers = dict(state["numbers"])
        self._declare()
