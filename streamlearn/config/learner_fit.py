"""Checks that the learners can do what the rest of the config asks of them."""

import contextlib
import copy

from river import base

from streamlearn.config.coherence import Problems, Trials
from streamlearn.config.deployment import LearnerConfig
from streamlearn.config.document import Place
from streamlearn.config.settings import RANKING_METRICS, PredictionOptions, Settings
from streamlearn.config.tasks import ANOMALY, CLASSIFICATION, REGRESSION, Task
from streamlearn.contracts.estimator import TakesBatches, takes_weights
from streamlearn.contracts.regressor import BatchRegressor
from streamlearn.text.wording import suggest


def of_learners(settings: Settings, learners: list[LearnerConfig], trials: Trials) -> Problems:
    names = [learner.name for learner in learners]
    for number, learner in enumerate(learners):
        place: Place = ("learners", number)
        if learner.name in names[:number]:
            yield (
                place,
                f"another learner is called {learner.name!r} too. Give each its own `name`.",
            )
        yield from _of_model(settings, learner.name, place, trials[place])
        yield from _of_drift(settings, learner, (*place, "drift"))
    yield from _of_probabilities(settings, names, trials)
    yield from _of_posted_classes(settings, names, trials)
    pin = settings.champion.pin
    metric = settings.champion.metric
    if pin is not None and pin not in names:
        yield ("champion", "pin"), f"there is no learner {pin!r}. {suggest(pin, names)}"
    if metric and metric not in settings.task.metrics:
        hint = " with no `loss: {quantile: Q}`" * (metric == "pinball")
        yield ("champion", "metric"), f"{metric} is not a metric for {settings.task}{hint}."
    elif metric in RANKING_METRICS and settings.label.positive is None:
        yield ("champion", "metric"), f"{metric} ranks by `score`, so it needs label.positive."


def with_their_quantile(
    settings: Settings, learners: list[LearnerConfig], trials: Trials
) -> Settings:
    """A regression predicts what its first learner does, or its pinned one."""
    names = [learner.name for learner in learners]
    pin = settings.champion.pin
    model = trials.get(("learners", names.index(pin) if pin in names else 0))
    if settings.task is REGRESSION and isinstance(model, BatchRegressor) and model.quantile:
        return settings.model_copy(update={"task": REGRESSION.of_quantile(model.quantile)})
    return settings


def of_extras(settings: Settings, extras: PredictionOptions) -> Problems:
    if extras.interval is not None and (settings.task.has_classes or settings.task.has_actions):
        yield ("sinks", "predictions", "interval"), "needs `task: regression`."


def _of_model(settings: Settings, name: str, place: Place, model: object) -> Problems:
    if not hasattr(model, "learn_one"):
        yield place, "the plugin's factory did not return a learner with `learn_one`."
        return
    task = _task_of(model)
    wanted = REGRESSION if settings.task.has_actions else settings.task
    if str(task) != wanted.name and (task or not settings.task.is_supervised):
        other = f", or set `task: {task}`" if task else ""
        yield (
            place,
            f"{name!r} does not do {settings.task}: choose "
            f"{settings.task.suitable_learner}{other}.",
        )
    if settings.weight and not takes_weights(model):
        yield (
            place,
            f"{name!r} cannot weigh its records. With `weight`, choose tree_boost, stump_boost, "
            "linear, or a model whose `learn_one` takes `w`.",
        )


def _task_of(model: object) -> Task | None:
    """None for a model that does not say."""
    if isinstance(model, base.Classifier):
        return CLASSIFICATION
    if isinstance(model, base.Regressor):
        return REGRESSION
    return ANOMALY if hasattr(model, "score_one") else None


def _of_drift(settings: Settings, learner: LearnerConfig, place: Place) -> Problems:
    if not learner.build_detector:
        return
    if not settings.task.is_supervised:
        yield place, "watches errors, and an anomaly detector learns nothing from labels."
    if settings.task.has_actions and learner.drift and learner.drift.reset:
        yield (*place, "reset"), "is not for a bandit, which keeps exploring to follow drift."
    if not settings.task.has_classes and isinstance(
        learner.build_detector(), base.BinaryDriftDetector
    ):
        yield (
            place,
            "this detector takes only right or wrong. For a regression, use ADWIN, PageHinkley or "
            "KSWIN.",
        )


def _of_posted_classes(settings: Settings, names: list[str], trials: Trials) -> Problems:
    label = settings.label
    is_open = settings.task.gives_probabilities and label.positive is None
    if not (settings.takes_posts and is_open) or len(label.classes or ()) == 2:
        return
    if not any(getattr(trials["learners", n], "_multiclass", False) for n in range(len(names))):
        yield (
            ("label",),
            f"{names[0]!r} takes two classes, and a client could post a third. Set label.positive, "
            "or list the two in label.classes.",
        )


def _of_probabilities(settings: Settings, names: list[str], trials: Trials) -> Problems:
    metric = settings.champion.metric
    judges_them = metric in ("log_loss", *RANKING_METRICS) and settings.champion.pin is None
    cuts = [key for key in ("threshold", "alert_rate") if getattr(settings.label, key) is not None]
    if not settings.task.gives_probabilities or not (judges_them or cuts):
        return
    lacking = [
        name
        for number, name in enumerate(names)
        if not _gives_probabilities(trials["learners", number])
    ]
    if lacking and judges_them:
        yield (
            ("champion", "metric"),
            f"{metric} needs probabilities, and {lacking[0]!r} gives none.",
        )
    if len(lacking) == len(names) and cuts:
        yield ("label", cuts[0]), "applies to probabilities, and no learner gives any."


def _gives_probabilities(model: object) -> bool:
    if not hasattr(model, "predict_proba_one"):
        return isinstance(model, TakesBatches)
    # An untrained model may raise anything at an empty record, but only one error means "never".
    with contextlib.suppress(Exception):
        try:
            copy.deepcopy(model).predict_proba_one({})
        except NotImplementedError:
            return False
    return True
