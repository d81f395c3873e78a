"""Balanced Winnow with a margin and calibrated probabilities."""

import math
from collections.abc import Mapping

import numpy as np

from streamlearn import Array, ClassWeight, Description, Finding, State
from streamlearn_winnow import balanced_kernels as kernels
from streamlearn_winnow.base import WinnowBase, strongest

_GRID = 2.0**20
_FIRST_SLOPE = 10.0
_WINNOWED_BELOW = 0.05


class BalancedWinnow(WinnowBase):
    """Winnow with a weight for and a weight against each class, so it needs no feature count.

    The score is (for - against) / (for + against). It learns whenever the true class leads by
    no more than a margin.

    Parameters
    ----------
    promotion
        The factor by which an update moves a weight. Larger adapts faster, and is noisier.
    margin
        The lead, from 0 to 1, below which a right answer is still learned from.
    max_weight
        No weight grows past this or falls below its inverse, so that each can recover from drift.
    class_weight
        `balanced`, or a weight for each class, which multiplies its odds and enlarges its updates.

    Examples
    --------
    >>> model = BalancedWinnow()
    >>> for _ in range(5):
    ...     model.learn_one({"color": "red"}, "stop")
    ...     model.learn_one({"color": "green"}, "go")
    >>> model.predict_one({"color": "green"})
    'go'
    """

    adjustable = ("promotion", "margin", "max_weight", "class_weight")

    def __init__(
        self,
        promotion: float = 1.1,
        margin: float = 0.1,
        max_weight: float = 1000.0,
        class_weight: ClassWeight = None,
    ) -> None:
        if not 1.001 <= promotion <= 100:
            raise ValueError(f"`promotion` must be from 1.001 to 100, not {promotion}")
        if not 0 <= margin < 1:
            raise ValueError(f"`margin` must be at least 0 and below 1, not {margin}")
        if not promotion <= max_weight <= 100_000:
            raise ValueError(f"`max_weight` must be from `promotion` to 100000, not {max_weight}")
        super().__init__(blank=np.int32(0))
        self.check_class_weight(class_weight)
        self.promotion = promotion
        self.margin = margin
        self.max_weight = max_weight
        self.class_weight = class_weight
        bound = int(math.log(max_weight, promotion))
        weights = np.rint([promotion**e * _GRID for e in range(-bound, bound + 1)]) / _GRID
        self._powers = np.column_stack((weights - weights[::-1], weights + weights[::-1]))
        self._fit = np.zeros(kernels.FIT_SIZE)
        self._fit[[kernels.MARGIN, kernels.SLOPE]] = margin, _FIRST_SLOPE
        self._fit[kernels.IS_BALANCED] = class_weight == "balanced"
        self._per_class = np.zeros((2, 0))

    def on_new_class(self) -> None:
        known = self._per_class.shape[1]
        count = len(self.classes)
        self._per_class = np.hstack((self._per_class, np.tile([[0.0], [1.0]], count - known)))
        if count == 3:
            self._table = np.hstack((-self._table, self._table))
        if count >= 3:
            self._table = np.pad(self._table, ((0, 0), (0, 1)))

    def _weigh_classes(self) -> None:
        if self.class_weight and isinstance(self.class_weight, Mapping):
            self._per_class[kernels.WEIGHT] = self.class_weights(self.class_weight)

    def _run_one(self, slots: Array, label: int, probabilities: Array) -> int:
        self._weigh_classes()
        return kernels.one(
            slots, label, self._table, self._powers, self._fit, self._per_class, probabilities
        )

    def _run_batch(self, rows: tuple[Array, ...], out: tuple[Array, Array, Array]) -> None:
        self._weigh_classes()
        _, _, _, slots, _ = rows
        active = np.empty(len(slots) + 1, np.int32)
        kernels.many(rows, self._table, self._powers, self._fit, self._per_class, active, out)

    def describe(self, top: int = 10) -> Description:
        names, exponents = self._rows_by_name()
        net = self._powers[exponents + len(self._powers) // 2, 0]
        if net.shape[1] == 1:
            net = np.hstack((-net, net))[:, : len(self.classes)]
        net = np.maximum(net, 0)
        strength = net.max(axis=1, initial=0)
        faded = int((strength <= _WINNOWED_BELOW * strength.max(initial=0)).sum())
        return Description(
            f"{len(names)} features, {faded} winnowed away",
            [
                Finding(str(names[r]), self.classes[c], float(net[r, c]))
                for r, c in strongest(net, top)
            ],
        )

    def get_state(self) -> State:
        counts = self._per_class[kernels.COUNT].copy()
        return super().get_state() | {"fit": self._fit.copy(), "counts": counts}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self._fit[kernels.SLOPE :] = state["fit"][kernels.SLOPE :]
        self._per_class = np.stack((state["counts"], np.ones(len(self.classes))))

    def on_adjusted(self, previous: Mapping[str, float]) -> None:
        """The table holds powers of `promotion`, up to `max_weight`."""
        ratio = math.log(previous.get("promotion", self.promotion), self.promotion)
        bound = len(self._powers) // 2
        self._table = np.clip(np.rint(self._table * ratio), -bound, bound).astype(np.int32)
