"""The part of checking a config that needs a look at its data."""

import contextlib
from dataclasses import replace

from streamlearn.aliases import JsonObject
from streamlearn.commands.data_files import chunks_of, reading_of
from streamlearn.config.deployment import Deployment
from streamlearn.connectors.files.source import FileSource
from streamlearn.connectors.kafka.repartition import repartition_topic
from streamlearn.connectors.kafka.source import KafkaSource
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import ConfigError, StreamlearnError
from streamlearn.pipeline.pipeline import Pipeline
from streamlearn.runtime import logs
from streamlearn.runtime.looking_ahead import look_ahead
from streamlearn.runtime.table_feed import TableFeed
from streamlearn.runtime.table_reader import TableReader
from streamlearn.values.event_times import EventTimes

_RECORDS = 1000


def check_needed_fields(deployment: Deployment) -> None:
    """If the source is a file that is already there, it must have what the expressions read."""
    source = deployment.source.build() if deployment.source and deployment.needed_fields else None
    if not (isinstance(source, FileSource) and source.path.is_file()):
        return
    source.follow = False
    context = Context(
        deployment.folder, expected=deployment.expectations(), formats=deployment.formats
    )
    Pipeline(deployment, ()).check_fields(chunks_of(source, context, _RECORDS))


def check_tables(deployment: Deployment) -> None:
    """Those that are files, and are already there, must have the columns that the config names."""
    context = Context(deployment.folder, formats=deployment.formats)
    for name, config in deployment.tables.items():
        source = config.source.build() if config.source else None
        if isinstance(source, FileSource) and source.replayable and source.files(deployment.folder):
            reader = TableReader(config, deployment.settings, context)
            sampling = replace(reader.context, times=None, is_sample=True)
            if chunks := list(chunks_of(source.sample(), sampling, _RECORDS)):
                Pipeline(deployment, ()).look_ahead_in_table(name, Chunk.concat(chunks, None))


def check_sample(deployment: Deployment) -> str:
    """Runs the source's first records through a pipeline that publishes and saves nothing."""
    source = deployment.sources()["source"][1]
    context = Context(
        deployment.folder, expected=deployment.expectations(), formats=deployment.formats
    )
    if isinstance(source, FileSource):
        source.follow = False
    elif not isinstance(source, KafkaSource):
        raise ConfigError("--sample needs a file or a Kafka source.")
    pipeline = Pipeline(deployment, ())
    look_ahead(pipeline, context)
    tables = TableFeed(pipeline, context, EventTimes(deployment.settings, pipeline.style))
    try:
        with logs.Limited(), contextlib.closing(tables):
            sample = source.sample() if isinstance(source, KafkaSource) else source
            for chunk in chunks_of(sample, context, _RECORDS):
                tables.read(chunk, is_idle=False)
                tables.take()
                list(pipeline.process(chunk))
            pipeline.stop_if_nothing_came_of_it()
    except StreamlearnError as error:
        reading = reading_of(source.sample(), context) if isinstance(source, KafkaSource) else {}
        settings = ", ".join(f"`{key}: {value}`" for key, value in reading.items())
        raise ConfigError(f"{error}" + f"\nThe topic needs {settings}." * bool(reading)) from None
    counts = pipeline.counts
    fates = ", ".join(
        f"{getattr(counts, name):,} {name}"
        for name in ("predicted", "joined", "skipped", "rejected")
    )
    return f"Of the first {counts.read:,} records: {fates}."


def connection_options(deployment: Deployment) -> JsonObject:
    """How a config's source reaches its cluster and its registry."""
    source = deployment.sources()["source"][1]
    if not isinstance(source, KafkaSource):
        raise ConfigError("--config needs a config whose source is Kafka.")
    sections = {"security": source.connection.security, "registry": source.registry}
    given = {
        key: section.model_dump(exclude_unset=True) for key, section in sections.items() if section
    }
    return {"brokers": str(source.connection), **given}


def kafka_needs(deployment: Deployment) -> list[str]:
    """What several workers make in Kafka for themselves, and the permissions that they need."""
    settings, source = deployment.settings, deployment.sources()["source"][1]
    if not isinstance(source, KafkaSource) or not settings.runs_as_copies:
        return []
    group, is_shared = source.group, settings.scale == "shared"
    journal = (settings.state and settings.state.journal) or f"{group}.journal"
    sizes = {"single": "one partition", "per_partition": f"as many partitions as {source.topic}"}
    size = sizes.get(settings.scale, f"one partition more than {source.topic}")
    topics = {journal: "Create, Read, Write, Describe"}
    if is_shared:
        topics[repartition_topic(group)] = "Create, Read, Write, Describe, Delete"
    ids = f"id {group}" if settings.standby else f"ids that begin with {group}."
    return [
        "Besides its input and its sinks, it needs these permissions in Kafka:",
        *(f"  the topic {name}, which it makes with {size}: {topics[name]}" for name in topics),
        f"  the groups {group} and {group}.workers: Read, Describe",
        f"  the transactional {ids}: Write, Describe",
    ]
