"""The promises that a learner must keep, beyond those that river checks."""

import contextlib
import copy
import io
import math
import pickle
import random
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
from river import base

from streamlearn import archive
from streamlearn.aliases import JsonObject, X, Y
from streamlearn.commands.session import Session
from streamlearn.contracts.batch import Input
from streamlearn.pipeline import saved_model
from streamlearn.pipeline.encoder import Encoder
from streamlearn.testing.checklist import require, run_checks


@dataclass(frozen=True)
class _LearnerUnderTest:
    learner: Any
    input: Input
    rows: int

    @property
    def is_regressor(self) -> bool:
        return isinstance(self.learner, base.Regressor)

    def fresh(self) -> Any:
        return copy.deepcopy(self.learner)

    def records(self, count: int) -> Iterator[JsonObject]:
        """An easy stream: the colour decides, except for a little noise."""
        draw = random.Random(0)
        for _ in range(count):
            color = draw.choice(["red", "green", "blue"])
            shape = draw.choice(["box", "ball"])
            size = round(draw.gauss(4 if color == "red" else 0, 1), 3)
            y = 2 * size + 1 if self.is_regressor else (color == "red") != (draw.random() < 0.03)
            yield {"color": color, "shape": shape, "size": size, "wet": draw.random() < 0.5, "y": y}

    def stream(self, count: int) -> Iterator[tuple[X, Y]]:
        encoder = Encoder(self.input)
        for record in self.records(count):
            y = record.pop("y")
            yield encoder.encode(record), y


def _chances(model: Any, x: JsonObject) -> dict[Y, float]:
    with contextlib.suppress(NotImplementedError):
        return dict(model.predict_proba_one(x)) if hasattr(model, "predict_proba_one") else {}
    return {}


def _answer(model: Any, x: JsonObject) -> str:
    # As text, so that a NaN equals itself and is left to the check that is about it.
    return repr((model.predict_one(x), sorted(_chances(model, x).items())))


def prediction_changes_nothing(subject: _LearnerUnderTest) -> None:
    quiet = subject.fresh()
    asked = subject.fresh()
    rows = list(subject.stream(300))
    for number, (x, y) in enumerate(rows):
        _answer(asked, rows[-number][0])
        if number % 20 == 0:
            same = _answer(copy.deepcopy(quiet), x) == _answer(asked, x)
            require(same, f"on row {number}, a model that was asked more often answers differently")
        quiet.learn_one(x, y)
        asked.learn_one(x, y)


def restored_model_predicts_the_same(subject: _LearnerUnderTest) -> None:
    model = restored = subject.fresh()
    for number, (x, y) in enumerate(subject.stream(450)):
        if number % 150 == 0:
            file = io.BytesIO()
            archive.write(file, saved_model.capture(model, "learner", None))
            saved = msgspec.convert(archive.read(file.getvalue(), "memory"), saved_model.SavedModel)
            restored = saved_model.restore(subject.fresh(), saved, "learner", None)
        same = _answer(model, x) == _answer(restored, x)
        require(same, f"{number % 150} rows after being restored, the model answers differently")
        model.learn_one(x, y)
        restored.learn_one(x, y)


def memory_levels_off(subject: _LearnerUnderTest) -> None:
    session = _session(subject, 1000)
    sizes = []
    records = list(subject.records(subject.rows))
    for start in range(8):
        session.push(records[start * len(records) // 8 : (start + 1) * len(records) // 8])
        [model] = session.learners.values()
        sizes.append(len(pickle.dumps(model)))
    middle = max(sizes[:4])
    last = min(sizes[-2:])
    require(
        last <= 1.25 * middle + 2048,
        f"the model grew from {middle:,} bytes to {last:,} in the second half of {subject.rows:,} "
        "rows. If it has a larger window than that, raise `rows`",
    )


def batch_equals_per_record(subject: _LearnerUnderTest) -> None:
    if not hasattr(subject.learner, "predict_learn_batch"):
        return
    model = subject.fresh()
    expected = []
    for x, y in subject.stream(400):
        predicted = model.predict_one(x)
        expected.append((predicted, _chances(model, x).get(predicted)))
        model.learn_one(x, y)
    for size in (1, 7, 400):
        published = _session(subject, size).push(subject.records(400))
        # Until both classes have appeared, the host cannot name them all.
        for number in range(20, 400):
            actual = published[number]["prediction"], published[number]["probability"]
            require(
                all(map(_is_close, actual, expected[number])),
                f"with batches of {size}, row {number} gets {actual}; "
                f"one by one it gets {expected[number]}",
            )


def _is_close(one: object, other: object) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=1e-9, abs_tol=1e-12)
    return one == other


def probabilities_stay_finite(subject: _LearnerUnderTest) -> None:
    model = subject.fresh()
    encoder = Encoder(subject.input)
    records = list(subject.records(1500))
    records[100]["size"], records[200] = 5e19, {"y": records[200]["y"]}
    records[300:] = [records[300]] * 1100 + records[1400:]
    for number, record in enumerate(records):
        x = encoder.encode({key: value for key, value in record.items() if key != "y"})
        if subject.is_regressor:
            is_sound = math.isfinite(predicted := model.predict_one(x) or 0)
        else:
            predicted = _chances(model, x)
            is_sound = all(0 <= chance <= 1 + 1e-9 for chance in predicted.values())
        require(
            is_sound, f"after an outlier and a long run of one row, row {number} gets {predicted}"
        )
        model.learn_one(x, record["y"])


def beats_the_baseline(subject: _LearnerUnderTest) -> None:
    session = _session(subject, 1000)
    session.push(subject.records(2000))
    summary = session.summary()
    [learner_summary] = summary["learners"].values()
    plain = summary["baselines"]["median" if subject.is_regressor else "majority"]
    key, sign = ("mae", -1) if subject.is_regressor else ("accuracy", 1)
    figure = learner_summary["window"][key]
    bar = plain["window"][key]
    require(
        figure is not None and sign * (figure - bar) > 0.05,
        f"on an easy stream its {key} is {figure}, beside {bar} for the baseline",
    )


def river_checks(subject: _LearnerUnderTest) -> None:
    from river import checks

    if isinstance(subject.learner, base.Estimator):
        checks.check_estimator(subject.fresh())


def _session(subject: _LearnerUnderTest, size: int) -> Session:
    return Session(
        {
            "task": "regression" if subject.is_regressor else "classification",
            "label": "y" if subject.is_regressor else {"column": "y", "positive": True},
            "learners": [{"type": subject.learner, "input": subject.input}],
            "batch": {"size": size},
        }
    )


_CHECKS: list[Callable[[_LearnerUnderTest], None]] = [
    prediction_changes_nothing,
    restored_model_predicts_the_same,
    memory_levels_off,
    batch_equals_per_record,
    probabilities_stay_finite,
    beats_the_baseline,
    river_checks,
]


def check_learner(
    learner: Any, input: Input = "raw", *, rows: int = 16_000, skip: Collection[str] = ()
) -> None:
    """Raise AssertionError, naming each check that this untrained learner fails.

    The checks are `prediction_changes_nothing`, `restored_model_predicts_the_same`,
    `memory_levels_off` (over `rows` rows), `batch_equals_per_record`,
    `probabilities_stay_finite`, `beats_the_baseline` and `river_checks`.
    """
    run_checks(type(learner).__name__, _CHECKS, _LearnerUnderTest(learner, input, rows), skip)
