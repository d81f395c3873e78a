"""A linear model's weights, and the way a batch reaches them."""

import contextlib
import functools
import hashlib
import itertools
import mmap
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from streamlearn import Actions, Array, Batch, Feature, FeatureIndex, Scaler, State
from streamlearn_linear import kernels
from streamlearn_linear.kernels import CERTAINTY, MEAN, MOST_PAIRS

Interactions = Literal["pairs"] | Sequence[Sequence[str]] | None
# After the bias comes a row that stays zero, for any feature that has not been learned.
_FIRST_ROW = 2
_NO_WEIGHTS = np.zeros(0)


@dataclass(frozen=True)
class Priors:
    """The variance of a fresh weight."""

    bias: float
    number: float
    category: float
    token: float
    pair: float
    drift: float
    """What a feature's variance regains with each row, so that learning never stops."""


class _BoundFeatures(NamedTuple):
    """What has been worked out for one list of features."""

    named: Sequence[Feature]
    slots: Array
    lacks_slots: bool
    """Some features have never been learned, so any batch may give them a slot."""
    width: int
    features: Array
    pairing: Array
    has_numbers: bool
    number_slots: Array
    is_new_number: Array | None
    """Those that have not been learned, and so have no scale. None if there are none."""
    scratch: kernels.RowScratch

    def holds_for(self, batch: Batch, index: FeatureIndex) -> bool:
        if self.named is not batch.features or self.width != (len(batch.classes) or 1):
            return False
        return not self.lacks_slots or self.slots.tobytes() == index.lookup(batch).tobytes()


