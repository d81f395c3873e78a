"""Checks that involve more than one setting."""

import fnmatch
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from streamlearn.config.bandit import ACTION
from streamlearn.config.document import Place
from streamlearn.config.repartitions import repartitions
from streamlearn.config.settings import Settings
from streamlearn.contracts.sink import Sink
from streamlearn.contracts.source import Followed, HostedSource, Partitioned, Shareable, Source
from streamlearn.text.folding import class_key, fold
from streamlearn.text.wording import suggest

Problems = Iterator[tuple[Place, str]]
Trials = Mapping[Place, Any]
"""One instance of each component, by the place of its section."""
LABEL_SOURCE: Place = ("label", "join", "source")


def of_labels(settings: Settings) -> Problems:
    label = settings.label
    join = settings.label.join
    named: dict[Place, str | None] = {("label", "positive"): label.positive}
    if join:
        named |= {("label", "join", key): getattr(join, key) for key in ("value", "otherwise")}
    given = {place: text for place, text in named.items() if text is not None}
    if not settings.task.has_classes:
        for key in ("positive", "classes", "threshold", "alert_rate"):
            if getattr(label, key) is not None:
                yield ("label", key), f"has no meaning with `task: {settings.task}`."
        for place, text in given.items():
            if not text.lstrip("+-").replace(".", "", 1).isdecimal():
                yield place, f"should be a number, with `task: {settings.task}`."
    elif join and join.settle == "sum":
        yield ("label", "join", "settle"), "adds numbers up, so it needs a regression or a bandit."
    elif label.classes is not None:
        allowed = set(map(class_key, label.classes))
        if len(allowed) < 2 or (label.positive is not None and len(allowed) > 2):
            yield ("label", "classes"), "should list two classes, or more without `positive`."
        for place, text in given.items():
            if class_key(text) not in allowed:
                yield place, f"{text!r} is not in label.classes. {suggest(text, label.classes)}"
    elif label.positive is not None and len(set(map(class_key, given.values()))) > 2:
        yield ("label", "positive"), "should be either `join.value` or `join.otherwise`."
    for key in ("threshold", "alert_rate"):
        if getattr(label, key) is not None and label.positive is None:
            yield ("label", key), "applies to `score`, so it needs label.positive."
    if label.threshold is not None and label.alert_rate is not None:
        yield ("label", "alert_rate"), "takes the place of `threshold`. Remove one of them."
    if not settings.task.is_supervised and label.positive is None:
        yield ("label",), "needs `positive`, the class that marks an anomaly. Or leave `label` out."
    if join and label.delay is not None:
        yield ("label", "delay"), "back-tests a labelled file, so it cannot be used with `join`."
    if join and join.value is not None and join.otherwise is None and settings.task.is_supervised:
        yield (
            ("label", "join", "value"),
            f"makes every label {join.value!r}, which is all that the model would ever predict. "
            "Set `otherwise` to what no label means, with a `wait`.",
        )
    if join and settings.id is None:
        yield ("label", "join"), "needs a top-level `id`, by which labels find their events."
    for key in ("id", "time", "weight"):
        if (name := getattr(settings, key)) and fold(name) == fold(label.column):
            yield (key,), "cannot be the label's column."


def of_bandit(settings: Settings) -> Problems:
    bandit = settings.bandit
    label = settings.label
    if bandit is None:
        if settings.task.has_actions:
            yield ("task",), "needs a `bandit` section, such as {actions: [banner, coupon]}."
        return
    if not settings.task.has_actions:
        yield ("bandit",), "needs `task: bandit`."
    if bandit.simulate and label.join:
        yield ("bandit", "simulate"), "needs each label in its event. Use label.delay for `join`."
    if not (label.join or bandit.simulate or bandit.logged):
        yield (
            ("label",),
            "a reward comes after its action is drawn, so set label.join. For a file of past "
            "events, set bandit.logged, or bandit.simulate if the label is the right action.",
        )
    if isinstance(bandit.actions, list):
        exact = ACTION in map(fold, settings.features.case_sensitive)
        keys = [class_key(str(name), exact) for name in bandit.actions]
        for number, name in enumerate(bandit.actions):
            if keys.index(keys[number]) < number:
                yield ("bandit", "actions", number), f"{name!r} is listed twice."
    taken = [label.column, settings.id, settings.time]
    for setting, name in bandit.named_fields().items():
        if fold(name) in (fold(other) for other in taken if other):
            yield tuple(setting.split(".")), f"the config has another use for {name!r}."
        taken.append(name)


def of_delivery(settings: Settings, trials: Trials) -> Problems:
    source: Source = trials["source",]
    labels = trials.get(LABEL_SOURCE)
    sinks = _sinks(trials)
    for place, side in ((("source",), source), (LABEL_SOURCE, labels)):
        if side and side.needs_state and settings.state is None:
            yield place, "this source needs checkpoints. Add `state: {path: state}`."
            break
    if problem := HostedSource(source).cannot_lead():
        yield ("source",), problem
    label = settings.label
    span = label.join.wait if label.join else label.delay
    has_times = source.has_times and (
        not labels or labels.has_times or bool(label.join and label.join.time)
    )
    if settings.time is None and not has_times and (labels or (span and span.in_time)):
        why = "to merge events with labels" if labels else "to measure a wait in event time"
        yield ("label", "join" if label.join else "delay"), f"needs a top-level `time` field {why}."
    for one, other in ((source, labels), (labels, source)) if labels else ():
        if problem := HostedSource(one).cannot_merge(other):
            yield LABEL_SOURCE, problem
    if getattr(source, "order", None) == "time" and settings.time is None:
        yield ("source", "order"), "needs a top-level `time` field to sort by."
    if settings.runs_as_copies:
        yield from _of_workers(settings, source, sinks)
    elif settings.guarantee == "exactly_once" and (problem := why_not_exact(settings, trials)):
        yield ("guarantee",), f"exactly_once is out of reach, because {problem}."
    if HostedSource(source).only_takes_posts or (settings.http and settings.http.ingest):
        yield from _of_posts(settings, HostedSource(source), labels and HostedSource(labels))
    yield from _of_targets(trials)


