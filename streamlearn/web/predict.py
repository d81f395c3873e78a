"""POST /predict: answers from the live champion, with nothing learned or counted."""

from collections.abc import Mapping

from starlette.responses import JSONResponse, Response

from streamlearn.aliases import Json
from streamlearn.config.deployment import Deployment
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.contracts.format import Expectations
from streamlearn.formats.json.format import JsonLinesFormat
from streamlearn.runtime.status import Board
from streamlearn.web.guard import refusal

_MOST_RECORDS = 1000


def answer(deployment: Deployment, board: Board, body: bytes, query: Mapping[str, str]) -> Response:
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
    if len(records) > _MOST_RECORDS:
        return refusal(413, f"A request may hold {_MOST_RECORDS} records.")

    status = board.get(numbers.pop("partition", None))
    if status is None and deployment.settings.scale == "per_partition":
        held = sorted(key for key in list(board) if key is not None)
        return refusal(400, "Choose a `partition` that this worker holds.", partitions=held)
    if status is None or status.pipeline is None:
        return refusal(503, "The model is not loaded yet.")
    chunk = Chunk.of(records, None, None, limits)
    extras = deployment.extras.model_copy(update=numbers)
    try:
        with status.exclusive():
            outputs = list(status.pipeline.ask(chunk, extras))
    except StreamlearnError as error:
        return refusal(422, f"{error} ({error.__cause__!r})")
    if rejected := [
        d for role, output in outputs if role == "dead_letters" for d in output.dicts()
    ]:
        return refusal(422, f"{rejected[0]['position']}: {rejected[0]['reason']}")
    answers = [record for _, output in outputs for record in output.dicts()]
    return JSONResponse(answers if isinstance(parsed, list) else answers[0])
