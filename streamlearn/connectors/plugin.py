"""Registers the file, data set and HTTP connectors."""

from streamlearn.connectors.dataset import DatasetSource
from streamlearn.connectors.files.sink import FileSink
from streamlearn.connectors.files.source import FileSource
from streamlearn.connectors.http.source import HttpSource
from streamlearn.contracts.hooks import SinkSpec, SourceSpec, hookimpl


@hookimpl
def streamlearn_sources() -> list[SourceSpec]:
    return [
        SourceSpec("file", FileSource),
        SourceSpec("dataset", DatasetSource),
        SourceSpec("http", HttpSource),
    ]


@hookimpl
def streamlearn_sinks() -> list[SinkSpec]:
    return [SinkSpec("file", FileSink)]
