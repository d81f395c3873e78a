"""A base for river regressors whose one implementation is a batch method."""

import abc
import math
from collections.abc import Mapping
from typing import Literal

import numpy as np
from river import base

from streamlearn.aliases import X
from streamlearn.contracts.batch import Batch, BatchResult, as_example

Loss = Literal["squared", "huber"] | Mapping[str, float]
"""For a regressor's option `loss`. The mapping is `{"quantile": 0.9}`."""


class BatchRegressor(base.Regressor):
    """Derives river's methods from `predict_learn_batch`.

    >>> class CountsCells(BatchRegressor):
    ...     def predict_learn_batch(self, batch):
    ...         return BatchResult(predictions=np.diff(batch.indptr))
    >>> CountsCells().predict_one({"size": 2.0, "color": "red"})
    2.0
    """

    never_raises = False
    """Spares the host from keeping a copy to go back to. If it does raise, the run stops."""
    is_thread_safe = False
    """If it shares nothing with other objects, the host may run it beside another learner."""
    takes_weights = False
    """Whether `predict_learn_batch` heeds `batch.weights`."""

    quantile: float | None = None
    """If it predicts a quantile and not the mean. It is then judged by the pinball loss."""

    def use_loss(self, loss: Loss) -> None:
        """Checks the option, and sets `quantile` from it."""
        if isinstance(loss, Mapping) and list(loss) == ["quantile"] and 0 < loss["quantile"] < 1:
            self.quantile = float(loss["quantile"])
        elif loss not in ("squared", "huber"):
            raise ValueError(
                "`loss` must be squared, huber, or a quantile between 0 and 1 such as "
                f"{{quantile: 0.9}}, not {loss!r}"
            )

    @abc.abstractmethod
    def predict_learn_batch(self, batch: Batch) -> BatchResult:
        """Predict, then learn, each row in turn. A prediction of NaN means no answer yet."""

    def learn_one(self, x: X, y: float, w: float = 1.0) -> None:
        if not math.isfinite(y):
            raise ValueError(f"the target must be a finite number, not {y}")
        if w > 0:
            self.predict_learn_batch(as_example(Batch.of_record(x), np.array([y], np.float64), w))

    def predict_one(self, x: X) -> float:
        """0 while there is no answer, as with river's own regressors."""
        predictions = self.predict_learn_batch(Batch.of_record(x)).predictions
        return 0.0 if predictions is None or np.isnan(predictions[0]) else float(predictions[0])

    def explain_one(self, x: X) -> dict[str, float]:
        """How far each feature raises the prediction."""
        row = Batch.of_record(x).changed(explain=True)
        pushes = self.predict_learn_batch(row).contributions
        if pushes is None:
            return {}
        return dict(zip([feature.name for feature in row.features], pushes.tolist(), strict=True))
