"""The figures behind /metrics."""

import itertools
import time
from collections.abc import Callable, Iterator

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from streamlearn.aliases import JsonObject
from streamlearn.contracts.sharing import partition_name
from streamlearn.runtime.status import LATENCY_BOUNDS, Status, Statuses
from streamlearn.web.throughput import lag_of

_SCORES = (
    *("accuracy", "kappa", "precision", "recall", "f1", "log_loss", "roc_auc"),
    *("average_precision", "mae", "rmse", "r2", "bias", "pinball"),
    *("reward", "lower", "upper", "effective_rows"),
)
_FAMILIES: dict[str, tuple[type[CounterMetricFamily | GaugeMetricFamily], str, tuple[str, ...]]] = {
    "records": (CounterMetricFamily, "Records, by what became of them.", ("outcome",)),
    "learned": (CounterMetricFamily, "Records learned from.", ()),
    "left_out": (CounterMetricFamily, "Examples that the trainer had no time for.", ()),
    "learner_failures": (CounterMetricFamily, "Steps on which a learner raised.", ("learner",)),
    "transform": (
        GaugeMetricFamily,
        "What a transform holds, and has dropped.",
        ("position", "type", "count"),
    ),
    "table": (GaugeMetricFamily, "A table's rows, and its records' fates.", ("table", "count")),
    "rule": (CounterMetricFamily, "Events for which a rule was the first to hold.", ("rule",)),
    "decision": (CounterMetricFamily, "Events, by their decision.", ("decision",)),
    "rule_precision": (GaugeMetricFamily, "The positive share of known outcomes.", ("rule",)),
    "decision_precision": (GaugeMetricFamily, "The same, by decision.", ("decision",)),
    "stopped": (GaugeMetricFamily, "The positives that a rule has hidden.", ("rule", "figure")),
    "action_share": (GaugeMetricFamily, "The share of events that got an action.", ("action",)),
    "action_reward": (GaugeMetricFamily, "Its mean reward.", ("action",)),
    "explored": (GaugeMetricFamily, "The share of events that did not get the best action.", ()),
    "score": (GaugeMetricFamily, "A learner's score.", ("learner", "metric", "span")),
    "published_score": (GaugeMetricFamily, "The score of what was published.", ("metric", "span")),
    "baseline_score": (GaugeMetricFamily, "A baseline's score.", ("baseline", "metric", "span")),
    "champion": (GaugeMetricFamily, "1 for the learner that is published.", ("learner",)),
    "alert_rate": (GaugeMetricFamily, "The share of recent events that were flagged.", ()),
    "score_share": (GaugeMetricFamily, "The share of recent scores in a band.", ("band",)),
    "feature_missing": (GaugeMetricFamily, "The share of recent events without it.", ("feature",)),
    "feature_drift": (GaugeMetricFamily, "From 0 to 1, against the recent past.", ("feature",)),
    "feature_changes": (CounterMetricFamily, "Sudden changes in its values.", ("feature",)),
    "consumer_lag": (GaugeMetricFamily, "Offsets not yet processed.", ()),
    "pending_labels": (GaugeMetricFamily, "Events that await a label.", ()),
    "labels_behind": (GaugeMetricFamily, "How far the stream is past its latest label.", ("unit",)),
    "repeated": (CounterMetricFamily, "Skipped records that repeated a recent one.", ()),
    "join": (CounterMetricFamily, "Outcomes of the label join.", ("outcome",)),
    "checkpoint_age_seconds": (GaugeMetricFamily, "Time since the last checkpoint.", ()),
    "checkpoint_seconds": (GaugeMetricFamily, "What the last checkpoint took.", ("phase",)),
    "checkpoint_failures": (CounterMetricFamily, "Times that the store did not answer.", ()),
}
Sample = tuple[str, tuple[str, ...], float | None]