def _of_workers(settings: Settings, source: Source, sinks: Mapping[Place, Sink]) -> Problems:
    place: Place = ("standby",) if settings.standby else ("scale",)
    mode = "standby: true" if settings.standby else f"scale: {settings.scale}"
    abilities = {"single": Followed, "shared": Shareable, "per_partition": Partitioned}
    if settings.standby and settings.scale != "single":
        yield place, f"is for `scale: single`. Workers of {settings.scale} stand in for each other."
    elif not isinstance(source, abilities[settings.scale]):
        yield place, f"`{mode}` needs a source with partitions, such as Kafka."
    if settings.guarantee == "at_least_once":
        yield place, f"`{mode}` relies on transactions, so it is always exactly_once."
    for sink_place, sink in sinks.items():
        if not sink.joins(source):
            yield sink_place, f"with `{mode}`, a sink must be a topic on the source's brokers."


def of_sharing(settings: Settings, trials: Trials) -> Problems:
    if settings.scale != "shared":
        return
    if settings.bandit:
        yield ("scale",), "a bandit cannot be `shared`. Use `standby`, or `per_partition`."
    label = settings.label
    wait = label.join.wait if label.join else label.delay
    if wait and not wait.in_time:
        place: Place = ("label", "join", "wait") if label.join else ("label", "delay")
        yield place, "must be a time with `scale: shared`, since no worker sees every event."
    transforms = {place: trial for place, trial in trials.items() if place[0] == "transforms"}
    places = list(transforms)
    for stop in repartitions(list(transforms.values()))[1:]:
        for place in map(places.__getitem__, stop.transforms):
            if getattr(transforms[place], "uses_table", None):
                yield (
                    place,
                    "with `scale: shared`, a table is read as its event comes in. So it cannot "
                    "depend on a window, or follow a transform of river's kind.",
                )


def _of_posts(settings: Settings, source: HostedSource, labels: HostedSource | None) -> Problems:
    place: Place = ("source",) if source.only_takes_posts else ("http", "ingest")
    if problem := source.cannot_take_posts() or (labels and labels.cannot_take_posts()):
        yield place, problem
    elif settings.scale != "single":
        yield place, "needs `scale: single`, since another worker might make the answer."
    elif settings.id and settings.id.startswith(("_key", "_headers.")):
        yield place, "needs an `id` that is a field of the record."
    if settings.on_error == "stop":
        yield ("on_error",), "must be `reject`, or one bad request would stop the service for good."


def why_not_exact(settings: Settings, trials: Trials) -> str | None:
    source = trials["source",]
    if settings.state is None:
        return "there is no `state`"
    labels = trials.get(LABEL_SOURCE)
    if not source.replayable or (labels and not labels.replayable):
        return "the source cannot be read again"
    # Two sources that the host has to merge share no transaction.
    can_join = not labels or HostedSource(source).with_labels(labels) is not None
    for place, sink in _sinks(trials).items():
        if not sink.rewinds and not (can_join and sink.joins(source)):
            return f"the {place[1]} sink can neither be cut back nor join the source's transaction"
    return None


def _sinks(trials: Trials) -> dict[Place, Sink]:
    return {place: trial for place, trial in trials.items() if place[0] == "sinks"}


def _of_targets(trials: Trials) -> Problems:
    """A sink must not overwrite the input or another sink's file, nor feed its own source."""
    taken: dict[str, Place] = {}
    folders: dict[Path, Place] = {}
    for place, trial in sorted(trials.items(), key=lambda item: item[0][0] == "sinks"):
        path = getattr(trial, "path", None)
        topic = getattr(trial, "topic", None)
        if isinstance(path, Path) and str(path) != "-" and (path.is_file() or not path.exists()):
            target = str(path.resolve())
        elif isinstance(path, Path) and path.is_dir() and place[0] != "sinks":
            folders[path.resolve()] = place
            continue
        elif topic:
            target = f"{getattr(trial, 'brokers', '')} {topic}"
        else:
            continue
        for pattern, other in taken.items() if place[0] == "sinks" else ():
            if target == pattern or (
                path
                and fnmatch.fnmatchcase(target, pattern)
                and target.count("/") == pattern.count("/")
            ):
                yield place, f"writes to what `{'.'.join(map(str, other))}` uses. Give it its own."
        for folder, other in folders.items() if path and place[0] == "sinks" else ():
            if Path(target).is_relative_to(folder):
                yield place, f"writes into the folder that `{'.'.join(map(str, other))}` reads."
        if path or place[0] != "sinks":
            taken[target] = place
