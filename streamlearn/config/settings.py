"""The sections of a config that belong to the host. Descriptions become the config reference."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    model_validator,
)

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.limits import RecordLimits
from streamlearn.config.bandit import Bandit
from streamlearn.config.decisions import Decide
from streamlearn.config.operation import Http, StateSettings
from streamlearn.config.tasks import ANOMALY, TASKS, Task
from streamlearn.config.values import (
    AnyCase,
    DateFormat,
    Name,
    Names,
    Seconds,
    Section,
    SpanSetting,
    about,
    as_keyword,
)

ColumnType = Annotated[
    Literal["auto", "number", "category", "flag", "text", "date", "ignore"], AnyCase
]
ChampionMetric = Literal[
    "kappa",
    "accuracy",
    "balanced_accuracy",
    "f1",
    "log_loss",
    "roc_auc",
    "average_precision",
    "mae",
    "rmse",
    "pinball",
    "reward",
]
if TYPE_CHECKING:
    TaskSetting = Task
else:
    TaskSetting = Annotated[Literal[*TASKS], AfterValidator(TASKS.get), AnyCase]
RANKING_METRICS = ("roc_auc", "average_precision")
DEFAULT_LEARNERS = ("tree_boost", "linear")
DEFAULT_DETECTOR = {"type": "river", "model": "anomaly.HalfSpaceTrees"}
ALL_FIELDS = "*"
"""In `include`."""
NO_LABEL = "\0"
"""The label's column, where `task: anomaly` has none."""


class Join(Section):
    source: JsonObject | None = about("A second source that holds only labels.", None)
    id: Name | None = about("The id field of label records, if it has another name.", None)
    time: Name | None = about("The time field of label records, if it has another name.", None)
    value: Name | None = about("The class that any label record means.", None)
    wait: SpanSetting | None = about(
        "How long an event waits: event time such as `7d`, or a number of events. "
        "Without it, a million events.",
        None,
    )
    otherwise: Name | None = about("The class of an event whose wait ends with no label.", None)
    settle: Annotated[Literal["first", "at_expiry", "sum"] | None, AnyCase] = about(
        "Learn at the first label, or when the wait ends: with the last label, or with the `sum` "
        "of them. By default `first`, or with `otherwise` `at_expiry`.",
        None,
    )
    withdraw: Name | None = about(
        "An expression. A label record for which it is true takes an earlier label back.", None
    )
    max_pending: int | None = about(
        "A bound on the disk. Past so many waiting events, the oldest are dropped.", None, ge=1
    )

    @property
    def settles_at_expiry(self) -> bool:
        """Or else the class that is reported would be learned ahead of the one that is not."""
        return self.otherwise is not None if self.settle is None else self.settle != "first"

    @model_validator(mode="after")
    def _has_an_end(self) -> Self:
        if self.wait is None and (self.otherwise is not None or self.settles_at_expiry):
            settle = self.settle if self.settle == "sum" else "at_expiry"
            raise ValueError(f"`otherwise` and `settle: {settle}` need a `wait`, such as 7d")
        if self.withdraw is not None and not self.settles_at_expiry:
            raise ValueError(
                "`withdraw` needs `settle: at_expiry`, since what is learned cannot be taken back"
            )
        return self


class Label(Section):
    column: Name = about("The field that holds the label. `label: NAME` is short for this.")
    positive: Name | None = about("The class that `score` is for. Makes the task binary.", None)
    classes: Names | None = about("The only classes allowed. Any other is rejected.", None)
    threshold: float | None = about(
        "Predict the positive class when `score` is at least this.", None, ge=0, le=1
    )
    alert_rate: float | None = about(
        "In place of `threshold`: predict the positive class for about this share of events, "
        "those with the highest of the recent scores.",
        None,
        ge=1e-6,
        lt=1,
    )
    delay: SpanSetting | None = about(
        "Back-test as if labels came this many records, or this much event time, later.", None
    )
    join: Join | None = about("Labels arrive apart from their events.", None)

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, value: object) -> object:
        return {"column": value} if isinstance(value, str | int) else value


class TableSettings(Section):
    source: JsonObject | None = about("Where its rows come from. Required.", None)
    key: Names = about("The field or fields that identify a row.", min_length=1)
    time: Name | None = about(
        "The field that says from when a row holds. Events then see the rows of their own time.",
        None,
    )
    keep: Seconds = about("With `time`: how long a replaced row is kept for late events.", "7d")


