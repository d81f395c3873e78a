"""Configs made from a sample: one to run at once, and one to edit."""

from __future__ import annotations

import json
import keyword
import logging
import re
from dataclasses import dataclass, field
from pathlib import Path

from streamlearn.aliases import Json, JsonObject
from streamlearn.commands.data_files import file_source, plain_context, reading_of
from streamlearn.commands.history_sample import HistorySample, sample_history
from streamlearn.commands.quoting import with_quoting
from streamlearn.commands.sample import Sample, sample
from streamlearn.config.settings import DEFAULT_LEARNERS
from streamlearn.config.tasks import RARE_SHARE
from streamlearn.connectors.kafka.sampling import TopicSample
from streamlearn.contracts.errors import ConfigError
from streamlearn.contracts.format import Expectations
from streamlearn.text.durations import parse_duration
from streamlearn.text.wording import quote
from streamlearn.values.column_types import IN_BASE64, ColumnType
from streamlearn.values.leaks import Leak

log = logging.getLogger("streamlearn")
# Window lengths, by the least event time that the sample must cover for them.
_SPANS = ((2 * 86400, ("1d", "7d", "30d")), (3600, ("1h", "6h", "1d")), (0, ("1m", "10m", "1h")))
_MOST_CATEGORIES = 1000
_SHORTEST_DELAY = "1s"
_MOST_PAIRED_COLUMNS = 12
_POSITIVES_A_WINDOW = 400
_LONGEST_WINDOW = 200_000


def quick_config(data: Path, label: str, task: str | None = None, **options: Json) -> JsonObject:
    options = with_quoting(data, label, options)
    source = {"type": "file", "path": data} | {key: v for key, v in options.items() if v}
    config: JsonObject = {"source": source, "label": label}
    # A pipe can be read only once, so its columns are typed as they come.
    if str(data) == "-" or data.is_fifo():
        winnow = ["winnow"] * (task != "regression")
        config["learners"] = [*DEFAULT_LEARNERS, "stump_boost", *winnow]
        return config | ({"task": task} if task else {})
    sampled, history = _look_at(data, label, task, options)
    choice = choose_learners(sampled)
    # A try costs little, so every built-in learner gets one.
    others = ["stump_boost"] if sampled.is_regression else ["stump_boost", "winnow"]
    config["learners"] = [*DEFAULT_LEARNERS, *choice.extra_learners, *others]
    config["label"] = {"column": label}
    if history.is_out_of_order:
        source["order"] = "time"
    if history.time and (history.is_out_of_order or history.shares_labels):
        config["time"] = history.time
    if history.shares_labels:
        config["label"]["delay"] = _SHORTEST_DELAY
    if sampled.is_regression:
        config["task"] = "regression"
    elif choice.rare_share:
        config["label"]["positive"] = sampled.classes.most_common()[1][0]
    formats = {name: reading.format for name, reading in sampled.readings.items()}
    for name, reading in sampled.readings.items():
        log.info("The column %s is read as %s.", quote(name), reading.description)
    return config | {
        "features": {"columns": sampled.types, "date_formats": formats, **sampled.style}
    }


def _look_at(
    data: Path, label: str, task: str | None, options: JsonObject
) -> tuple[Sample, HistorySample]:
    sampled = sample(data, label, task, **options)
    history = sample_history(data, sampled, **options)
    if not sampled.is_regression:
        sampled.classes = history.classes or sampled.classes
    sampled.readings = {
        name: reading
        for name, reading in sampled.readings.items()
        if name == history.time or sampled.columns[name].type == "date"
    }
    for name, column in sampled.columns.items():
        if column == IN_BASE64:
            log.warning("The column %s is left out. It %s.", quote(name), column.reason)
    for leak in history.leaks:
        _note_leak(sampled, leak)
    return sampled, history


def _note_leak(sampled: Sample, leak: Leak) -> None:
    claim = f"{' and '.join(map(quote, leak.columns))} {leak.how}"
    for name in leak.columns:
        kind = sampled.columns[name].type
        if leak.is_certain and kind != "ignore":
            reason = f"{claim}. If it is known before the label is, put back `{kind}`"
            sampled.columns[name] = ColumnType("ignore", reason)
        elif kind != "ignore":
            reason = f"{claim}. If it is known only afterwards, set `ignore`"
            sampled.columns[name] = ColumnType(kind, reason)
    if leak.is_certain:
        log.warning(
            "Left out, since it gives the label away: %s. If it is known before the label is, "
            "give it its type in features.columns.",
            claim,
        )


