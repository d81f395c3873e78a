"""Checks `where` and the transforms, and finds the input fields that they need."""

import difflib
from collections.abc import Iterator, Mapping

from streamlearn.config.coherence import Trials
from streamlearn.config.document import Document, Place
from streamlearn.config.settings import Settings
from streamlearn.contracts.transform import BatchTransform
from streamlearn.expressions.expression import Expression
from streamlearn.text.folding import fold


class Derivation:
    def __init__(self, settings: Settings, trials: Trials, document: Document) -> None:
        self._settings = settings
        self._document = document
        self._source = trials.get(("source",))
        self._transforms = {
            place: trial for place, trial in trials.items() if place[0] == "transforms"
        }
        self._made: dict[str, Place] = {}
        self.has_record_transform = False
        self.needed_fields: dict[str, str] = {}
        self.where = self._check_where()
        for place, transform in self._transforms.items():
            self._check_transform(place, transform)
        if settings.weight and settings.weight not in self._made and not self.has_record_transform:
            self.needed_fields.setdefault(settings.weight, "weight")

    def _check_where(self) -> Expression | None:
        if self._settings.where is None:
            return None
        try:
            where = Expression(self._settings.where)
        except ValueError as error:
            self._document.complain(("where",), f"{error}.".replace("?.", "?"))
            return None
        if where.type == "category":
            self._document.complain(("where",), 'should be a condition, such as status == "paid".')
        self._check_reads(("where",), {name: where.place_of(name) for name in where.fields})
        return where

    def _check_transform(self, place: Place, transform: object) -> None:
        complain = self._document.complain
        settings = self._settings
        if not isinstance(transform, BatchTransform):
            self.has_record_transform = True
            if not hasattr(transform, "transform_one"):
                complain(
                    place, "the plugin's factory did not return a transform with `transform_one`."
                )
            return
        self._check_reads(place, transform.reads)
        if (
            transform.needs_time
            and settings.time is None
            and self._source
            and not self._source.has_times
        ):
            complain(place, "needs a top-level `time` field, to measure event time.")
        if transform.needs_positive_class and settings.label.positive is None:
            fix = "use `mean`" if not settings.task.has_classes else "set label.positive"
            complain(place, f"a rate is the share of the positive class, so {fix}.")
        if (
            transform.needs_numeric_label
            and settings.task.has_classes
            and settings.label.positive is None
        ):
            complain(place, "classes cannot be added up. Set label.positive, and use `rate`.")
        for name in transform.gives:
            if name in self._made:
                complain(
                    place,
                    f"transforms[{self._made[name][1]}] makes {name!r} too. Give one another name.",
                )
            if fold(name) in (
                fold(column or "") for column in (settings.label.column, settings.id, settings.time)
            ):
                complain(place, f"{name!r} is the name of the label, the id or the time.")
            self._made[name] = place

    def _check_reads(self, place: Place, reads: Mapping[str, str]) -> None:
        label = fold(self._settings.label.column)
        declared = set(map(fold, self._settings.features.columns))
        for name, where in reads.items():
            prefix = f"{where}: " if where else ""
            if name in self._made:
                continue
            if f"{fold(name)}.".startswith(f"{label}."):
                self._document.complain(
                    place,
                    f"{prefix}{name!r} is the label, which cannot be read. A window with `of: "
                    "label` uses only labels that are already known.",
                )
            elif (problem := self._mistaken(name, place)) and fold(name) not in declared:
                self._document.complain(place, prefix + problem)
            elif not self.has_record_transform:
                setting = "where" if place == ("where",) else f"transforms[{place[1]}]"
                self.needed_fields.setdefault(name, f"{setting}, {where}" if where else setting)

    def _mistaken(self, name: str, place: Place) -> str | None:
        """For a name that is surely meant for a derived column."""
        for other, transform in self._transforms.items():
            if (
                other != place
                and name in getattr(transform, "gives", ())
                and name not in transform.reads
            ):
                return f"{name!r} is made later, by transforms[{other[1]}]."
        longer = [made for made in self._made if "_" in made and "_" in name]
        if near := difflib.get_close_matches(name, longer, n=1, cutoff=0.85):
            return (
                f"nothing makes {name!r}. Did you mean {near[0]!r}? If it is an input field, list "
                "it in features.columns."
            )
        return None

    def notes(self) -> Iterator[str]:
        if self._settings.scale != "per_partition":
            return
        for place, transform in self._transforms.items():
            keys = getattr(transform, "keys", ()) if isinstance(transform, BatchTransform) else ()
            if keys is not None and not keys:
                yield (
                    f"With `scale: per_partition`, transforms[{place[1]}] covers its own "
                    "partition's events."
                )
