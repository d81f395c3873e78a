"""Maps the spellings of a label to class numbers, and back."""

from __future__ import annotations

import copy

import msgspec

from streamlearn.aliases import Json
from streamlearn.columnar.records import json_value
from streamlearn.config.settings import NO_LABEL, Settings
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.text.folding import END_MARKS, class_key, fold
from streamlearn.text.wording import quote, suggest
from streamlearn.values.words import TRUE_WORDS

NEW = -1
TOO_MANY = "classes (limits.classes)"
_VOTES_TO_SETTLE = 10
_MOST_CANDIDATES = 100
_MOST_SPELLINGS = 10_000


class ClassesState(msgspec.Struct):
    values: list[Json]
    seen: list[bool]
    numbers: dict[str, int]
    doubted: dict[str, int]
    votes: dict[str, int] | None
    respelled: dict[int, Json] = {}


class Classes:
    """With a positive class there are two: 0 is the negative, and 1 the positive.

    `values` holds each class as it is published: its first spelling in the data, until then as
    the config spells it, and otherwise None. Unless the config names it, the negative class is the
    commonest of the first labels that are not positive, so that a stray one cannot take its place.
    """

    def __init__(self, settings: Settings) -> None:
        label = self._label = settings.label
        self._is_classification = settings.task.has_classes
        self._limit = settings.limits.classes
        self._never_stops = settings.takes_posts
        self._exact = fold(label.column) in map(fold, settings.features.case_sensitive)
        self.is_binary = label.positive is not None
        self.values: list[Json] = [None, label.positive] if self.is_binary else []
        self._seen = [False] * len(self.values)
        self._numbers = {self.key(label.positive): 1} if label.positive is not None else {}
        if label.column == NO_LABEL and not label.join:
            self.values = [False, True]
        self._votes: dict[str, int] | None = {} if self.is_binary else None
        """How often each candidate for the negative class has come, until that is settled."""
        self._doubted: dict[str, int] = {}
        """How often each class with a mark at its end has come, until that is settled."""
        self._respelled: dict[int, Json] = {}
        """The first spelling of each class that has since lost or changed its mark."""
        self._is_counting = True
        self._declare()

    def _declare(self) -> None:
        self._by_spelling: dict[str, int] = {}
        """What `find` has answered since the classes last changed."""
        if self._label.classes:
            self._allowed: set[str] | None = set(map(self.key, self._label.classes))
        else:
            self._allowed = None
        join = self._label.join
        implied = (
            [text for text in (join.otherwise, join.value) if text is not None]
            if join and self._is_classification
            else []
        )
        for text in [*(self._label.classes or ()), *implied]:
            number = self._place(text)
            self._seen[number] |= text in implied
            if number == 0:
                self._votes = None

    def __len__(self) -> int:
        return len(self.values)

    def copy(self) -> Classes:
        twin = copy.copy(self)
        twin.values = list(self.values)
        twin._seen = list(self._seen)
        twin._numbers = dict(self._numbers)
        twin._by_spelling = {}
        twin._doubted = dict(self._doubted)
        twin._respelled = dict(self._respelled)
        twin._votes = None if self._votes is None else dict(self._votes)
        return twin

    def without_counting(self) -> Classes:
        """To read a label again, once it has been adopted."""
        twin = self.copy()
        twin._is_counting = False
        return twin

    def key(self, text: str) -> str:
        return class_key(text, self._exact)

    def is_listed(self, text: str) -> bool:
        return self._allowed is not None and self.key(text) in self._allowed

    def is_known(self, text: str) -> bool:
        return self.key(text) in self._numbers

    @property
    def names(self) -> list[str]:
        spelled = [str(v).lower() if isinstance(v, bool) else v for v in self.values]
        return [f"not {self._label.positive}" if v is None else str(v) for v in spelled]

    @property
    def unnamed(self) -> tuple[int, ...]:
        """The classes that have no spelling yet, and so cannot be predicted."""
        if None not in self.values:
            return ()
        return tuple(number for number, value in enumerate(self.values) if value is None)

    def implied(self, text: str) -> float:
        """The label that `join.value` or `join.otherwise` stands for."""
        return float(self.find(text) if self._is_classification else text)

    def as_first_spelled(self) -> list[Json]:
        """What each class is to a learner, which would take a new spelling for a new class."""
        return [self._respelled.get(number, value) for number, value in enumerate(self.values)]

    def as_booleans(self) -> list[bool]:
        """What each of the first two classes is to a binary learner."""
        first_is_true = not self.is_binary and self.names and self.key(self.names[0]) in TRUE_WORDS
        return [True, False] if first_is_true else [False, True]

    def find(self, text: str) -> int:
        """The class, or NEW for one to `adopt`. Raises ValueError for one that is not allowed."""
        if text in self._by_spelling:
            return self._by_spelling[text]
        number = self._find(text)
        if len(self._by_spelling) < _MOST_SPELLINGS:
            self._by_spelling[text] = number
        return number

    def _find(self, text: str) -> int:
        key = self.key(text)
        if self._allowed is not None and key not in self._allowed:
            hint = suggest(text, self._label.classes or ())
            raise ValueError(f"the label {quote(text)} is not in label.classes. {hint}")
        number = self._numbers.get(key)
        if key in self._doubted and self._is_counting:
            return NEW
        if number is None and (twin := self._twin_of(key)) is not None:
            if twin in self._doubted and self._is_counting:
                return NEW
            raise ValueError(
                f"the label {quote(text)} differs from {quote(self.names[self._numbers[twin]])} "
                "only by the mark at its end. If both are classes, list them in label.classes"
            )
        if self._votes is not None and self._is_counting and self._is_a_vote(key, number):
            return NEW
        if number is not None:
            return number if self._seen[number] else NEW
        if self.is_binary and self.values[0] is not None:
            pair = " and ".join(map(quote, self.names))
            raise ValueError(f"the label {quote(text)} is a third class, besides {pair}")
        if not self.is_binary and len(self) >= self._limit:
            raise ValueError(
                f"there are already {self._limit} {TOO_MANY}; for a numeric target, set `task: "
                "regression`"
            )
        return NEW

    def _twin_of(self, key: str) -> str | None:
        """The class that this differs from only by a full stop or the like."""
        stem = key.rstrip(END_MARKS)
        twins = (stem + mark for mark in ("", *END_MARKS))
        return next((twin for twin in twins if twin in self._numbers), None) if stem else None

    def _weigh_end_mark(self, key: str) -> None:
        """A stray `yes.` among the first labels must not keep `yes` out for good."""
        if key in self._doubted:
            self._doubted[key] += 1
            if self._doubted[key] == _VOTES_TO_SETTLE:
                del self._doubted[key]
        elif key not in self._numbers and (twin := self._twin_of(key)) is not None:
            del self._doubted[twin]
            number = self._numbers[key] = self._numbers.pop(twin)
            self._respelled[number] = self.values[number]
            self._seen[number] = False
            if self._votes and twin in self._votes:
                self._votes[key] = self._votes.pop(twin)
        elif key not in self._numbers and key != key.rstrip(END_MARKS) and not self._allowed:
            self._doubted[key] = 1

    def _is_a_vote(self, key: str, number: int | None) -> bool:
        assert self._votes is not None
        if number is None:
            return key in self._votes or len(self._votes) < _MOST_CANDIDATES
        return number == 0 and self._votes[key] < _VOTES_TO_SETTLE

    def adopt(self, kind: int, text: str) -> None:
        """A label that was NEW. If it loses the vote, it is not taken in."""
        self._by_spelling = {}
        key = self.key(text)
        self._weigh_end_mark(key)
        if self._votes is not None and self._numbers.get(key) != 1:
            self._votes[key] = self._votes.get(key, 0) + 1
            self.stop_if_positive_is_no_class(_VOTES_TO_SETTLE)
        if self._votes is None or key in self._numbers or self._wins(key):
            number = self._place(text)
            if not self._seen[number]:
                self.values[number] = json_value(kind, text if self._exact else text.strip())
                self._seen[number] = True
        self._doubted = {
            class_key: n for class_key, n in self._doubted.items() if class_key in self._numbers
        }
        is_settled = self._votes and max(self._votes.values()) >= _VOTES_TO_SETTLE
        if is_settled and (self._seen[1] or self._never_stops):
            self._votes = None

    def _wins(self, key: str) -> bool:
        assert self._votes
        held = next(
            (self._votes[class_key] for class_key, number in self._numbers.items() if not number), 0
        )
        return held <= 1 or self._votes[key] > held

    def stop_if_positive_is_no_class(self, enough: int = 2) -> None:
        """If it has not come, and two others each have, so many times."""
        common = [key for key, votes in (self._votes or {}).items() if votes >= enough]
        if len(common) > 1 and not (self._seen[1] or self._never_stops):
            raise StreamlearnError(
                f"label.positive is {self._label.positive!r}, but the classes seen are "
                f"{' and '.join(map(quote, common))}. Set it to one of them, or list the real "
                "classes in label.classes to reject the rest."
            )

    def _place(self, text: str) -> int:
        """With a positive class, any other takes the place of the negative one."""
        key = self.key(text)
        if key in self._numbers:
            return self._numbers[key]
        if self.is_binary:
            self._numbers = {
                class_key: 1 for class_key, number in self._numbers.items() if number
            } | {key: 0}
            self.values[0] = text
            self._respelled.pop(0, None)
            self._seen[0] = False
        else:
            self._numbers[key] = len(self)
            self.values.append(text)
            self._seen.append(False)
        return self._numbers[key]

    def get_state(self) -> ClassesState:
        return ClassesState(
            self.values, self._seen, self._numbers, self._doubted, self._votes, self._respelled
        )

    def set_state(self, state: ClassesState) -> None:
        if not self._is_classification:
            return
        self.values = list(state.values)
        self._seen = list(state.seen)
        self._numbers = dict(state.numbers)
        self._doubted = dict(state.doubted)
        self._respelled = dict(state.respelled)
        self._votes = None if state.votes is None else dict(state.votes)
        self._declare()
