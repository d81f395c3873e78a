"""Shows a new pipeline the first records of its files, so that it knows its columns' types."""

import contextlib
from dataclasses import replace

from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.contracts.source import HostedSource, Sampled, Source
from streamlearn.pipeline.pipeline import Pipeline
from streamlearn.values.column_types import STRETCH


def look_ahead(pipeline: Pipeline, context: Context) -> None:
    """Not in a topic. What it holds depends on the moment, and a replay must answer alike."""
    _, source = pipeline.deployment.sources()["source"]
    if chunk := first_records(source, context):
        pipeline.look_ahead(chunk)


def first_records(source: Source, context: Context) -> Chunk | None:
    if isinstance(source, Sampled) and source.replayable and not HostedSource(source).replays:
        context = replace(context, durable=False, times=None, is_sample=True)
        if chunks := _first_chunks(source.sample(), context):
            return Chunk.concat(chunks, None)
    return None


def _first_chunks(sample: Source, context: Context) -> list[Chunk]:
    chunks: list[Chunk] = []
    # The run meets the same fault, at the right place.
    with contextlib.suppress(StreamlearnError), contextlib.closing(sample):
        sample.open(context, None)
        # Twice the stretch, since some may be labels or be left out.
        while sum(map(len, chunks)) < 2 * STRETCH and not context.stopping.is_set():
            if (chunk := sample.read(2 * STRETCH, 0.1)) is None:
                break
            chunks += [chunk] if len(chunk) else []
    return chunks
