"""Warnings about a run that works, but probably not as its user meant."""

import logging
import unicodedata

from streamlearn.contracts.delivery import Chunk
from streamlearn.contracts.errors import quote, suggest
from streamlearn.contracts.text import fold
from streamlearn.engine.compatibility import warn_of_lacking
from streamlearn.engine.pipeline import Pipeline

log = logging.getLogger("streamlearn")
_ENOUGH_EVENTS = 1000


class Adviser:
    """Looks once the first events are in, again at each tenfold growth, and at the end."""

    def __init__(self, pipeline: Pipeline, is_seeded: bool) -> None:
        self._pipeline, self._start = pipeline, pipeline.ledger.counts["predicted"]
        self._trained = pipeline.reader.columns.in_use() if is_seeded else []
        self._fields: dict[str, str] = {}
        self._next_look, self._has_looked = 100, False
        self._classes_compared = 0

    def watch(self, chunk: Chunk) -> None:
        if not self._has_looked:
            self._fields |= {fold(name): name for name in chunk.records.fields[:1000]}
        if self._events() >= self._next_look:
            self._next_look = max(_ENOUGH_EVENTS, 10 * self._events())
            self.look(is_final=False)

    def _events(self) -> int:
        return self._pipeline.ledger.counts["predicted"] - self._start

    def look(self, is_final: bool) -> None:
        pipeline, settings = self._pipeline, self._pipeline.settings
        if not self._events():
            return
        self._warn_of_lookalike_classes()
        if is_final or self._events() >= _ENOUGH_EVENTS:
            pipeline.warn_of_unpredicted_classes(1 if is_final else 20)
        if self._has_looked:
            return
        self._has_looked = True
        warn_of_lacking(self._trained, self._fields)
        named = dict.fromkeys(settings.features.columns, "features.columns")
        named |= dict.fromkeys(pipeline.deployment.extras.include, "include")
        named |= pipeline.deployment.expectations().required
        if settings.label.join:
            named.pop(settings.label.column, None)
        for name, setting in named.items():
            if not any(f"{field}.".startswith(f"{fold(name)}.") for field in self._fields):
                hint = suggest(name, [quote(field)[1:-1] for field in self._fields.values()])
                log.warning(
                    "No record so far has the field %r, named in `%s`. %s", name, setting, hint
                )

    def _warn_of_lookalike_classes(self) -> None:
        names, first_by_look = self._pipeline.reader.classes.names, dict[str, str]()
        for number, name in enumerate(names):
            first = first_by_look.setdefault(
                unicodedata.normalize("NFKC", name).rstrip(".,;"), name
            )
            if first != name and number >= self._classes_compared:
                log.warning(
                    "The labels %s and %s look alike, but are learned as two classes. If they are "
                    "one, correct the data, or list the real classes in label.classes.",
                    *(quote(first), quote(name)),
                )
        self._classes_compared = len(names)
