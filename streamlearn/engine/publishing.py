"""Shapes predictions and dead letters for the sinks."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np

from streamlearn.contracts.arrays import Ints
from streamlearn.contracts.delivery import Chunk
from streamlearn.contracts.flatten import ITEM, NUMBER
from streamlearn.contracts.output import Coded, Columns, Output
from streamlearn.contracts.records import Records
from streamlearn.contracts.text import fold
from streamlearn.engine.deployment import Deployment
from streamlearn.engine.panel import Verdict
from streamlearn.engine.plan import Plan
from streamlearn.evaluation.answers import Answers
from streamlearn.evaluation.scoreboard import PUBLISHED, learner_key
from streamlearn.features.labels import Classes
from streamlearn.features.reading import Rows
from streamlearn.settings import PredictionKeys

_DEAD_LETTER_HEADER = ("position", "reason", "raw", "raw_base64")
_METRICS_HEADER = (
    *("kind", "partition", "read", "predicted", "learned", "joined", "skipped", "rejected"),
    *("scored", "join", "champion", "learners", "baselines", "published"),
    *("learner", "reset", "previous", "metric", "value", "previous_value"),
)


def metrics_output(records: list[dict[str, Any]]) -> Output:
    return Output(len(records), rows=records, header=_METRICS_HEADER)


def dead_letters(chunk: Chunk, reasons: Mapping[int, str]) -> Output:
    letters = []
    for row, reason in reasons.items():
        letter, raw = {"position": chunk.origin(row), "reason": reason}, chunk.raw(row)
        try:
            letter["raw"] = raw.decode()
        except UnicodeDecodeError:
            letter["raw_base64"] = base64.b64encode(raw).decode()
        letters.append(letter)
    keys, partitions = (_pick(items, list(reasons)) for items in (chunk.keys, chunk.partitions))
    return Output(len(letters), None, letters, _DEAD_LETTER_HEADER, keys, partitions)


def predictions(
    rows: Rows,
    plan: Plan,
    verdict: Verdict,
    classes: Classes,
    deployment: Deployment,
    extras: PredictionKeys,
    read: int,
    learned: int,
) -> Output:
    """`read` and `learned` are the counts before these rows."""
    steps, chunk = np.flatnonzero(plan.predict), rows.chunk
    events, champions = plan.source[steps], verdict.champions[steps]
    is_regression = deployment.settings.task == "regression"
    names = [learner.name for learner in deployment.learners]

    def spelled(numbers: Any) -> Any:
        index = np.where(np.isnan(numbers), -1, numbers).astype(np.int32)
        return Coded.of(classes.values, index)

    def described(answers: Answers) -> dict[str, Any]:
        nothing = np.full(len(steps), np.nan)
        if is_regression:
            return {"prediction": answers.predicted, "probability": nothing, "score": nothing}
        prediction, width = spelled(answers.predicted), len(classes)
        flat = np.append(answers.probabilities, np.nan)
        cells = np.where(prediction.index < 0, -1, np.arange(len(steps)) * width + prediction.index)
        score = answers.probabilities[:, 1] if classes.is_binary else nothing
        return {"prediction": prediction, "probability": flat.take(cells), "score": score}

    published = verdict.answers[PUBLISHED].take(steps)
    columns: dict[str, Any] = {"id": read + events}
    if deployment.settings.id is not None:
        columns["id"] = _entries(chunk.records, rows.ids[events])
    elif chunk.ids:
        columns["id"] = Coded.of_text(chunk.ids(), events)
    columns |= described(published)
    columns["label"] = plan.labels[steps] if is_regression else spelled(plan.labels[steps])
    columns["learner"] = Coded.of(names, champions)
    columns["learned"] = (learned + np.cumsum(plan.learn) - plan.learn)[steps]
    if extras.include:
        columns["fields"] = _fields(chunk.records, extras.include, events)
    if extras.top:
        columns["top"] = Coded.of(_top(published, classes, rows.unnamed, extras.top))
    if extras.explain:
        chosen = zip(champions.tolist(), steps.tolist(), strict=True)
        reasons = (verdict.outcomes[champion].reasons[step] for champion, step in chosen)
        listed = [[{"feature": name, "contribution": push} for name, push in r] for r in reasons]
        columns["explain"] = Coded.of(listed)
    if extras.learners == "all":
        everyone = {name: verdict.answers[learner_key(name)].take(steps) for name in names}
        columns["learners"] = {name: described(answers) for name, answers in everyone.items()}
    listed_events = events.tolist() if chunk.keys or chunk.partitions else []
    keys, partitions = _pick(chunk.keys, listed_events), _pick(chunk.partitions, listed_events)

    def refuse(reasons: Mapping[int, str]) -> Output:
        return dead_letters(chunk, {int(events[row]): reasons[row] for row in sorted(reasons)})

    return Output(len(steps), columns, keys=keys, partitions=partitions, refuse=refuse)


def _pick(items: Any, rows: list[int]) -> Any:
    return [items[row] for row in rows] if items else None


def _entries(records: Records, entries: Any) -> Coded:
    """Values as they came. Only those that are used are copied, since all get escaped."""
    found = np.flatnonzero(entries >= 0)
    used = entries[found].astype(np.int64)
    text, kinds = records.entry_text.take(used), records.entry_kind[used]
    index = np.full(len(entries), -1, np.int32)
    index[found] = np.where((kinds == NUMBER) & (np.diff(text.offsets) == 0), -1, range(len(used)))
    return Coded(text, kinds, index)


def _fields(records: Records, wanted: list[str], events: Ints) -> Columns:
    columns, flat = {}, None
    for name in wanted:
        same = [field for field in records.fields if fold(field) == fold(name)]
        inner = [field for field in records.fields if fold(field).startswith(fold(name) + ".")]
        marked = np.array([field in same for field in records.fields], bool)[records.entry_field]
        if len(same) < 2 and not inner and not (records.entry_kind[marked] == ITEM).any():
            columns[name] = _entries(records, records.find(marked)[events])
            continue
        flat = flat or records.take(events).dicts()
        spellings = [name, *same]
        columns[name] = Coded.of(
            [
                next((row[field] for field in spellings if field in row), None)
                if any(field in row for field in same)
                else {f[len(name) + 1 :]: row[f] for f in sorted(inner) if f in row} or None
                for row in flat
            ]
        )
    return columns


def _top(answers: Answers, classes: Classes, unnamed: tuple[int, ...], count: int) -> list[Any]:
    named = [number for number in range(len(classes)) if number not in unnamed]
    values, chances = [classes.values[n] for n in named], answers.probabilities[:, named]
    order = np.argsort(-chances, axis=1, kind="stable")[:, :count]
    rows = zip(order.tolist(), np.take_along_axis(chances, order, axis=1).tolist(), strict=True)
    return [
        [{"class": values[n], "probability": p} for n, p in zip(*row, strict=True) if p == p]
        for row in rows
    ]
