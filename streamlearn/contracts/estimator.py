"""What the host calls on a learner. Only `Estimator` is required, and none need be inherited."""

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
class Describable(Protocol):
    def describe(self, top: int) -> Description: ...
