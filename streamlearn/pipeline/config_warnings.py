"""Warnings about a run that works, but probably not as its user meant."""

import itertools
import logging
from collections.abc import Iterable

from streamlearn.config.settings import NO_LABEL
from streamlearn.contracts.chunk import Chunk
from streamlearn.pipeline.answers import learner_key
from streamlearn.pipeline.pipeline import Pipeline
from streamlearn.text.folding import fold
from streamlearn.text.wording import quote, suggest

log = logging.getLogger("streamlearn")
_ENOUGH_EVENTS = 1000
_MANY_CLASSES = 90


class ConfigWarnings:
    """Looks once the first events are in, again at each tenfold growth, and at the end."""

    def __init__(self, pipeline: Pipeline, is_seeded: bool) -> None:
        self._pipeline = pipeline
        self._start = pipeline.counts.predicted
        self._trained = pipeline.columns.in_use() if is_seeded else []
        self._fields: dict[str, str] = {}
        self._next_look = 100
        self._has_looked = False

    def watch(self, chunk: Chunk) -> None:
        if not self._has_looked:
            self._fields |= {fold(name): name for name in chunk.records.fields}
        if self._events() >= self._next_look:
            self._next_look = max(_ENOUGH_EVENTS, 10 * self._events())
            self.look(is_final=False)

    def _events(self) -> int:
        return self._pipeline.counts.predicted - self._start

    def look(self, is_final: bool) -> None:
        pipeline = self._pipeline
        settings = self._pipeline.deployment.settings
        if is_final and pipeline.schedule.join:
            pipeline.schedule.join.warn(is_final=True)
        if not self._events():
            return
        if (
            len(pipeline.classes) >= max(_MANY_CLASSES, 0.8 * pipeline.counts.learned)
            and not settings.label.classes
        ):
            log.warning(
                "The label %r has a new class on most rows. Is it an id, or a number to predict "
                "with `task: regression`?",
                settings.label.column,
            )
        if is_final or self._events() >= _ENOUGH_EVENTS:
            self._warn_of_unpredicted_classes(1 if is_final else 20)
            for problem in pipeline.derive.problems():
                log.warning("%s", problem)
        if self._has_looked:
            if is_final and not (pipeline.counts.scored or settings.label.join):
                self._warn_of_no_labels()
            return
        self._has_looked = True
        warn_of_lacking(self._trained, self._fields)
        named = dict.fromkeys(settings.features.columns, "features.columns")
        named |= dict.fromkeys(pipeline.deployment.extras.named_fields, "include")
        named |= pipeline.deployment.expectations().required
        # Labels may begin long after the events do.
        if settings.label.join or pipeline.counts.scored or not is_final:
            named.pop(settings.label.column, None)
        present = {
            part
            for field in self._fields
            for part in itertools.accumulate(field.split("."), "{}.{}".format)
        }
        present |= set(map(fold, pipeline.columns.derived))
        if settings.bandit and settings.bandit.reads_outcomes:
            present |= {name.removeprefix("fields.") for name in present}
        for name, setting in named.items():
            if fold(name) not in present:
                self._warn_of_absent(name, setting)

    def _warn_of_no_labels(self) -> None:
        settings = self._pipeline.deployment.settings
        if settings.label.column != NO_LABEL and not settings.label.delay:
            self._warn_of_absent(settings.label.column, "label", "a value in the field")

    def _warn_of_absent(self, name: str, setting: str, what: str = "the field") -> None:
        others = [
            quote(spelling)[1:-1] for key, spelling in self._fields.items() if key != fold(name)
        ]
        hint = "" if fold(name) in self._fields else suggest(name, others)
        log.warning("No record so far has %s %r, named in `%s`. %s", what, name, setting, hint)

    def _warn_of_unpredicted_classes(self, at_least: int) -> None:
        pipeline = self._pipeline
        label = pipeline.deployment.settings.label
        unset = [
            f"label.{key}" for key in ("positive", "alert_rate") if getattr(label, key) is None
        ]
        advice = f" For a rare class, set {' and '.join(unset)}." if unset else ""
        for name in pipeline.names:
            card = pipeline.score.scoreboard.cards()[learner_key(name)]
            for number, count in card.never_predicted(at_least):
                log.warning(
                    "%r has never predicted the class %s, which has occurred %d times.%s",
                    name,
                    quote(pipeline.classes.names[number]),
                    count,
                    advice,
                )


def warn_of_lacking(trained: Iterable[str], fields: Iterable[str]) -> None:
    present = set(map(fold, fields))
    if lacking := [quote(name) for name in trained if fold(name) not in present]:
        log.warning(
            "The model was trained on columns that these events lack: %s.", ", ".join(lacking)
        )
