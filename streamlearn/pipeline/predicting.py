"""Predicts records that are no part of the stream, and says where they do not fit the model."""

from collections.abc import Sequence

from streamlearn.aliases import Json, JsonObject
from streamlearn.config.settings import PredictionOptions
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.pipeline.pipeline import Pipeline
from streamlearn.text.folding import fold
from streamlearn.text.wording import quote

_MOST_NAMED = 50


def predict_records(
    pipeline: Pipeline,
    records: Sequence[Json],
    extras: PredictionOptions,
    needs_a_field: bool = False,
) -> list[JsonObject]:
    """One for each record. Raises StreamlearnError, naming the first that cannot be answered."""
    chunk = Chunk.of(records, None, None, pipeline.deployment.settings.limits.for_records())
    answers = []
    for role, output, *_ in pipeline.predict(chunk, extras):
        if role == "dead_letters":
            letter = output.dicts()[0]
            raise StreamlearnError(f"{letter['position']}: {letter['reason']}")
        answers += output.dicts()
    expected = expected_fields(pipeline)
    fields = chunk.records.fields
    folded = list(map(fold, fields))
    is_unknown = [not pipeline.columns.has_field(name) for name in fields]
    numbers = chunk.records.entry_field[chunk.records.cells].tolist()
    bounds = chunk.records.indptr.tolist()
    for answer, record, start, stop in zip(answers, records, bounds, bounds[1:], strict=False):
        field_numbers = dict.fromkeys(numbers[start:stop])
        present = {folded[number] for number in field_numbers}
        # A null says that the sender knows of the field.
        present.update(fold(str(name)) for name, value in record.items() if value is None)
        unknown = [fields[number] for number in field_numbers if is_unknown[number]]
        absent = [name for key, name in expected.items() if key not in present]
        if needs_a_field and unknown and len(absent) == len(expected) > 0:
            raise StreamlearnError(_none_known(record, absent))
        named = {"unknown_fields": unknown, "absent_fields": absent}
        answer |= {key: names[:_MOST_NAMED] for key, names in named.items() if names}
    return answers


def _none_known(record: JsonObject, expected: Sequence[str]) -> str:
    wrappers = [name for name, value in record.items() if isinstance(value, dict | list)]
    advice = (
        f"If the records are inside {quote(wrappers[0])}, send them without it."
        if wrappers
        else f"It has {quote(next(iter(record)))}."
    )
    return f"The record has none of the model's fields, such as {quote(expected[0])}. {advice}"


def expected_fields(pipeline: Pipeline) -> dict[str, str]:
    """By their folded names."""
    deployment = pipeline.deployment
    only_filtered = (
        set(deployment.where.fields if deployment.where else ()) - pipeline.derive.reads()
    )
    needed = [name for name in deployment.needed_fields if name not in only_filtered]
    return {fold(name): name for name in (*pipeline.columns.in_use(), *needed)}