class Weights:
    _bound: _BoundFeatures | None = None
    _has_actions = False

    def __init__(
        self, priors: Priors, interactions: Interactions, bits: int, is_regression: bool
    ) -> None:
        if not 8 <= bits <= 28:
            raise ValueError(f"`bits` must be from 8 to 28, not {bits}")
        self._priors = priors
        self._pairs_all = interactions == "pairs"
        self._named_pairs = set() if self._pairs_all else _checked_pairs(interactions)
        self._index = FeatureIndex()
        self._scaler = Scaler()
        self._model = kernels.LinearModel(
            np.zeros((1, _FIRST_ROW, 2)),
            _no_pairs(bits if interactions else 0),
            np.zeros(1, kernels.RUNNING),
            is_regression,
            priors.bias,
            priors.pair,
            priors.drift,
        )

    def run(
        self,
        batch: Batch,
        is_squared: bool = True,
        quantile: float = 0.0,
        actions: Actions | None = None,
    ) -> kernels.LinearAnswers:
        bound = self._bound
        if not (bound and bound.holds_for(batch, self._index)):
            bound = self._bind(batch, self._index.lookup(batch))
            self._bound = bound if isinstance(batch.features, tuple) else None
        values, learn = batch.values, batch.learn
        if bound.has_numbers and self._model.is_regression:
            # A regression's error has no bound, so one absurd number would tilt the whole line.
            learn = learn.copy()
            values = self._scaler.scale(batch, bound.number_slots, is_sound=learn)
        elif bound.has_numbers:
            values = self._scaler.scale(batch, bound.number_slots)
        if bound.is_new_number is not None:
            values = np.where(bound.is_new_number.take(batch.indices), 0.0, values)
        rows = kernels.LinearRows(
            batch.indptr,
            batch.indices,
            values,
            batch.predict,
            learn,
            batch.labels.astype(np.float64),
            _NO_WEIGHTS if batch.weights is None else batch.weights,
            bound.features,
            bound.pairing,
        )
        answers = kernels.LinearAnswers(
            np.empty((batch.learn.size, bound.width)), np.zeros(values.size * batch.explain)
        )
        if actions:
            kernels.regress_actions(
                rows, actions, self._model, bound.scratch, answers, is_squared, quantile
            )
        elif self._model.is_regression:
            kernels.regress(rows, self._model, bound.scratch, answers, is_squared, quantile)
        else:
            kernels.classify(rows, self._model, bound.scratch, answers)
        return answers

    def pair_with_actions(self, priors: Priors, bits: int) -> None:
        """For a bandit, in which most of what there is to learn lies in pairs."""
        if self._has_actions:
            return
        self._has_actions = True
        self._bound = None
        self._priors = priors
        pairs = self._model.pairs if len(self._model.pairs) > 1 else _no_pairs(bits)
        self._model = self._model._replace(
            pairs=pairs, pair_prior=priors.pair, drift=priors.drift, pair_drift=priors.drift
        )

    def _bind(self, batch: Batch, slots: Array) -> _BoundFeatures:
        width = max(1, len(batch.classes))
        self._make_room(width)
        types = [feature.type for feature in batch.features]
        is_number = np.array([type == "number" for type in types], np.bool_)
        is_new_number = is_number & (slots < 0)
        features = np.zeros(len(slots), kernels.FEATURE)
        by_type = {"number": self._priors.number, "token": self._priors.token}
        features["prior"] = list(map(by_type.get, types, itertools.repeat(self._priors.category)))
        features["row"] = _FIRST_ROW + slots
        pairing = self._pair_up(batch.features, features)
        pairs = MOST_PAIRS if len(pairing) or self._has_actions else 0
        if pairs:
            features["digest"] = [_digest(feature.name) for feature in batch.features]
        scratch = kernels.RowScratch(
            np.empty(pairs, np.int64),
            np.empty(pairs),
            np.empty(pairs),
            np.empty((pairs, 2), np.int64),
            np.empty(width),
            np.empty(width),
        )
        return _BoundFeatures(
            named=batch.features,
            slots=slots,
            lacks_slots=bool((slots < 0).any()),
            width=width,
            features=features,
            pairing=pairing,
            has_numbers="number" in types,
            number_slots=np.where(is_number, slots, np.int32(-1)),
            is_new_number=is_new_number if is_new_number.any() else None,
            scratch=scratch,
        )

    def __getstate__(self) -> State:
        return vars(self) | {"_bound": None}

    def _make_room(self, width: int) -> None:
        weights = self._model.weights
        missing = _FIRST_ROW + len(self._index) - weights.shape[1]
        if missing > 0 or width > len(weights):
            extra = missing + weights.shape[1] // 2 if missing > 0 else 0
            grown = np.pad(weights, ((0, max(0, width - len(weights))), (0, extra), (0, 0)))
            self._model = self._model._replace(weights=grown)

    def _pair_up(self, named: Sequence[Feature], features: Array) -> Array:
        """Fills in the features' fields, and returns which fields interact."""
        if not (self._pairs_all or self._named_pairs):
            return np.zeros((0, 0), np.bool_)
        wanted = {name for pair in self._named_pairs for name in pair}
        fields: dict[str, int] = {}
        features["field"] = [
            fields.setdefault(feature.column.casefold(), len(fields))
            if feature.column.casefold() in wanted or (self._pairs_all and feature.type != "token")
            else -1
            for feature in named
        ]
        pairing = (
            np.eye(len(fields), dtype=np.bool_) ^ True
            if self._pairs_all
            else np.zeros((len(fields),) * 2, np.bool_)
        )
        for one, other in self._named_pairs:
            if one in fields and other in fields:
                pairing[fields[one], fields[other]] = pairing[fields[other], fields[one]] = True
        return pairing

    def by_name(self) -> tuple[list[str], Array]:
        """The features, and their weights by class, feature and MEAN or CERTAINTY."""
        names, slots = self._index.in_name_order()
        return list(map(str, names)), self._model.weights[:, _FIRST_ROW + slots]

    def pairs_among(self, names: Sequence[str]) -> tuple[list[str], Array]:
        """A regression's pairs of those features that have been learned, with their weights."""
        digests = np.array(list(map(_digest, names)), np.int64)
        ones, others = np.triu_indices(len(names), 1)
        weights = kernels.pair_weights(self._model, digests[ones] * digests[others])
        used = np.flatnonzero(weights[:, CERTAINTY])
        return [f"{names[ones[at]]} & {names[others[at]]}" for at in used], weights[used]

    @property
    def pair_count(self) -> int:
        return int(np.count_nonzero(self._model.pairs[:, MEAN]))

    def get_state(self) -> State:
        names, slots = self._index.in_name_order()
        scaler = self._scaler.get_state()
        numbers = np.argsort(slots)[scaler["columns"]]
        order = np.argsort(numbers)
        pairs = self._model.pairs
        used = np.flatnonzero(np.logical_or(pairs[:, 0], pairs[:, 1]))
        return {
            "features": names,
            "weights": self._model.weights[:, np.append(range(_FIRST_ROW), _FIRST_ROW + slots)],
            "scaler": {"columns": numbers[order], "stats": scaler["stats"][order]},
            "pairs": {"places": used, "weights": pairs[used]},
            "running": self._model.running.copy(),
        }

    def set_state(self, state: State, bits: int) -> None:
        self._bound = None
        self._index = FeatureIndex(state["features"])
        self._scaler.set_state(state["scaler"])
        is_used = len(state["pairs"]["places"]) or len(self._model.pairs) > 1
        pairs = _no_pairs(bits if is_used else 0)
        pairs[state["pairs"]["places"]] = state["pairs"]["weights"]
        self._model = self._model._replace(
            weights=state["weights"].copy(), pairs=pairs, running=state["running"].copy()
        )


def _checked_pairs(interactions: Interactions) -> set[tuple[str, str]]:
    pairs = set()
    for pair in interactions or ():
        if isinstance(pair, str) or len(pair) != 2:
            raise ValueError(
                "`interactions` must be `pairs`, or a list of two columns each, such as [[app, os]]"
            )
        pairs.add((pair[0].casefold(), pair[1].casefold()))
    return pairs


@functools.lru_cache(1 << 17)
def _digest(name: str) -> int:
    """Odd, so that the product of two is as good a digest."""
    digest = hashlib.blake2b(name.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True) | 1


def _no_pairs(bits: int) -> Array:
    """Pairs lie all over the table, so on small pages each look-up would wait for its page."""
    if sys.platform != "linux" or not bits:
        return np.zeros((1 << bits, 2))
    memory = mmap.mmap(-1, 16 << bits, mmap.MAP_PRIVATE)
    with contextlib.suppress(OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory).reshape(-1, 2)
