"""Configs made from a sample: one to run at once, and one to edit."""

import json
import re
from pathlib import Path

from streamlearn.aliases import Json, JsonObject
from streamlearn.commands.sample import Sample, sample
from streamlearn.contracts.errors import ConfigError
from streamlearn.text.wording import quote

_BUILT_INS = ("winnow", "stump_boost")
_REGRESSORS = {"linear": "linear_model.LinearRegression", "tree": "tree.HoeffdingTreeRegressor"}


def quick_config(data: Path, label: str, **options: Json) -> JsonObject:
    source = {"type": "file", "path": data} | {key: v for key, v in options.items() if v}
    config: JsonObject = {"source": source, "label": label, "learners": list(_BUILT_INS)}
    # A pipe can be read only once, so its columns are typed as they come.
    if str(data) != "-" and not data.is_fifo():
        found = sample(data, label, **options)
        if found.is_regression:
            raise ConfigError(
                f"The label {label!r} holds {len(found.classes)} different numbers, so this looks "
                f"like a regression. For a config, run `streamlearn init {data} --label {label}`."
            )
        config["features"] = {"columns": found.types, **found.style}
    return config


def commented_config(data: Path, label: str, **options: Json) -> str:
    found = sample(data, label, **options)
    lines = [
        f"# From the first {found.records:,} records of {quote(data.name)}.",
        "# Paths are relative to this file. Check it with `streamlearn validate`.",
        "source:",
        "  type: file",
        f"  path: {_scalar(str(data))}",
        *(f"  {key}: {_scalar(value)}" for key, value in options.items() if value),
    ]
    if found.ids:
        lines.append(f"id: {_scalar(found.ids[0])}  # {found.notes[found.ids[0]]}")
    lines += _label_lines(found)
    lines += ["features:", *(f"  {key}: {json.dumps(value)}" for key, value in found.style.items())]
    lines.append("  columns:  # number, category, flag, text, date or ignore")
    for name, kind in found.types.items():
        if name not in found.ids[:1]:
            note = f"  # {found.notes[name]}" if found.notes[name] else ""
            lines.append(f"    {_scalar(name, is_key=True)}: {kind}{note}")
    lines.append("learners:  # all see every record, and the best one's predictions are published")
    if found.is_regression:
        lines += [f"  - {{type: river, name: {n}, model: {m}}}" for n, m in _REGRESSORS.items()]
    else:
        lines += [f"  - {{type: {name}}}" for name in _BUILT_INS]
    lines += [
        "sinks:",
        "  predictions: {type: file, path: out/predictions.jsonl}",
        "  metrics: {type: file, path: out/metrics.jsonl}",
        "  dead_letters: {type: file, path: out/rejected.jsonl}",
        "# state: {path: state}  # keep the model, and resume where the last run stopped",
        "# http: {port: 8080}  # a live dashboard, Prometheus metrics and POST /predict",
    ]
    return "\n".join(lines) + "\n"


def _label_lines(found: Sample) -> list[str]:
    lines = ["label:", f"  column: {_scalar(found.label)}"]
    if found.is_regression:
        return ["task: regression  # the label holds many different numbers", *lines]
    common = found.classes.most_common()
    if common:
        lines[1] += "  # " + ", ".join(f"{quote(name)} ({count})" for name, count in common[:6])
    if len(common) == 2:
        lines.append(f"  positive: {_scalar(common[1][0])}  # the class that `score` is for")
    return lines


def _scalar(text: str, is_key: bool = False) -> str:
    """YAML for this exact text. A JSON string is also a YAML one."""
    if re.fullmatch(r"[\w./][\w./-]*", text, re.ASCII) and text.lower() != "null":
        return text
    return json.dumps(
        text if is_key else text.replace("$", "$$"), ensure_ascii=not text.isprintable()
    )
