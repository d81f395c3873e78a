"""Stable row numbers for the features that a learner has learned from."""

import hashlib
import itertools
import operator
from collections.abc import Hashable, Iterable

import numpy as np

from streamlearn.columnar.arrays import Codes, Ints
from streamlearn.contracts.batch import Batch

_SEALED = "\0#"
_NAME_OF = operator.attrgetter("name")


class FeatureIndex:
    """Gives each feature name a slot, from 0 up, for use as a row of a weight array.

    >>> index = FeatureIndex(["size"])
    >>> index.lookup(Batch.of_record({"color": "red", "size": 2.0})).tolist()
    [-1, 0]
    """

    _is_sealed = False

    def __init__(self, names: Iterable[Hashable] = ()) -> None:
        self.slots: dict[Hashable, int] = {name: slot for slot, name in enumerate(names)}
        self._is_sealed = str(next(iter(self.slots), "")).startswith(_SEALED)

    @staticmethod
    def sealed(name: Hashable) -> str:
        """A digest, for an export. An index of such names finds features, and cannot list them."""
        text = str(name).encode(errors="replace")
        return _SEALED + hashlib.blake2b(text, digest_size=12).hexdigest()

    def __len__(self) -> int:
        return len(self.slots)

    def add(self, name: Hashable) -> int:
        return self.slots.setdefault(name, len(self.slots))

    def lookup(self, batch: Batch) -> Codes:
        """The slot of each of the batch's features, or -1.

        Features in rows to be learned get a slot first. Treat an untouched slot just like -1,
        since rows earlier in the batch see it too.
        """
        names = list(map(_NAME_OF, batch.features))
        names = list(map(self.sealed, names)) if self._is_sealed else names
        known = list(map(self.slots.get, names, itertools.repeat(-1)))
        slots = np.array(known, np.int32)
        if -1 in known and batch.learn.any():
            is_learned = np.zeros(len(slots), np.bool_)
            is_learned[batch.indices[np.repeat(batch.learn, np.diff(batch.indptr))]] = True
            new = np.flatnonzero(is_learned & (slots < 0)).tolist()
            slots[new] = [self.add(names[number]) for number in new]
        return slots

    def in_name_order(self) -> tuple[list[Hashable], Ints]:
        """The sorted names and their slots: an order for `get_state` that batching cannot move."""
        names = sorted(self.slots, key=str)
        return names, np.array([self.slots[name] for name in names], np.int64)
