"""Registers the built-in formats."""

from streamlearn.contracts.hooks import FormatSpec, hookimpl
from streamlearn.formats.avro import AvroFormat
from streamlearn.formats.csv.format import CsvFormat, TsvFormat
from streamlearn.formats.json.format import JsonFormat, JsonLinesFormat
from streamlearn.formats.parquet import ParquetFormat
from streamlearn.formats.protobuf.format import ProtobufFormat


@hookimpl
def streamlearn_formats() -> list[FormatSpec]:
    return [
        FormatSpec("csv", CsvFormat, [".csv"]),
        FormatSpec("tsv", TsvFormat, [".tsv", ".tab"]),
        FormatSpec("jsonl", JsonLinesFormat, [".jsonl", ".ndjson"]),
        FormatSpec("json", JsonFormat, [".json"]),
        FormatSpec("parquet", ParquetFormat, [".parquet", ".pq"]),
        FormatSpec("avro", AvroFormat, [".avro"]),
        FormatSpec("protobuf", ProtobufFormat),
    ]