def commented_config(
    data: Path, label: str, delay: str | None = None, task: str | None = None, **options: Json
) -> str:
    """With `brokers` among the options, `data` is a topic."""
    is_topic = bool(options.get("brokers"))
    options = _with_reading(data, options) if is_topic else with_quoting(data, label, options)
    sampled, history = _look_at(data, label, task, options)
    ids = [name for name in sampled.ids if name not in history.keys and name != history.time]
    lines = [
        f"# From the first {history.records:,} records of {quote(data.name)}.",
        "# Paths are relative to this file. Check it with `streamlearn validate`.",
        "source:",
        *_source_lines(data, options),
    ]
    if history.is_out_of_order and not is_topic:
        lines.append("  order: time  # the file is not in time order, so it is sorted first")
    if ids:
        lines.append(f"id: {_scalar(ids[0])}  # {sampled.columns[ids[0]].reason}")
    if history.time:
        lines.append(f"time: {_scalar(history.time)}  # when each event happened")
    choice = choose_learners(sampled)
    lines += _label_lines(sampled, choice) + _delay_lines(delay, history)
    lines += _transform_lines(
        sampled, history, has_delay=delay is not None or history.shares_labels
    )
    lines += _feature_lines(sampled, history, ids[:1])
    lines += _learner_lines(choice)
    lines += ["sinks:", "  predictions: {type: file, path: out/predictions.jsonl}"]
    if delay is not None:
        lines.append("  outcomes: {type: file, path: out/outcomes.jsonl}  # each beside its label")
    lines += [
        "  metrics: {type: file, path: out/metrics.jsonl}",
        "  dead_letters: {type: file, path: out/rejected.jsonl}",
        "# " * (not is_topic)
        + "state: {path: state}  # keep the model, and resume where the last run stopped",
        "# http: {port: 8080}  # a live dashboard, Prometheus metrics and POST /predict",
    ]
    return "\n".join(lines) + "\n"


def _with_reading(topic: Path, options: JsonObject) -> JsonObject:
    source = file_source(topic, **options)
    if options.get("format") or not isinstance(source, TopicSample):
        return options
    return options | reading_of(source, plain_context(Expectations()))


def _source_lines(data: Path, options: JsonObject) -> list[str]:
    source: JsonObject = {"type": "file", "path": str(data)}
    if options.get("brokers"):
        source = {"type": "kafka", "topic": str(data), "group": f"streamlearn-{data}"}
    lines = []
    for key, value in (source | options).items():
        if key in ("security", "registry") and value and value.keys() != {"url"}:
            lines.append(f"  # {key}: copy it from the config that was given, with its secrets")
        elif value:
            lines.append(
                f"  {key}: {_scalar(value) if isinstance(value, str) else json.dumps(value)}"
            )
    return lines


def _delay_lines(delay: str | None, history: HistorySample) -> list[str]:
    if delay is None and history.shares_labels:
        return [
            "  # Rows with the same time tend to share their label, as the lines of one order do.",
            "  # The delay keeps each from telling it to the next. Set it to how late labels come.",
            f"  delay: {_SHORTEST_DELAY}",
        ]
    if delay is None:
        return []
    if not delay.strip().isdecimal():
        try:
            parse_duration(delay)
        except ValueError as error:
            raise ConfigError(f"--delay: {error}, or give a number of records.") from None
        if history.time is None:
            raise ConfigError(
                f"--delay {delay} needs a time column, and none was found. Give a number of "
                "records."
            )
    return [f"  delay: {_scalar(delay)}  # back-test as if each label came this much later"]


def _transform_lines(sampled: Sample, history: HistorySample, has_delay: bool) -> list[str]:
    if history.time is None:
        return []
    spans = next(choices for least, choices in _SPANS if history.seconds >= least)
    over = f"over: [{', '.join(spans)}]"
    amount = history.amount
    # As categories, since to a linear model the hour's fall from 23 to 0 would be a leap.
    derived = {
        f"{history.time}_{part}": f"text({part}({_operand(history.time)}))"
        for part in ("hour", "weekday")
    }
    lines = ["transforms:  # what each id did lately, and how its known labels turned out"]
    for key in history.keys:
        start = f"  - {{type: window, key: {_scalar(key)}, "
        if amount:
            lines.append(f"{start}of: {_scalar(amount)}, {over}, stats: [count, mean]}}")
            derived[f"{amount}_to_{key}_mean"] = (
                f"{_operand(amount)} / {_operand(f'{key}_{amount}_mean_{spans[-1]}')}"
            )
        else:
            lines.append(f"{start}{over}, stats: [count, since_last]}}")
        if sampled.is_regression or len(sampled.classes) == 2:
            note = "" if has_delay else "  # set label.delay if labels come late"
            stat = "mean" if sampled.is_regression else "rate"
            lines.append(f"{start}of: label, {over}, stats: [count, {stat}]}}{note}")
    lines += ["  - type: derive", "    columns:"]
    lines += [
        f"      {_scalar(name, is_key=True)}: {_scalar(expression)}"
        for name, expression in derived.items()
        if name not in sampled.types
    ]
    return lines if history.keys else ["transforms:", *lines[1:]]


