"""Lets river's classification trees take categories that nobody has listed for them."""

import inspect
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

from river import base

from streamlearn import X, Y


class CategoryAware(base.Classifier):
    """River's compiled trees take only numbers, unless `nominal_attributes` is set from the start.

    So the first record learned decides. If it holds strings, the model is built again with their
    names. If not, the compiled model stays, and a later string becomes a feature of value 1.
    """

    _is_string: Mapping[str, bool] = MappingProxyType({})
    """Of each column's first value."""

    def __init__(self, model: Any, build: Callable[[list[str]], Any]) -> None:
        self.model = model
        self.build = build
        self._takes_strings: bool | None = None

    @property
    def _multiclass(self) -> bool:
        return bool(self.model._multiclass)

    @property
    def takes_weights(self) -> bool:
        return "w" in inspect.signature(self.model.learn_one).parameters

    def _usable(self, x: X) -> X:
        if self._takes_strings:
            # A leaf fails on a string in a column that it knows as a number.
            first = self._is_string
            return {
                key if first.get(key, is_string) == is_string else f"{key} (retyped)": value
                for key, value in x.items()
                for is_string in [isinstance(value, str)]
            }
        if {float, bool}.issuperset(map(type, x.values())):
            return x
        return dict((f"{k}={v}", 1.0) if isinstance(v, str) else (k, v) for k, v in x.items())

    def learn_one(self, x: X, y: Y, **weight: float) -> None:
        if self._takes_strings is None:
            names = sorted(name for name, value in x.items() if isinstance(value, str))
            self._takes_strings = bool(names)
            self.model = self.build(names) if names else self.model
        if self._takes_strings and not x.keys() <= self._is_string.keys():
            self._is_string = {k: isinstance(v, str) for k, v in x.items()} | dict(self._is_string)
        self.model.learn_one(self._usable(x), y, **weight)

    def predict_proba_one(self, x: X, **kwargs: object) -> dict[Y, float]:
        return self.model.predict_proba_one(self._usable(x))  # type: ignore[no-any-return]
