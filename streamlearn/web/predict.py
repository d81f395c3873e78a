"""POST /predict: answers from the live champion, with nothing learned or counted."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np
from starlette.responses import JSONResponse, Response

from streamlearn.aliases import Json, JsonObject
from streamlearn.columnar.arrays import NO_FLAGS
from streamlearn.config.deployment import Deployment
from streamlearn.config.settings import PredictionOptions
from streamlearn.contracts.errors import LearnerError, StreamlearnError
from streamlearn.contracts.format import Expectations
from streamlearn.formats.json.format import JsonLinesFormat
from streamlearn.pipeline.predicting import predict_records
from streamlearn.pipeline.shared import SharedPartition
from streamlearn.runtime.status import Status, Statuses
from streamlearn.web.bodies import MOST_RECORDS
from streamlearn.web.guard import refusal


def answers_at_once(status: Status) -> bool:
    """If so, handing a request to another thread would take longer than answering it."""
    pipeline = status.pipeline
    return pipeline is not None and pipeline.runs_in_batches and not status.is_busy


def answer(
    deployment: Deployment, statuses: Statuses, body: bytes, query: Mapping[str, str]
) -> Response:
    numbers = {}
    for name in ("explain", "top", "partition"):
        if text := {"true": "5", "false": "0"}.get(query.get(name, ""), query.get(name)):
            if not (text.isascii() and text.isdecimal() and len(text) < 7):
                return refusal(400, f"`{name}` must be a whole number.")
            numbers[name] = int(text)
    limits = deployment.settings.limits.for_records()
    format = JsonLinesFormat()
    format.expected = Expectations(limits)
    try:
        parsed: Json = format.decode(body)
    except ValueError as error:
        return refusal(400, f"The body cannot be read: {error}.")
    records = parsed if isinstance(parsed, list) else [parsed]
    if len(records) > MOST_RECORDS:
        return refusal(413, f"A request may hold {MOST_RECORDS} records.")

    status = statuses.get(numbers.pop("partition", None))
    sharing = _shared_partitions(statuses)
    if deployment.settings.scale == "shared":
        if not sharing:
            return refusal(503, "This worker holds no partition that scores. Ask another.")
        status = next(iter(sharing.values()))
    if status is None and deployment.settings.scale == "per_partition":
        held = sorted(key for key in list(statuses) if key is not None)
        return refusal(400, "Choose a `partition` that this worker holds.", partitions=held)
    if status is None or status.pipeline is None:
        return refusal(503, "The model is not loaded yet.")
    status.last_asked = time.monotonic()
    extras = deployment.extras.model_copy(update=numbers) if numbers else deployment.extras
    try:
        if sharing:
            predictions = _predict_across(sharing, records, extras)
        else:
            with status.exclusive():
                predictions = predict_records(status.pipeline, records, extras, needs_a_field=True)
    except LearnerError as error:
        status.trouble.note_answers(1, np.ones(1, np.bool_))
        return refusal(503, f"{error} ({error.__cause__!r})")
    except StreamlearnError as error:
        return refusal(422, str(error))
    status.trouble.note_answers(len(records), None)
    return JSONResponse(predictions if isinstance(parsed, list) else predictions[0])


def _shared_partitions(statuses: Statuses) -> dict[int, Status]:
    """In order, so that two requests cannot each hold what the other waits for."""
    held = {
        number: status
        for number, status in dict(statuses).items()
        if number is not None and isinstance(status.pipeline, SharedPartition)
    }
    return dict(sorted(held.items()))


def _predict_across(
    statuses: Mapping[int, Status], records: Sequence[Json], extras: PredictionOptions
) -> list[JsonObject]:
    """With the windows that this worker holds. An answer names those that another has."""
    with contextlib.ExitStack() as stack:
        for status in statuses.values():
            stack.enter_context(status.exclusive())
        pipelines = {key: cast(SharedPartition, each.pipeline) for key, each in statuses.items()}
        first = next(iter(pipelines.values()))
        windows = stack.enter_context(first.asking(pipelines))
        predictions = predict_records(first, records, extras, needs_a_field=True)
    for place, window in windows.items():
        for row in np.flatnonzero(np.concatenate([NO_FLAGS, *window.unseen])).tolist():
            predictions[row].setdefault("unseen_transforms", []).append(place)
    return predictions