class Features(Section):
    default: ColumnType = about("The type of a column that is not listed.", "auto")
    columns: dict[Name, ColumnType] = about(
        "Types by column. A nested object's type covers its fields.", {}
    )
    missing: Names = about("Values that mean missing, besides empty cells, null and NaN.", [])
    case_sensitive: Names = about("Columns, the label too, whose values match exactly.", [])
    decimal: Literal[".", ","] = about("The decimal mark in text that holds a number.", ".")
    thousands: Literal[",", ".", " ", "'"] | None = about("The thousands separator.", None)
    date_order: Annotated[Literal["dmy", "mdy"] | None, AnyCase] = about(
        "How to read a date such as 03/04/2025.", None
    )
    date_formats: dict[Name, DateFormat] = about(
        "By column, what its dates are: `unix`, `compact` (20250301), `excel`, `unix_days`, "
        "`julian`, `dotnet_ticks`, `filetime`, or a pattern such as `%y%m%d%H`.",
        {},
    )

    @model_validator(mode="after")
    def _marks_differ(self) -> Self:
        if self.decimal == self.thousands:
            raise ValueError("`decimal` and `thousands` must differ")
        return self


class Drift(Section):
    detector: Name = about("A class of `river.drift`, such as `binary.DDM`.", "ADWIN")
    params: JsonObject = about("The detector's parameters.", {})
    reset: bool = about("Start the learner afresh when its errors rise.", False)

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, value: object) -> object:
        if value is True:
            return {}
        return {"detector": value} if isinstance(value, str) else value


class LearnerOptions(Section):
    type: Name = about("Which learner. `streamlearn plugins` lists them.")
    name: Name | None = about("Its name in outputs and state. By default, its type.", None)
    input: Annotated[Literal["raw", "numeric", "binary"] | None, AnyCase] = about(
        "Overrides the encoding that the learner asks for.", None
    )
    learn: bool = about("With `false`, it predicts and is scored, but stays as it is.", True)
    drift: Drift | None = about("Watch its errors for drift. `true` takes the defaults.", None)


class PredictionOptions(Section):
    include: Names = about(
        "Input fields and derived columns to pass through, under `fields`. `*` is all of them.", []
    )
    top: int = about(
        "Add the N most probable classes, under `top`, or a bandit's, under `actions`.", 0, ge=0
    )
    explain: int = about("Add the N largest contributions, under `explain`.", 0, ge=0)
    interval: float | None = about(
        "For a regression: add `lower` and `upper`, which hold the label with this chance.",
        None,
        gt=0,
        lt=1,
    )
    learners: Annotated[Literal["champion", "all"], AnyCase] = about(
        "`all` adds every learner's answer, under `learners`.", "champion"
    )

    @property
    def named_fields(self) -> list[str]:
        return [name for name in self.include if name != ALL_FIELDS]


class Sinks(Section):
    predictions: JsonObject | None = about("One record per event.", None)
    metrics: JsonObject | None = about("Reports, drifts and champion changes.", None)
    dead_letters: JsonObject | None = about("Rejected records, with the reason.", None)
    outcomes: JsonObject | None = about(
        "Each prediction beside its label, once that is known.", None
    )


class Metrics(Section):
    every: int = about("Scored records between reports.", 1000, ge=1)
    window: int = about("Scored records in the `window` figures.", 1000, ge=1, le=10_000_000)
    detail: bool = about(
        "Put the summary's `health`, `thresholds` and `calibration` in every report too.",
        False,
    )


class Champion(Section):
    metric: Annotated[ChampionMetric | None, AnyCase] = about(
        "What picks the champion. By default `kappa`, `average_precision` while label.positive is "
        "rare, `rmse` for a regression, `pinball` for a quantile, `roc_auc` for anomalies, or "
        "`reward` for a bandit.",
        None,
    )
    window: int | None = about(
        "Scored records that it is judged over. By default 1000, or 50000 for `roc_auc`, "
        "`average_precision` and `reward`.",
        None,
        ge=1,
        le=10_000_000,
    )
    evidence: float = about("The standard errors by which a challenger must lead.", 2, gt=0, le=100)
    margin: float = about(
        "The lead that a challenger needs; for a loss, as a share of the champion's.", 0.01, ge=0
    )
    pin: Name | None = about("Always publish this learner, with the others in shadow.", None)


class Batching(Section):
    size: int = about("The most records in a batch. Results never depend on it.", 32768, ge=1)
    wait: Seconds = about("The longest that a record waits for its batch to fill.", "20ms")


