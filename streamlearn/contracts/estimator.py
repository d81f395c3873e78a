"""What the host calls on a learner. Only `Estimator` is required, and none need be inherited."""

import inspect
from typing import Protocol, runtime_checkable

from streamlearn.aliases import State, X, Y
from streamlearn.contracts.batch import Batch, BatchResult
from streamlearn.contracts.description import Description


class Estimator(Protocol):
    def learn_one(self, x: X, y: Y) -> object: ...
    def predict_one(self, x: X) -> Y: ...


@runtime_checkable
class TakesBatches(Protocol):
    def predict_learn_batch(self, batch: Batch) -> BatchResult: ...


@runtime_checkable
class HasState(Protocol):
    def get_state(self) -> State: ...
    def set_state(self, state: State) -> None: ...


@runtime_checkable
class Exportable(Protocol):
    def state_for_export(self) -> State:
        """For `set_state`, with only what predicting needs."""


@runtime_checkable
class Describable(Protocol):
    def describe(self, top: int) -> Description: ...


class Detector(Protocol):
    """For `task: anomaly`. A higher score is stranger, on any scale."""

    def learn_one(self, x: X) -> object: ...
    def score_one(self, x: X) -> float: ...


def last_step(model: object) -> object:
    """Of a river pipeline. Anything else is its own."""
    while hasattr(model, "steps") and hasattr(model, "_last_step"):
        model = model._last_step
    return model


def takes_weights(model: object) -> bool:
    """A batch learner says so with an attribute, and river's models by an argument `w`."""
    if isinstance(model, TakesBatches) or hasattr(model, "takes_weights"):
        return bool(getattr(model, "takes_weights", False))
    learn_one = getattr(last_step(model), "learn_one", None)
    return learn_one is not None and "w" in inspect.signature(learn_one).parameters


def adjustable_options(model: object) -> set[str]:
    """The options that may change while a saved model is kept. River marks its own as mutable."""
    mutable = set(getattr(model, "_mutable_attributes", ()))
    return {*getattr(model, "adjustable", ()), *mutable, *(f"params.{name}" for name in mutable)}
