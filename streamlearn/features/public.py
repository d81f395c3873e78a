"""The host's encoding, for use outside a pipeline."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamlearn.contracts.arrays import State
from streamlearn.contracts.batch import Input
from streamlearn.contracts.delivery import Chunk
from streamlearn.features.encoding import Encoders
from streamlearn.features.reading import Reader
from streamlearn.settings import Settings


class Encoder:
    """Turns records into the `x` that a learner with this `input` is given in a pipeline.

    `features` are the keys of a config's `features` section.

    >>> encoder = Encoder("binary", columns={"note": "text"})
    >>> encoder.encode({"color": "red", "note": "Hi there"})
    {'color=red': 1, 'note:hi': 1, 'note:there': 1}
    """

    def __init__(self, input: Input = "raw", **features: Any) -> None:
        if input not in ("raw", "numeric", "binary"):
            raise ValueError(f"input must be raw, numeric or binary, not {input!r}")
        self.input = input
        settings = Settings.model_validate(
            {"source": {}, "label": "\0", "learners": [{}], "features": features}
        )
        self._reader, self._encoders = Reader(settings), Encoders(settings.limits.features)

    def encode(self, record: Mapping[str, Any], learn: bool = True) -> dict[str, Any]:
        """With `learn`, the encoder advances too. Raises ValueError for a bad record."""
        [rows] = self._reader.read(Chunk.of([record]))
        if rows.faults:
            raise ValueError(rows.faults[0])
        flags = np.array([True]), np.array([learn])
        batches = self._encoders.encode(rows.table, *flags, self._reader.columns, [self.input])
        return next(batches[self.input].dicts())

    def get_state(self) -> State:
        return {"reader": self._reader.get_state(), "encoders": self._encoders.get_state()}

    def set_state(self, state: State) -> None:
        self._reader.set_state(state["reader"])
        self._encoders.set_state(state["encoders"], self._reader.columns)
