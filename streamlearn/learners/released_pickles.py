"""Opens the `Encoder` in a format 1 pickle, which holds that release's private classes."""

from types import SimpleNamespace

import numpy as np

from streamlearn.aliases import State
from streamlearn.features.encoder import Encoder

_PRIVATE_MODULES = {
    f"streamlearn.features.{name}"
    for name in (
        "binning",
        "columns",
        "encoding",
        "labels",
        "reading",
        "scaling",
        "vocabulary",
        "words",
    )
} | {"streamlearn.settings"}
_TERM_TYPES = {4: "category", 5: "item", 7: "token"}


def stand_in(module: str) -> type | None:
    """What to unpickle in place of a class from this module, if the module is gone."""
    if module == "streamlearn.features.public":
        return _ReleasedEncoder
    return _Attributes if module in _PRIVATE_MODULES else None


class _Attributes(SimpleNamespace):
    def __setstate__(self, pickled: State) -> None:
        # pydantic keeps a model's fields one level down.
        vars(self).update(pickled.get("__dict__", pickled))


class _ReleasedEncoder(Encoder):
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
        self.__class__ = Encoder  # type: ignore[assignment]


def _reader_state(reader: _Attributes) -> State:
    columns = reader.columns
    return {
        "columns": {
            "names": columns.names,
            "types": columns.types,
            "spellings": columns._spellings,
        },
        "classes": {"values": [], "seen": [], "numbers": {}},
    }


def _vocabulary_state(vocabulary: _Attributes) -> State:
    groups = [
        [column, _TERM_TYPES[kind], {key: feature.value for key, feature in terms.items()}]
        for (column, kind), terms in vocabulary._terms.items()
    ]
    return {"groups": groups, "rows": vocabulary._rows}


def _scaler_state(scaler: _Attributes) -> State:
    return {"columns": np.arange(len(scaler._stats)), "stats": scaler._stats}


def _binner_state(binner: _Attributes) -> State:
    count = len(binner._trees)
    counts = binner._counts[:count]
    is_held = np.arange(binner._samples.shape[2]) < counts[:, :, None]
    return {
        "columns": list(binner._trees),
        "edges": binner._edges[:count],
        "counts": counts,
        "samples": binner._samples[:count][is_held],
    }
