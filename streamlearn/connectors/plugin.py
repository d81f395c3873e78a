"""Registers the file and data set connectors, and the formats."""

from streamlearn.connectors.dataset import DatasetSource
from streamlearn.connectors.files.sink import FileSink
from streamlearn.connectors.files.source import FileSource
from streamlearn.connectors.formats.csv_format import CsvFormat, TsvFormat
from streamlearn.connectors.formats.json_format import JsonFormat, JsonLinesFormat
from streamlearn.connectors.formats.parquet_format import ParquetFormat
from streamlearn.contracts.hooks import FormatSpec, SinkSpec, SourceSpec, hookimpl


@hookimpl
def streamlearn_sources() -> list[SourceSpec]:
    return [SourceSpec("file", FileSource), SourceSpec("dataset", DatasetSource)]


@hookimpl
def streamlearn_sinks() -> list[SinkSpec]:
    return [SinkSpec("file", FileSink)]


@hookimpl
def streamlearn_formats() -> list[FormatSpec]:
    return [
        FormatSpec("csv", CsvFormat, [".csv"]),
        FormatSpec("tsv", TsvFormat, [".tsv", ".tab"]),
        FormatSpec("jsonl", JsonLinesFormat, [".jsonl", ".ndjson"]),
        FormatSpec("json", JsonFormat, [".json"]),
        FormatSpec("parquet", ParquetFormat, [".parquet", ".pq"]),
    ]
