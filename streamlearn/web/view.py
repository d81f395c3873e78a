"""What the dashboard and the report draw, as JSON.

The live page asks for it, and the report holds it. The scripts in `static/` need no build step, and
Plotly comes from its Python package.
"""

import os
import time
from dataclasses import asdict

import msgspec

from streamlearn.aliases import JsonObject
from streamlearn.config.deployment import Deployment
from streamlearn.contracts.sharing import TRAINER
from streamlearn.pipeline.assessment import (
    FEWEST_SCORED,
    answered_labels,
    early_events,
    exploring_in_words,
    hidden_outcomes,
    judge,
    thresholds_note,
)
from streamlearn.pipeline.pipeline import Pipeline, Snapshot
from streamlearn.pipeline.predicting import expected_fields
from streamlearn.runtime.status import Statuses
from streamlearn.text.folding import fold
from streamlearn.web.throughput import problem_of

_SHOWN_FINDINGS = 8
_SHOWN_CLASSES = 12


def view_of(deployment: Deployment, statuses: Statuses, partition: int | None) -> JsonObject:
    """The view of one pipeline: that of `partition`, or else the first."""
    running = {key: status for key, status in dict(statuses).items() if status.pipeline}
    settings = deployment.settings
    view: JsonObject = {
        "label": settings.label.column,
        "task": settings.task.name,
        "is_regression": not settings.task.has_classes,
        "has_positive": settings.has_score,
        "is_paused": not settings.learn,
        "input": _input_name(deployment),
        "watches_drift": [learner.name for learner in deployment.learners if learner.drift],
        "warnings": list(map(asdict, statuses.warnings.newest_first())),
        "problem": problem_of(statuses),
        "partitions": sorted(key for key in running if key is not None),
    }
    if not running:
        return view
    view["partition"] = (
        partition if partition in running else min(running, key=lambda key: key or 0)
    )
    status = running[view["partition"]]
    view["scope"] = (
        _scope(view["partition"], TRAINER in running) if settings.scale == "shared" else None
    )
    with status.exclusive():
        assert status.pipeline
        view |= _pipeline_view(status.pipeline)
    age = status.checkpoint_time and time.time() - status.checkpoint_time
    return view | {"checkpoint_age": age, "dead_letters": list(status.dead_letters)[::-1]}


def _scope(partition: int, has_the_trainer: bool) -> str:
    """What a page of a shared deployment speaks for."""
    if partition == TRAINER:
        return (
            "Counts, scores and models are the whole deployment's. Alerts, decisions, features and "
            "rejections are under each partition, on the worker that holds it."
        )
    where = "under “trainer”" if has_the_trainer else "on the worker that holds the trainer"
    return f"This is only partition {partition}'s share. The whole deployment's scores are {where}."


def _input_name(deployment: Deployment) -> str:
    """A report is passed around, so it names a file without its folder."""
    source = deployment.source
    options = source.options if source else {}
    if path := options.get("path"):
        return "standard input" if path == "-" else os.path.basename(str(path).rstrip("/"))
    if topic := options.get("topic"):
        return f"the topic {topic}"
    return f"the {source.type} source" if source else "a program"


def _pipeline_view(pipeline: Pipeline) -> JsonObject:
    summary = pipeline.summary()
    snapshot = pipeline.snapshot()
    behind = snapshot.schedule.labels_behind
    published = summary["published"]
    view = {
        "summary": summary,
        "verdict": judge(summary)._asdict(),
        "early_events": early_events(summary),
        "labels_behind": str(behind) if behind else None,
        "can_be_judged": answered_labels(summary) >= FEWEST_SCORED,
        "confusion": _commonest(published.get("confusion", {})),
        # Lists, since a browser reorders the keys of an object that look like numbers.
        "classes": [
            {"name": name, **scores} for name, scores in published.get("classes", {}).items()
        ],
        "learners": pipeline.names,
        "champions": snapshot.score.champion_learners,
        "curves": msgspec.to_builtins(pipeline.curves()),
        "events": snapshot.score.events,
        "events_left_out": snapshot.score.events_left_out,
        "unwatched_columns": snapshot.score.unwatched_columns,
        "models": _models(pipeline),
        "thresholds_note": thresholds_note(summary) if "thresholds" in published else None,
        "inputs": _watched_inputs(summary["health"]["features"], snapshot),
        "fields": _form_fields(pipeline, snapshot),
        "hidden_outcomes": hidden_outcomes(summary["decide"]) if "decide" in summary else None,
        "exploring": exploring_in_words(summary) if "bandit" in summary else None,
    }
    for card in (*summary["learners"].values(), *summary["baselines"].values(), published):
        for figures in (card, card["window"]):
            figures.pop("confusion", None)
            figures.pop("classes", None)
    return view


def _watched_inputs(features: list[JsonObject], snapshot: Snapshot) -> list[list[str]]:
    """For each feature, if it is derived, the watched columns of the input that it comes of."""
    watched = {fold(each["name"]): each["name"] for each in features if not each["is_derived"]}
    by_feature = (
        map(fold, snapshot.derive.inputs.get(each["name"], ()) if each["is_derived"] else ())
        for each in features
    )
    return [[watched[key] for key in keys if key in watched] for keys in by_feature]


def _form_fields(pipeline: Pipeline, snapshot: Snapshot) -> list[tuple[str, str]]:
    """Every field that an answer depends on, each with a hint of what it holds."""
    types = {fold(name): type for name, type in snapshot.read.types_in_use.items()}
    fields = {key: (name, types.get(key, "")) for key, name in expected_fields(pipeline).items()}
    deployment = pipeline.deployment
    if (time := deployment.settings.time) and deployment.transforms:
        fields[fold(time)] = time, "time, or empty for the latest"
    if (bandit := deployment.settings.bandit) and bandit.field:
        fields[fold(bandit.field)] = bandit.field, "names with commas between, or a JSON list"
    return list(fields.values())


def _models(pipeline: Pipeline) -> JsonObject:
    return {
        name: {
            "summary": description.summary,
            "findings": [
                vars(finding) | {"label": str(finding.label)} for finding in description.findings
            ],
            "rules": list(map(str, description.rules)),
        }
        for name, description in pipeline.describe(_SHOWN_FINDINGS).items()
    }


def _commonest(confusion: dict[str, dict[str, int]]) -> JsonObject:
    """`others` holds what each row's class was taken for among the classes that are left out."""
    names = sorted(confusion, key=lambda name: -sum(confusion[name].values()))[:_SHOWN_CLASSES]
    counts = [[confusion[actual][predicted] for predicted in names] for actual in names]
    others = [sum(confusion[n].values()) - sum(row) for n, row in zip(names, counts, strict=True)]
    hidden = len(confusion) - len(names)
    return {"classes": names, "counts": counts, "others": others, "hidden": hidden}
