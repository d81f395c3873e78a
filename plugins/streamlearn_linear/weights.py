"""A linear model's weights, and the way a batch reaches them."""

import functools
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from streamlearn import Array, Batch, Feature, FeatureIndex, Scaler, State
from streamlearn_linear import kernels
from streamlearn_linear.kernels import MEAN, MOST_PAIRS

Interactions = Literal["pairs"] | Sequence[Sequence[str]] | None
# After the bias comes a row that stays zero, for any feature that has not been learned.
_FIRST_ROW = 2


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


class Weights:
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
        self._model = kernels.Model(
            np.zeros((1, _FIRST_ROW, 2)),
            np.zeros((1 << bits if interactions else 1, 2)),
            np.zeros(1, kernels.RUNNING),
            is_regression,
            priors.bias,
            priors.pair,
            priors.drift,
        )

    def run(self, batch: Batch) -> kernels.Answers:
        slots = self._index.lookup(batch)
        width = max(1, len(batch.classes))
        self._make_room(width)
        is_number = np.array([own.type == "number" for own in batch.features], np.bool_)
        values = batch.values
        if is_number.any():
            values = self._scaler.apply(
                batch, np.where(is_number, slots, -1).astype(np.int32)
            ).values
            values = np.where((is_number & (slots < 0)).take(batch.indices), 0.0, values)
        features = np.zeros(len(slots), kernels.FEATURE)
        by_type = {"number": self._priors.number, "token": self._priors.token}
        features["prior"] = [by_type.get(own.type, self._priors.category) for own in batch.features]
        features["row"] = _FIRST_ROW + slots
        rows = kernels.Rows(
            batch.indptr,
            batch.indices,
            values,
            batch.learn,
            batch.labels.astype(np.float64),
            np.zeros(0) if batch.weights is None else batch.weights,
            features,
            self._pair_up(batch.features, features),
        )
        room = kernels.Room(
            np.empty(MOST_PAIRS, np.int64),
            np.empty(MOST_PAIRS),
            np.empty(MOST_PAIRS),
            np.empty((MOST_PAIRS, 2), np.int64),
            np.empty(width),
            np.empty(width),
        )
        answers = kernels.Answers(
            np.empty((len(batch), width)), np.zeros(len(values) * batch.explain)
        )
        run = kernels.regress if self._model.is_regression else kernels.classify
        run(rows, self._model, room, answers)
        return answers

    def _make_room(self, width: int) -> None:
        weights = self._model.weights
        missing = _FIRST_ROW + len(self._index) - weights.shape[1]
        if missing > 0 or width > len(weights):
            extra = missing + weights.shape[1] // 2 if missing > 0 else 0
            grown = np.pad(weights, ((0, max(0, width - len(weights))), (0, extra), (0, 0)))
            self._model = self._model._replace(weights=grown)

    def _pair_up(self, named: Sequence[Feature], features: Array) -> Array:
        """Fills in the features' fields and digests, and returns which fields interact."""
        if not (self._pairs_all or self._named_pairs):
            return np.zeros((0, 0), np.bool_)
        wanted = {name for pair in self._named_pairs for name in pair}
        fields: dict[str, int] = {}
        features["field"] = [
            fields.setdefault(own.column.casefold(), len(fields))
            if own.column.casefold() in wanted or (self._pairs_all and own.type != "token")
            else -1
            for own in named
        ]
        features["digest"] = [_digest(own.name) for own in named]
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

    def set_state(self, state: State) -> None:
        self._index = FeatureIndex(state["features"])
        self._scaler.set_state(state["scaler"])
        pairs = np.zeros(self._model.pairs.shape)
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
    found = hashlib.blake2b(name.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(found, "little", signed=True) | 1
