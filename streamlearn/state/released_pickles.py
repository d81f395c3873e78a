"""Stand-ins for the public classes that a learner's pickle from an earlier release may hold."""

from types import SimpleNamespace

import numpy as np

from streamlearn.aliases import State
from streamlearn.pipeline.encoder import Encoder
from streamlearn.state.format_2 import public_state
from streamlearn.toolkit.clock import Clock

_TERM_TYPES = {4: "category", 5: "item", 7: "token"}


class Format2Clock(Clock):
    def __setstate__(self, pickled: State) -> None:
        Clock.__init__(self, pickled["_tolerance"])
        self.set_state(Clock.state_at(pickled["_memory"]["latest"][0]))
        self.__class__ = Clock  # type: ignore[assignment]


class Format2Encoder(Encoder):
    def __setstate__(self, pickled: State) -> None:
        super().__setstate__(pickled | {"state": public_state(pickled["state"])})
        self.__class__ = Encoder  # type: ignore[assignment]


class Attributes(SimpleNamespace):
    """Any of format 1's private classes."""

    def __setstate__(self, pickled: State) -> None:
        # pydantic keeps a model's fields one level down.
        vars(self).update(pickled.get("__dict__", pickled))


class Format1Encoder(Format2Encoder):
    def __setstate__(self, pickled: State) -> None:
        reader = pickled["_reader"]
        encoders = pickled["_encoders"]
        state = {
            "reader": _reader_state(reader),
            "encoders": {
                "vocabulary": _vocabulary_state(encoders._vocabulary),
                "numeric": _scaler_state(encoders._stages["numeric"]),
                "binary": _binner_state(encoders._stages["binary"]),
            },
        }
        features = vars(reader._settings.features)
        super().__setstate__({"input": pickled["input"], "features": features, "state": state})


def _reader_state(reader: Attributes) -> State:
    columns = reader.columns
    return {
        "columns": {
            "names": columns.names,
            "types": columns.types,
            "spellings": columns._spellings,
        }
    }


def _vocabulary_state(vocabulary: Attributes) -> State:
    groups = [
        [column, _TERM_TYPES[kind], {key: feature.value for key, feature in terms.items()}]
        for (column, kind), terms in vocabulary._terms.items()
    ]
    return {"groups": groups}


def _scaler_state(scaler: Attributes) -> State:
    return {"columns": np.arange(len(scaler._stats)), "stats": scaler._stats}


def _binner_state(binner: Attributes) -> State:
    count = len(binner._trees)
    counts = binner._counts[:count]
    is_held = np.arange(binner._samples.shape[2]) < counts[:, :, None]
    return {
        "columns": list(binner._trees),
        "edges": binner._edges[:count],
        "counts": counts,
        "samples": binner._samples[:count][is_held],
    }
