"""What the dashboard and the report draw, as JSON."""

import collections
import time

from streamlearn.aliases import JsonObject
from streamlearn.config.deployment import Deployment
from streamlearn.pipeline.pipeline import Pipeline
from streamlearn.runtime.status import Board, Status

_SHOWN_FINDINGS = 8
_SHOWN_CLASSES = 12
_FORM_FIELDS = 60
_PULSE_SAMPLES = 300


def problem_of(board: Board) -> str | None:
    """Why the process is not ready, if it is not. A worker with no partition is ready."""
    for partition, status in list(board.items()):
        if problem := status.problem():
            return problem if partition is None else f"partition {partition}: {problem}"
    return None


def lag_of(statuses: list[Status]) -> int | None:
    lags = [lag for s in statuses if s.source and (lag := s.source.lag()) is not None]
    return sum(lags) if lags else None


class Pulse:
    """Throughput and lag over the last few minutes."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._time = time.monotonic()
        self._read: dict[int | None, int] = {}
        self.samples: collections.deque[tuple[float, float, int | None]] = collections.deque(
            maxlen=_PULSE_SAMPLES
        )

    def sample(self) -> None:
        board = dict(self._board)
        now = time.monotonic()
        read = {key: s.pipeline.counts.read for key, s in board.items() if s.pipeline}
        gained = sum(
            max(0, count - self._read.get(key, board[key].read_at_start or 0))
            for key, count in read.items()
        )
        self.samples.append(
            (time.time(), gained / (now - self._time), lag_of(list(board.values())))
        )
        self._time = now
        self._read = read


def snapshot(deployment: Deployment, board: Board, partition: int | None) -> JsonObject:
    """The view of one pipeline: that of `partition`, or else the first."""
    running = {key: status for key, status in dict(board).items() if status.pipeline}
    settings = deployment.settings
    view: JsonObject = {
        "label": "anomalies" if settings.task == "anomaly" else settings.label.column,
        "is_regression": settings.task == "regression",
        "problem": problem_of(board),
        "partitions": sorted(key for key in running if key is not None),
    }
    if not running:
        return view
    view["partition"] = (
        partition if partition in running else min(running, key=lambda key: key or 0)
    )
    status = running[view["partition"]]
    with status.exclusive():
        assert status.pipeline
        view |= _pipeline_view(status.pipeline)
    age = status.checkpoint_time and time.time() - status.checkpoint_time
    return view | {"checkpoint_age": age, "dead_letters": list(status.dead_letters)[::-1]}


def _pipeline_view(pipeline: Pipeline) -> JsonObject:
    summary = pipeline.summary()
    columns = pipeline.columns
    cards = [*summary["learners"].values(), *summary["baselines"].values(), summary["published"]]
    confusion = _commonest(summary["published"].get("confusion", {}))
    for card in (*cards, *(card["window"] for card in cards)):
        card.pop("confusion", None)
        card.pop("classes", None)
    models = {
        name: {
            "summary": found.summary,
            "findings": [vars(f) | {"label": str(f.label)} for f in found.findings],
            "rules": list(map(str, found.rules)),
        }
        for name, found in pipeline.describe(_SHOWN_FINDINGS).items()
    }
    types = dict(zip(columns.names, columns.types, strict=True))
    return {
        "summary": summary,
        "confusion": confusion,
        "curves": _curves(pipeline),
        "events": [
            {key: event.get(key) for key in ("kind", "scored", "learner")}
            for event in pipeline.score.scoreboard.history.events
        ],
        "models": models,
        "fields": [[name, types[name]] for name in columns.in_use()[:_FORM_FIELDS]],
    }


def _commonest(confusion: dict[str, dict[str, int]]) -> JsonObject:
    names = sorted(confusion, key=lambda name: -sum(confusion[name].values()))[:_SHOWN_CLASSES]
    counts = [[confusion[actual][predicted] for predicted in names] for actual in names]
    return {"classes": names, "counts": counts, "hidden": len(confusion) - len(names)}


def _curves(pipeline: Pipeline) -> JsonObject:
    """The mean error over a trailing span, at each point of the history and at the present."""
    history = pipeline.score.scoreboard.history
    points = {0: {}, **history.points, history.scored: history.totals}
    marks = sorted(points)
    wanted = min(pipeline.deployment.settings.metrics.window, max(50, history.scored // 8))
    back = max(2, round(wanted / history.stride))
    spans = [(marks[max(0, n - back)], mark) for n, mark in enumerate(marks) if n]
    errors = {
        key: [
            (points[end][key] - points[start].get(key, 0)) / (end - start)
            if key in points[end]
            else None
            for start, end in spans
        ]
        for key in pipeline.score.keys
    }
    return {"scored": marks[1:], "errors": errors, "span": back * history.stride}
