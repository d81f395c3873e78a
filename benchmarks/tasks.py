"""Fraud, clicks and trip durations, on the public data sets in $STREAMLEARN_DATA."""

import os
from pathlib import Path

import yaml

import streamlearn
from benchmarks.measuring import show
from tests.transforms import handbook


def _file(name: str) -> dict[str, object]:
    return {"type": "file", "path": Path(os.environ["STREAMLEARN_DATA"], f"{name}.csv.gz")}


def _fraud(folder: Path) -> None:
    scored = handbook.last_week(Path(os.environ["STREAMLEARN_DATA"]))
    windows = yaml.safe_load(handbook.BY_HAND)
    ids = {"columns": {"customer": "category", "terminal": "category"}}
    raw = windows | {"transforms": [], "features": ids}
    rows: list[tuple[str, ...]] = []
    for inputs, config in (("Raw columns", raw), ("Twelve windows and a ratio", windows)):
        path = folder / f"{len(rows)}.jsonl"
        sinks = {"predictions": {"type": "file", "path": path, "learners": "all"}}
        streamlearn.run(config | {"source": _file("cards"), "sinks": sinks})
        found = handbook.predictions_for(scored, path)
        answers = {name: [own["learners"][name] for own in found] for name in config["learners"]}
        for name, given in (answers | {"published": found}).items():
            figures = handbook.figures(scored.assign(score=[own["score"] for own in given]))
            rows.append((inputs, name, *(f"{figure:.3f}" for figure in figures)))
    show(("Inputs", "Learner", "ROC AUC", "Average precision", "Card precision"), rows)


def _clicks() -> None:
    config = {
        "source": _file("clicks"),
        "label": {"column": "label", "positive": 1},
        "features": {"default": "category", "columns": {"time": "ignore"}},
        "learners": ["linear", {"type": "linear", "name": "pairs", "interactions": "pairs"}],
    }
    cards = streamlearn.run(config)["learners"]
    rows = [
        (name, f"{own['log_loss']:.5f}", f"{own['roc_auc']:.3f}") for name, own in cards.items()
    ]
    show(("Clicks", "Log loss", "ROC AUC"), rows)


def _trips() -> None:
    tree = {"type": "river", "name": "Hoeffding tree", "model": "tree.HoeffdingTreeRegressor"}
    learners = ["tree_boost", "stump_boost", "linear", tree]
    config = {"source": _file("taxis"), "label": "label", "task": "regression"}
    cards = streamlearn.run(config | {"learners": learners})["learners"]
    rows = [(name, f"{own['rmse']:.1f}", f"{own['mae']:.1f}") for name, own in cards.items()]
    show(("Trips", "RMSE, seconds", "Mean error, seconds"), rows)


def compare(folder: Path) -> None:
    _fraud(folder)
    _clicks()
    _trips()
