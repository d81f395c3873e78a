"""Checks `where`, the transforms and the rules, and finds the input fields that they need."""

import difflib
from collections.abc import Iterator, Mapping

from streamlearn.config.bandit import ACTION, EXCLUDE, is_of_action
from streamlearn.config.coherence import Trials
from streamlearn.config.decisions import NEEDS_OTHERWISE, Decide
from streamlearn.config.document import Document, Place
from streamlearn.config.repartitions import repartitions
from streamlearn.config.settings import Settings
from streamlearn.config.table_uses import TableUses
from streamlearn.contracts.transform import BatchTransform
from streamlearn.expressions.expression import Expression
from streamlearn.text.folding import fold
from streamlearn.text.wording import suggest

OF_THE_ANSWER = ("score", "prediction")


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
        self.action_transforms: list[int] = []
        self.tables = TableUses(settings, document)
        self.where = self._condition(("where",), settings.where)
        if self.where:
            self._check_reads(("where",), _places_in(self.where), "where")
        for place, transform in self._transforms.items():
            self._check_transform(place, transform)
        if settings.label.join:
            self._condition(("label", "join", "withdraw"), settings.label.join.withdraw)
        if settings.decide and settings.bandit:
            self._check_exclusions(settings.decide)
        elif settings.decide:
            self._check_rules(settings.decide)
            self._check_hiding(settings.decide)
        if settings.weight in self._made and self._comes_of_action(settings.weight):
            document.complain(("weight",), "is the event's, so it cannot depend on the action.")
        if settings.weight and settings.weight not in self._made and not self.has_record_transform:
            self.needed_fields.setdefault(settings.weight, "weight")

    def _condition(self, place: Place, text: str | None) -> Expression | None:
        if text is None:
            return None
        try:
            condition = Expression(text)
        except ValueError as error:
            self._document.complain(place, f"{error}.".replace("?.", "?"))
            return None
        if condition.type == "category":
            self._document.complain(place, 'should be a condition, such as status == "paid".')
        return condition

    def _check_rules(self, decide: Decide) -> None:
        names = [rule.name for rule in decide.rules]
        if decide.rules and decide.otherwise is None and not self._settings.bandit:
            self._document.complain(("decide",), f"{NEEDS_OTHERWISE}.")
        for number, rule in enumerate(decide.rules):
            place: Place = ("decide", "rules", number)
            if rule.name in names[:number]:
                self._document.complain((*place, "name"), "an earlier rule has this name too.")
            if rule.let_through and rule.then not in decide.hiding_decisions:
                self._document.complain(
                    (*place, "let_through"), f"needs {rule.then!r} in decide.hides_outcome."
                )
            self._check_rule_reads((*place, "when"), rule.when)

    def _check_exclusions(self, decide: Decide) -> None:
        """To replace an action after the draw would make its probability untrue."""
        complain = self._document.complain
        self._check_rules(decide)
        for number, rule in enumerate(decide.rules):
            if rule.then != EXCLUDE:
                complain(
                    ("decide", "rules", number, "then"),
                    f"should be `{EXCLUDE}`: a bandit's rules say which actions may not be drawn.",
                )
        for key in sorted(decide.model_fields_set - {"rules"}):
            complain(("decide", key), "has no meaning with `task: bandit`.")

    def _check_rule_reads(self, place: Place, text: str) -> None:
        if (condition := self._condition(place, text)) is None:
            return
        settings = self._settings
        if settings.bandit and not set(OF_THE_ANSWER).isdisjoint(condition.fields):
            self._document.complain(place, f"the rules come before the draw. Use `{ACTION}`.")
        elif "score" in condition.fields and not settings.has_score:
            fix = "Set label.positive." if settings.task.has_classes else "Use `prediction`."
            self._document.complain(place, f"there is a `score` only for a positive class. {fix}")
        reads = {
            name: at for name, at in _places_in(condition).items() if name not in OF_THE_ANSWER
        }
        self._check_reads(place, reads, self._document.name_of(place))

    def _check_hiding(self, decide: Decide) -> None:
        complain = self._document.complain
        place: Place = ("decide", "hides_outcome")
        decisions = [rule.then for rule in decide.rules]
        for decision in decide.hiding_decisions:
            if decision == decide.otherwise:
                complain(place, f"{decision!r} is `otherwise`, whose outcomes the model needs.")
            elif decision not in decisions:
                complain(place, f"no rule decides {decision!r}. {suggest(decision, decisions)}")
        if decide.hiding_expression:
            self._check_rule_reads(place, decide.hiding_expression)
        if decide.let_through and not decide.hiding_decisions:
            complain(("decide", "let_through"), "needs the decisions that `hides_outcome` lists.")
        label = self._settings.label
        is_late = label.join or (label.delay and (label.delay.in_time or label.delay.amount > 1))
        if decide.hides_outcome and not is_late:
            complain(place, "needs labels that come later: set label.join, or label.delay.")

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
        use = transform.uses_table
        setting = self._document.name_of(place) if use else f"transforms[{place[1]}]"
        self._check_reads(place, transform.reads, setting)
        if any(map(self._comes_of_action, transform.reads)):
            self.action_transforms.append(int(place[1]))
            if transform.keys is not None and not (use or transform.learns_from_labels):
                complain(
                    place,
                    "would take in every action on offer, drawn or not. With `of: label`, it "
                    "takes in only those that were taken, as their rewards come.",
                )
        if use:
            self.tables.add(place, use)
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
            if settings.bandit and is_of_action(name):
                complain(place, f"{name!r} is the name of a bandit's action, or of its feature.")
            if fold(name) in (
                fold(column or "") for column in (settings.label.column, settings.id, settings.time)
            ):
                complain(place, f"{name!r} is the name of the label, the id or the time.")
            self._made[name] = place

    def _comes_of_action(self, name: str) -> bool:
        if self._settings.bandit is None:
            return False
        makers = [self._transforms["transforms", number] for number in self.action_transforms]
        prefixes = tuple(f"{use.prefix}_" for each in makers if (use := each.uses_table))
        is_made = any(name in each.gives for each in makers) or name.startswith(prefixes)
        return is_of_action(name) or is_made

    def _check_reads(self, place: Place, reads: Mapping[str, str], setting: str) -> None:
        label = fold(self._settings.label.column)
        declared = set(map(fold, self._settings.features.columns))
        for name, where in reads.items():
            prefix = f"{where}: " if where else ""
            at_its_line = None if fold(name) in declared else self._document.name_of(place)
            if name in self._made or self.tables.makes(name, at_its_line):
                continue
            if self._settings.bandit and place != ("where",) and is_of_action(name):
                if name.lower() != ACTION and not self._settings.bandit.field:
                    self._document.complain(place, f"{prefix}fixed actions have no features.")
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
                self.needed_fields.setdefault(name, f"{setting}, {where}" if where else setting)

    def _mistaken(self, name: str, place: Place) -> str | None:
        """For a name that is surely meant for a derived column."""
        if self._settings.bandit and name == "prediction" and place != ("where",):
            return f"a bandit's action is called `{ACTION}`."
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
        if self._settings.scale == "shared":
            for stop in repartitions(list(self._transforms.values()))[1:]:
                names = ", ".join(f"transforms[{number}]" for number in stop.transforms)
                yield (
                    f"Events are repartitioned by {' and '.join(stop.key)} for {names}."
                    if stop.key
                    else f"Every event passes through one partition for {names}, with no key."
                )
        if self._settings.scale != "per_partition":
            return
        for place, transform in self._transforms.items():
            keys = getattr(transform, "keys", ()) if isinstance(transform, BatchTransform) else ()
            if keys is not None and not keys:
                yield (
                    f"With `scale: per_partition`, transforms[{place[1]}] covers its own "
                    "partition's events."
                )


def _places_in(expression: Expression) -> dict[str, str]:
    return {name: expression.place_of(name) for name in expression.fields}