class Limits(Section):
    record_bytes: int = about("Bytes in a record.", RecordLimits.record_bytes, ge=16, le=1 << 28)
    depth: int = about("Levels of nesting in a record.", RecordLimits.depth, ge=1, le=200)
    fields: int = about(
        "Fields in a record, and columns in all. Ten times as many where events list actions.",
        RecordLimits.fields,
        ge=1,
    )
    features: int = about("Categories and tokens that keep a readable name.", 100_000, ge=0)
    classes: int = about("Distinct classes.", 256, ge=2, le=4096)

    def for_records(self) -> RecordLimits:
        return RecordLimits(self.record_bytes, self.depth, self.fields)


class Settings(Section):
    plugins: Names = about("Python files or module names that add components.", [])
    source: JsonObject = about("Where events come from.")
    id: Name | None = about("The field that identifies an event. By default, its position.", None)
    time: Name | None = about("The field that holds event time.", None)
    task: TaskSetting = about("What is predicted.", "classification")
    label: Label = about("What to learn. With `task: anomaly` it is optional, and only scores.")
    bandit: Bandit | None = about("With `task: bandit`: its actions, and how it explores.", None)
    weight: Name | None = about("The column that says how much a record counts in learning.", None)
    where: Name | None = about("An expression. Events for which it is not true are skipped.", None)
    tables: dict[Name, TableSettings] = about("Rows that lookups and windows read, by name.", {})
    transforms: list[JsonObject] = about("Windows and other derived columns, made in order.", [])
    features: Features = about("How fields are read.", {})
    learners: list[JsonObject] = about(
        "The models. All see every record. For anomalies, the default is river's HalfSpaceTrees.",
        [{"type": name} for name in DEFAULT_LEARNERS],
        min_length=1,
    )
    learn: bool = about(
        "With `false`, events are predicted and scored, and nothing is learned.", True
    )
    champion: Champion = about("Which learner's predictions are published.", {})
    decide: Decide | None = about("Rules that turn each prediction into a decision.", None)
    sinks: Sinks = about("Where results go.", {})
    metrics: Metrics = about("How often, and over how much, learners are scored.", {})
    batch: Batching = about("Upper limits on a batch.", {})
    state: StateSettings | None = about("Checkpoints. Optional for files.", None)
    guarantee: Annotated[Literal["exactly_once", "at_least_once"] | None, AnyCase] = about(
        "By default, the strongest that the source and sinks allow.", None
    )
    scale: Annotated[Literal["single", "shared", "per_partition"], AnyCase] = about(
        "One process, one model across workers, or a model for each Kafka partition.", "single"
    )
    standby: bool = about(
        "Copies with the same `group` elect one to run, and keep up with it.", False
    )
    on_error: Annotated[Literal["reject", "stop"], AnyCase] = about(
        "Whether a bad record becomes a dead letter, or ends the run.", "reject"
    )
    http: Http | None = about(
        "The dashboard, health checks, Prometheus, `/predict` and `/events`.", None
    )
    limits: Limits = about("Sizes past which input is refused or hashed.", {})

    @model_validator(mode="before")
    @classmethod
    def _anomalies_need_no_label(cls, value: Json) -> Json:
        if isinstance(value, dict) and as_keyword(value.get("task")) == ANOMALY.name:
            label = value.get("label") or {}
            if isinstance(label, dict) and "column" not in label:
                return value | {"label": {"column": NO_LABEL, "positive": True} | label}
        return value

    @model_validator(mode="before")
    @classmethod
    def _listed_actions_need_room(cls, value: Json) -> Json:
        """Each feature of each action is a field of the record."""
        bandit = value.get("bandit") if isinstance(value, dict) else None
        if isinstance(bandit, dict) and isinstance(bandit.get("actions"), dict):
            limits = value.get("limits", {})
            if isinstance(limits, dict):
                return value | {"limits": {"fields": 10 * RecordLimits.fields} | limits}
        return value

    @property
    def has_score(self) -> bool:
        """Whether a prediction has a `score`, for a positive class."""
        return self.label.positive is not None or not self.task.is_supervised

    @property
    def runs_as_copies(self) -> bool:
        """Whether several processes may have this config, and so share its state."""
        return self.scale != "single" or self.standby

    @property
    def takes_posts(self) -> bool:
        return self.http is not None and self.http.ingest

    @property
    def reads_times(self) -> bool:
        """Whether anything depends on event time. If not, a bad time rejects no record."""
        label = self.label
        return bool(label.join or self.transforms or (label.delay and label.delay.in_time))
