"""Keeps a scaler at the head of a pipeline from erasing categories and words."""

from typing import Any

from river import base


class SparingScaler(base.Transformer):
    """A category is 1 where it is present, so a scaler finds no spread in it, and would give 0."""

    def __init__(self, scaler: base.Transformer) -> None:
        self.scaler = scaler
        self._always_present: set[base.typing.FeatureName] | None = None

    def learn_one(self, x: dict[base.typing.FeatureName, Any]) -> None:
        present = set(x)
        self._always_present = (
            present if self._always_present is None else self._always_present & present
        )
        self.scaler.learn_one(x)

    def transform_one(
        self, x: dict[base.typing.FeatureName, Any]
    ) -> dict[base.typing.FeatureName, Any]:
        dense = x if self._always_present is None else self._always_present
        ones = {name: value for name, value in x.items() if value == 1 and name not in dense}
        return self.scaler.transform_one(x) | ones