class StatusCollector(Collector):
    """With several workers, every series also has a `partition` label."""

    def __init__(
        self, statuses: Statuses, has_partitions: bool, why_not_ready: Callable[[], str | None]
    ) -> None:
        self._why_not_ready = why_not_ready
        self._statuses = statuses
        self._common = ["partition"] * has_partitions

    def collect(self) -> Iterator[Metric]:
        families = {
            name: kind(f"streamlearn_{name}", text, labels=[*self._common, *labels])
            for name, (kind, text, labels) in _FAMILIES.items()
        }
        latency = HistogramMetricFamily(
            "streamlearn_batch_seconds", "Time to process a batch.", labels=self._common
        )
        for partition, status in list(self._statuses.items()):
            partition_labels = [partition_name(partition or 0)] * len(self._common)
            for name, labels, value in _samples(status):
                if value is not None:
                    families[name].add_metric([*partition_labels, *labels], value)
            bounds = [*map(str, LATENCY_BOUNDS), "+Inf"]
            counts = status.latency_counts
            buckets = list(zip(bounds, itertools.accumulate(counts), strict=True))
            latency.add_metric(partition_labels, buckets, status.latency_sum)
        yield from (*families.values(), latency)
        is_ready = self._why_not_ready() is None
        yield GaugeMetricFamily("streamlearn_ready", "1 when /ready succeeds.", value=is_ready)


def _samples(status: Status) -> Iterator[Sample]:
    with status.exclusive():
        if status.pipeline is None:
            return
        summary = status.pipeline.summary()
        counts = status.since_start(status.pipeline)
        champions = status.pipeline.snapshot().score.champion_learners
        has_deciles = not status.pipeline.deployment.settings.task.has_classes
    for outcome in ("predicted", "joined", "skipped", "rejected"):
        yield "records", (outcome,), counts[outcome]
    yield "learned", (), counts["learned"]
    yield "left_out", (), counts.get("left_out")
    yield "repeated", (), counts["repeated"]
    for name, card in summary["learners"].items():
        yield from _scores("score", (name,), card)
        yield "learner_failures", (name,), counts[f"failures/{name}"]
        yield "champion", (name,), name in champions
    for name, card in summary["baselines"].items():
        yield from _scores("baseline_score", (name,), card)
    yield from _scores("published_score", (), summary["published"])
    yield from _health(summary["health"], counts, has_deciles)
    for position, transform in enumerate(summary.get("transforms", ())):
        for name in transform.keys() - {"type"}:
            yield "transform", (str(position), transform["type"], name), transform[name]
    for table, figures in summary.get("tables", {}).items():
        yield from (("table", (table, name), count) for name, count in figures.items())
    for family in ("rule", "decision") if "decide" in summary else ():
        for name, figures in summary["decide"][f"{family}s"].items():
            yield family, (name,), counts[f"{family}s/{name}"]
            yield f"{family}_precision", (name,), figures["precision"]
            for figure, value in (figures["stopped"] or {}).items():
                yield "stopped", (name, figure), value
    if bandit := summary.get("bandit"):
        yield "explored", (), bandit["explored"]
        for action in bandit["actions"]:
            yield "action_share", (action["action"],), action["share"]
            yield "action_reward", (action["action"],), action["reward"]
    join = summary.get("join", {})
    yield "pending_labels", (), join.get("pending", 0)
    for unit, amount in summary.get("labels_behind", {}).items():
        yield "labels_behind", (unit,), amount
    for outcome in sorted(join.keys() - {"pending", "early_labels"}):
        yield "join", (outcome,), counts[f"join/{outcome}"]
    yield "consumer_lag", (), lag_of([status])
    yield "checkpoint_seconds", ("prepare",), status.checkpoint_pause
    yield "checkpoint_seconds", ("store",), status.checkpoint_write
    yield "checkpoint_failures", (), status.checkpoint_failures
    yield (
        "checkpoint_age_seconds",
        (),
        status.checkpoint_time and time.time() - status.checkpoint_time,
    )


def _health(health: JsonObject, counts: dict[str, int], has_deciles: bool) -> Iterator[Sample]:
    yield "alert_rate", (), health["alert_rate"]
    for number, bucket in enumerate(health["scores"], 1):
        # A regression's bands are deciles, whose bounds move and would each make a new series.
        band = f"decile {number}" if has_deciles else f"{bucket['from']:g} to {bucket['to']:g}"
        yield "score_share", (band,), bucket["share"]
    for feature in health["features"]:
        for figure in ("missing", "drift"):
            yield f"feature_{figure}", (feature["name"],), feature[figure]
        yield "feature_changes", (feature["name"],), counts.get(f"changes/{feature['name']}", 0)


def _scores(family: str, labels: tuple[str, ...], card: JsonObject) -> Iterator[Sample]:
    for span, figures in (("all", card), ("window", card["window"])):
        for metric in _SCORES:
            yield family, (*labels, metric, span), figures.get(metric)