def _operand(name: str) -> str:
    is_plain = name.isidentifier() and name.isascii() and not keyword.iskeyword(name)
    return name if is_plain and name not in ("true", "false", "null") else f"col({name!r})"


def _feature_lines(sampled: Sample, history: HistorySample, ids: list[str]) -> list[str]:
    lines = [
        "features:",
        *(f"  {key}: {json.dumps(value)}" for key, value in sampled.style.items()),
    ]
    if sampled.readings:
        lines.append("  date_formats:  # check these: a number can stand for several dates")
    for name, (format, description) in sampled.readings.items():
        lines.append(f"    {_scalar(name, is_key=True)}: {_scalar(format)}  # {description}")
    lines.append("  columns:  # number, category, flag, text, date or ignore")
    for name, (kind, note) in sampled.columns.items():
        if name in history.keys:
            kind = "ignore" if history.keys[name] > _MOST_CATEGORIES else "category"
            note = f"{history.keys[name]:,} repeated ids: a key for the windows"
        if name not in (*ids, history.time):
            lines.append(f"    {_scalar(name, is_key=True)}: {kind}{f'  # {note}' if note else ''}")
    return lines


def _learner_lines(choice: StarterSuggestions) -> list[str]:
    lines = []
    if choice.extra_learners:
        lines.append("learners:  # all see every record, and the best one's answers are published")
        lines += [
            f"  - {learner}" for learner in (*DEFAULT_LEARNERS, *map(_flow, choice.extra_learners))
        ]
    if choice.metrics:
        lines.append(f"metrics: {_flow(choice.metrics)}  # long enough to hold the rare class")
    return lines


def _flow(section: JsonObject) -> str:
    return "{" + ", ".join(f"{key}: {str(value).lower()}" for key, value in section.items()) + "}"


def _label_lines(sampled: Sample, choice: StarterSuggestions) -> list[str]:
    lines = ["label:", f"  column: {_scalar(sampled.label)}"]
    if sampled.is_regression:
        return ["task: regression  # the label is a number to predict", *lines]
    common = sampled.classes.most_common()
    if common:
        lines[1] += "  # " + ", ".join(f"{quote(name)} ({count})" for name, count in common[:6])
    if len(common) == 2:
        lines.append(f"  positive: {_scalar(common[1][0])}  # the class that `score` is for")
    if share := choice.rare_share:
        rate = f"{float(f'{share:.1g}'):f}".rstrip("0")
        lines.append(f"  alert_rate: {rate}  # it is rare, so predict it for this share of events")
    return lines


def _scalar(text: str, is_key: bool = False) -> str:
    """YAML for this exact text. A JSON string is also a YAML one."""
    if re.fullmatch(r"[\w./][\w./-]*", text, re.ASCII) and text.lower() != "null":
        return text
    return json.dumps(
        text if is_key else text.replace("$", "$$"), ensure_ascii=not text.isprintable()
    )


@dataclass
class StarterSuggestions:
    extra_learners: list[JsonObject]
    """Beyond those that a config has by default."""
    metrics: JsonObject = field(default_factory=dict)
    rare_share: float | None = None
    """Set if there are two classes, and one is rare."""


def choose_learners(sampled: Sample) -> StarterSuggestions:
    learners: list[JsonObject] = []
    kinds = [kind for kind in sampled.types.values() if kind != "ignore"]
    if kinds.count("category") >= 2 and len(kinds) <= _MOST_PAIRED_COLUMNS:
        learners.append({"type": "linear", "name": "pairs", "interactions": "pairs"})
    share = min(sampled.classes.values(), default=1) / max(1, sampled.classes.total())
    if sampled.is_regression or len(sampled.classes) != 2 or share > RARE_SHARE:
        return StarterSuggestions(learners)
    window = min(_LONGEST_WINDOW, int(float(f"{_POSITIVES_A_WINDOW / share:.1g}")))
    return StarterSuggestions(learners, {"every": window // 5, "window": window}, share)
