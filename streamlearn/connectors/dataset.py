"""The data sets that ship inside river."""

import itertools
from collections.abc import Iterator

from streamlearn.aliases import JsonObject, X, Y
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.context import Context
from streamlearn.contracts.source import Source
from streamlearn.text.wording import suggest

# Only those in river's wheel: the others download when they are read.
_BUNDLED = {
    "airline_passengers": "AirlinePassengers",
    "bananas": "Bananas",
    "chick_weights": "ChickWeights",
    "image_segments": "ImageSegments",
    "phishing": "Phishing",
    "trump_approval": "TrumpApproval",
    "water_flow": "WaterFlow",
}


class DatasetSource(Source):
    """A data set that ships inside river, with its target in the field `label`.

    Parameters
    ----------
    name
        One of phishing, bananas, image_segments, trump_approval, chick_weights,
        airline_passengers and water_flow.
    """

    def __init__(self, name: str) -> None:
        by_letters = {key.replace("_", ""): key for key in _BUNDLED}
        if (letters := "".join(filter(str.isalpha, name.lower()))) not in by_letters:
            raise ValueError(
                f"`name`: river bundles no data set {name!r}. {suggest(name, _BUNDLED)}"
            )
        self.name = by_letters[letters]

    def identity(self) -> JsonObject:
        return {"name": self.name}

    def open(self, context: Context, position: int | None) -> None:
        from river import datasets

        dataset = getattr(datasets, _BUNDLED[self.name])()
        self._done = position or 0
        self._size = dataset.n_samples
        self._limits = context.expected.limits
        self._rows: Iterator[tuple[X, Y]] = itertools.islice(dataset, self._done, None)

    def read(self, limit: int, wait: float) -> Chunk | None:
        records = [{**x, "label": y} for x, y in itertools.islice(self._rows, limit)]
        origins = [f"{self.name}:{self._done + row}" for row in range(len(records))]
        self._done += len(records)
        return Chunk.of(records, self._done, origins, self._limits) if records else None

    def progress(self) -> float:
        return float(self._done / self._size)
