"""The host's encoding, for use outside a pipeline."""

from collections.abc import Mapping

import msgspec
import numpy as np

from streamlearn.aliases import Json, State, X
from streamlearn.config.settings import Settings
from streamlearn.contracts.batch import Input
from streamlearn.contracts.chunk import Chunk
from streamlearn.pipeline.encode import Encoders, EncodersState
from streamlearn.pipeline.read import Reader, ReaderState


class _EncoderState(msgspec.Struct):
    reader: ReaderState
    encoders: EncodersState


class Encoder:
    """Turns records into the `x` that a learner with this `input` is given in a pipeline.

    `features` are the keys of a config's `features` section.

    >>> encoder = Encoder("binary", columns={"note": "text"})
    >>> encoder.encode({"color": "red", "note": "Hi there"})
    {'color=red': 1, 'note:hi': 1, 'note:there': 1}
    """

    def __init__(self, input: Input = "raw", **features: Json) -> None:
        if input not in ("raw", "numeric", "binary"):
            raise ValueError(f"input must be raw, numeric or binary, not {input!r}")
        self.input = input
        self._features = features
        settings = Settings.model_validate(
            {"source": {}, "label": "\0", "learners": [{}], "features": features}
        )
        self._reader = Reader(settings)
        self._encoders = Encoders(settings.limits.features)

    def encode(self, record: Mapping[str, Json], learn: bool = True) -> X:
        """With `learn`, the encoder advances too. Raises ValueError for a bad record."""
        [rows] = self._reader.read(Chunk.of([record]))
        if rows.faults:
            raise ValueError(rows.faults[0])
        batches = self._encoders.encode(
            rows.table, np.array([True]), np.array([learn]), rows.columns, [self.input]
        )
        return next(batches[self.input].dicts())

    def get_state(self) -> State:
        state: State = _as_dicts(
            _EncoderState(self._reader.get_state(), self._encoders.get_state())
        )
        return state

    def set_state(self, state: State) -> None:
        typed = msgspec.convert(state, _EncoderState)
        self._reader.set_state(typed.reader)
        self._encoders.set_state(typed.encoders, self._reader.columns)

    # A pickle holds only the public state, so that the classes behind it are free to change.
    def __getstate__(self) -> State:
        return {"input": self.input, "features": self._features, "state": self.get_state()}

    def __setstate__(self, pickled: State) -> None:
        Encoder.__init__(self, pickled["input"], **pickled["features"])
        self.set_state(pickled["state"])


def _as_dicts(value: object) -> Json:
    """A plugin's state may hold no struct. `msgspec.to_builtins` would refuse the arrays."""
    if isinstance(value, msgspec.Struct):
        return {name: _as_dicts(getattr(value, name)) for name in value.__struct_fields__}
    if isinstance(value, dict):
        return {key: _as_dicts(item) for key, item in value.items()}
    return list(map(_as_dicts, value)) if isinstance(value, list) else value
