"""Results as tables for people."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TextIO

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from streamlearn.aliases import Json, JsonObject
from streamlearn.config.catalogue import entries, type_name
from streamlearn.config.registry import PluginRegistry
from streamlearn.contracts.description import Description
from streamlearn.pipeline.assessment import (
    add_up,
    early_events,
    exploring_in_words,
    hidden_outcomes,
    judge,
    thresholds_note,
)
from streamlearn.pipeline.pipeline import Pipeline
from streamlearn.runtime.logs import printable
from streamlearn.text.wording import percent, quote, rounded, score_in_words

_HEADINGS = {
    "accuracy": "accuracy",
    "kappa": "kappa",
    "f1": "F1",
    "log_loss": "log loss",
    "roc_auc": "ROC AUC",
    "average_precision": "avg prec",
    "mistakes": "mistakes",
    "pinball": "pinball",
    "below": "labels below",
    "rmse": "RMSE",
    "mae": "MAE",
    "bias": "bias",
    "r2": "R²",
    "reward": "reward",
}
_REWARD_HEADINGS = ("reward", "95% interval", "effective rows")
_NAMED_CHANGES = 3
_LISTED_ACTIONS = 10


def _console(stream: TextIO) -> Console:
    width = None if stream.isatty() else 100
    return Console(file=stream, markup=False, emoji=False, highlight=False, width=width)


def _table(first: str, others: Iterable[str]) -> Table:
    table = Table(first, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in others:
        table.add_column(heading, justify="right")
    return table


def _figure(key: str, value: float | None) -> str:
    if value is None:
        return "-"
    if key in ("mae", "rmse", "bias", "pinball", "reward"):
        return rounded(value, 4)
    formats = {"accuracy": "{:.2%}", "below": "{:.1%}", "mistakes": "{:,}"}
    return formats.get(key, "{:z.3f}").format(value)


def show_summary(summary: JsonObject, stream: TextIO) -> None:
    console = _console(stream)
    optional = [key for key in ("joined", "skipped", "rejected") if summary[key]]
    counts = ", ".join(
        f"{summary[key]:,} {key}" for key in ("read", "predicted", "learned", *optional)
    )
    if summary["repeated"]:
        counts = counts.replace(" skipped", f" skipped ({summary['repeated']:,} repeated)")
    if "seconds" in summary:
        rate = f"{summary['records_per_second']:,.0f} a second"
        whose = " by this worker" if "trainer" in summary else ""
        counts += f" in {summary['seconds']:.1f} s ({rate}{whose})"
    console.print(counts)
    if summary.get("is_a_share"):
        console.print("That is this worker's share. The one with the trainer has the scores.")
    if left_out := summary.get("trainer", {}).get("left_out"):
        console.print(f"The trainer could not keep up, and left {left_out:,} examples out.")
    if join := {key: count for key, count in summary.get("join", {}).items() if count}:
        console.print(
            "Labels: " + ", ".join(f"{n:,} {key.replace('_', ' ')}" for key, n in join.items())
        )
    _show_changes(summary.get("health", {}).get("features", ()), console)
    _show_transforms(summary, console)
    if summary.get("decide"):
        _show_decisions(summary["decide"], console)
    if (alerts := summary.get("alerts")) and alerts["events"]:
        share = percent(alerts["count"] / alerts["events"])
        threshold = score_in_words(alerts["threshold"])
        # An earlier release did not count them.
        is_of_all = alerts["events"] >= summary["predicted"]
        events = "events" if is_of_all else f"the last {alerts['events']:,} events"
        console.print(
            f"Alerts: {alerts['count']:,} ({share} of {events}), now from a score of {threshold}"
        )
    if "bandit" in summary:
        _show_actions(summary["bandit"], console)
    if not summary["scored"] or summary.get("is_a_share"):
        return
    rows = [(printable(name), card, "") for name, card in summary["learners"].items()]
    if len(rows) > 1:
        rows = [
            (name + " *" * (f"+{name}+" in f"+{summary.get('champion')}+"), card, "")
            for name, card, _ in rows
        ]
        rows.append(("published", summary["published"], "bold"))
    baselines = summary["baselines"].items()
    rows += [(f"{name.replace('_', ' ')} (baseline)", card, "dim") for name, card in baselines]
    if early := early_events(summary):
        console.print(
            f"The scores leave out {early:,} events that were predicted before any label was known."
        )
    is_bandit = "reward" in summary["published"]
    keys = [key for key in _HEADINGS if any(card.get(key) is not None for _, card, _ in rows)]
    table = _table("", _REWARD_HEADINGS if is_bandit else map(_HEADINGS.__getitem__, keys))
    for name, card, style in rows:
        figures = _rewards(card) if is_bandit else [_figure(key, card.get(key)) for key in keys]
        table.add_row(name, *figures, style=style)
    console.print("", table)
    if len(summary["learners"]) > 1 and "champion" in summary:
        is_pair = summary["champion"] not in summary["learners"]
        whose = "pair, whose averaged scores" if is_pair else "champion, whose predictions"
        console.print(f"* the {whose} are published", style="dim")
    console.print("", judge(summary).sentence, sep="\n", soft_wrap=True)
    if "bandit" in summary:
        console.print(exploring_in_words(summary), soft_wrap=True)
    _show_thresholds(summary, console)


def _rewards(card: JsonObject) -> list[str]:
    rows = f"{card['effective_rows']:,.0f}"
    if not card["can_tell"]:
        return ["cannot tell", "-", rows]
    return [rounded(card["reward"]), f"{rounded(card['lower'])} to {rounded(card['upper'])}", rows]


def _show_actions(bandit: JsonObject, console: Console) -> None:
    table = _table("action", ("drawn", "share", "rewards", "mean reward"))
    for each in bandit["actions"][:_LISTED_ACTIONS]:
        share = "-" if each["share"] is None else percent(each["share"])
        counts = f"{each['drawn']:,}", share, f"{each['rewards']:,}"
        reward = "-" if each["reward"] is None else rounded(each["reward"])
        table.add_row(printable(each["action"]), *counts, reward)
    if others := len(bandit["actions"]) + bandit["other_actions"] - len(table.rows):
        table.add_row(f"and {others:,} more", style="dim")
    if table.rows:
        console.print("", table)
    for rule, count in bandit["excluded"].items():
        console.print(printable(f"The rule {rule} excluded {count:,} offered actions."))


def _show_changes(features: Iterable[JsonObject], console: Console) -> None:
    changed = [feature for feature in features if feature["changes"]]
    changed.sort(key=lambda each: (each["is_derived"], -each["last_change"]["predicted"]))
    named = [
        f"{quote(feature['name'])} by event {feature['last_change']['predicted']:,}"
        + " (now over, or the norm)" * (not feature["last_change"]["is_ongoing"])
        for feature in changed[:_NAMED_CHANGES]
    ]
    if others := len(changed) - len(named):
        named.append(f"and {others} more")
    if named:
        console.print(f"Sudden changes in the input: {', '.join(named)}.")


def _show_transforms(summary: JsonObject, console: Console) -> None:
    for name, counts in summary.get("tables", {}).items():
        shown = (
            f"{count:,} {'row' if (count, key) == (1, 'rows') else key}"
            for key, count in counts.items()
            if count or key in ("rows", "read")
        )
        console.print(f"Table {name}: {', '.join(shown)}")
    for number, counts in enumerate(summary.get("transforms", ())):
        if "hit_share" in counts:
            share = percent(counts["hit_share"])
            console.print(f"transforms[{number}]: {share} of the lookups found a row")
        if counts.get("full", 1) < 1:
            share = percent(counts["full"])
            console.print(
                f"transforms[{number}]: the window is not yet full, at {share} of its span"
            )


def _show_decisions(decide: JsonObject, console: Console) -> None:
    table = _table("", ("events", "let through", "outcomes known", "precision"))
    for group, word in (("rules", "rule"), ("decisions", "decision")):
        for name, figures in decide[group].items():
            counts = (f"{figures[key]:,}" for key in ("events", "let_through", "outcomes"))
            precision = "-" if figures["precision"] is None else percent(figures["precision"])
            table.add_row(printable(f"{word} {name}"), *counts, precision)
    if table.rows:
        console.print("", table)
    if decide["hidden"]:
        console.print(hidden_outcomes(decide), soft_wrap=True)


def _show_thresholds(summary: JsonObject, console: Console) -> None:
    """Only for a rare class, where the threshold is the decision that is left to make."""
    rows = summary["published"].get("thresholds")
    if not rows or summary["rare_class"] is None or summary["recent"][0]["value"] is None:
        return
    a_day = summary.get("alerts", {}).get("events_a_day")
    alerts = "alerts a day" if a_day else "alerts"
    table = _table("threshold", (alerts, "of events", "precision", "recall"))
    for row in rows:
        shares = (
            "-" if row[key] is None else percent(row[key])
            for key in ("alert_rate", "precision", "recall")
        )
        table.add_row(
            score_in_words(row["threshold"]) + " (in force)" * row["is_in_force"],
            rounded(row["alert_rate"] * a_day) if a_day else f"{row['alerts']:,}",
            *shares,
            style="bold" if row["is_in_force"] else "",
        )
    console.print("", table)
    console.print(thresholds_note(summary), style="dim")


def show_models(models: Mapping[str, Description], stream: TextIO, prefix: str = "") -> None:
    console = _console(stream)
    for name, description in models.items():
        console.print(printable(f"\n{prefix}{name}: {description.summary}"), style="bold")
        for finding in (*description.findings, *description.rules):
            console.print("  " + printable(str(finding)).replace("\n", "\\n"), soft_wrap=True)


def show_inspection(pipelines: Mapping[int | None, Pipeline], top: int) -> None:
    show_summary(add_up({key: each.summary() for key, each in pipelines.items()}), sys.stdout)
    for partition, pipeline in pipelines.items():
        silent = Description("this learner has no `describe` method")
        models = dict.fromkeys(pipeline.names, silent) | pipeline.describe(top)
        show_models(models, sys.stdout, "" if partition is None else f"partition {partition}, ")
    if derived := next(iter(pipelines.values())).snapshot().derive.columns:
        console = _console(sys.stdout)
        console.print("\nDerived columns", style="bold")
        for name, column in derived.items():
            console.print(printable(f"  {name}: {column.meaning}"), soft_wrap=True)


def show_checkpoints(listed: Sequence[Mapping[str, Json]]) -> None:
    metric = listed[-1]["metric"] if listed else "accuracy"
    table = _table(
        "id", ("time (UTC)", "read", "learned", f"recent {_HEADINGS.get(metric, metric)}")
    )
    for checkpoint in listed:
        time = checkpoint["time"][:19].replace("T", " ")
        counts = (f"{checkpoint[key]:,}" for key in ("read", "learned"))
        if "rolled_back_to" in checkpoint:
            table.add_row("", f"rolled back to {checkpoint['rolled_back_to']}", style="bold")
        table.add_row(checkpoint["id"], time, *counts, _figure(metric, checkpoint["score"]))
        if "will_roll_back_to" in checkpoint:
            table.add_row("", f"will roll back to {checkpoint['will_roll_back_to']}", style="bold")
    _console(sys.stdout).print(table)


def show_holdout(result: Mapping[str, Json]) -> None:
    console = _console(sys.stdout)
    metric = result["metric"]
    repeats = result["repeats"]
    console.print(
        f"{_HEADINGS[metric]} on {result['train_rows']:,} training and "
        f"{result['test_rows']:,} test "
        + (
            f"rows: the median of {repeats:,} splits (5th to 95th percentile)"
            if repeats > 1
            else "rows"
        )
    )

    def shown(spread: Mapping[str, float]) -> str:
        median, low, high = (_figure(metric, spread[key]) for key in ("median", "p5", "p95"))
        return f"{median} ({low} to {high})" if repeats > 1 else median

    table = _table("", ("train", "test", "epochs"))
    for name, sides in result["learners"].items():
        epochs = f"{sides['epochs']['median']:g}"
        table.add_row(printable(name), shown(sides["train"]), shown(sides["test"]), epochs)
    console.print("", table)
    if repeats == 1:
        console.print("One split can mislead. --repeats 100 shows the spread.", style="dim")


def show_plugins(registry: PluginRegistry) -> None:
    console = _console(sys.stdout)
    kind = None
    for entry in entries(registry):
        if entry.kind != kind:
            console.print("\n" * bool(kind) + f"{entry.kind.upper()}S", style="bold underline")
            kind = entry.kind
        variant = f", variant: {entry.variant}" if entry.variant else ""
        variant += " (the default)" * bool(entry.variant and entry.is_default_variant)
        origin = "" if entry.plugin == "streamlearn" else f"  [from {entry.plugin}]"
        console.print(f"\n{entry.name}{variant}{origin}", style="bold")
        table = Table(box=None, show_header=False, pad_edge=False)
        for name, option in entry.options.items():
            default = option.get("default")
            note = "required" if name in entry.required else f"default {json.dumps(default)}"
            note = "" if default is None and name not in entry.required else f", {note}"
            table.add_row(name, f"{option['description']} ({type_name(option)}{note})".strip())
        for part in (entry.summary, table) if entry.options else (entry.summary,):
            console.print(Padding.indent(part, 2 if isinstance(part, str) else 4))
    for plugin, reason in registry.failures.items():
        console.print(printable(f"\nThe plugin {plugin} failed to load: {reason}"), style="red")
    for clash in registry.clashes():
        console.print(f"\nConflict: {clash}", style="red")
