"""The built-in connectors keep the contracts, and each check catches a broken one."""

import csv
import io
import json
from dataclasses import replace

import numpy as np
import pyarrow
import pytest
from pyarrow import parquet

import streamlearn
from streamlearn import Format, Frames, Kind, Records
from streamlearn.connectors.dataset import DatasetSource
from streamlearn.connectors.files.sink import FileSink
from streamlearn.connectors.files.source import FileSource
from streamlearn.connectors.kafka.sink import KafkaSink
from streamlearn.connectors.kafka.source import KafkaSource
from streamlearn.formats.csv.format import CsvFormat, TsvFormat
from streamlearn.formats.json.format import JsonFormat, JsonLinesFormat
from streamlearn.formats.parquet import ParquetFormat
from streamlearn.testing import MemorySink, MemorySource, check_format, check_sink, check_source
from tests.support import events, read_jsonl, write_csv, write_jsonl

ROWS = events(30)


def write_parquet(path, rows):
    parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    return path


def write_json(path, rows):
    path.write_text(json.dumps(rows, indent=1))
    return path


def write_tsv(path, rows):
    return write_csv(path, rows, delimiter="\t")


def read_csv(path):
    return list(csv.DictReader(io.StringIO(path.read_text(), newline="")))


FILES = {
    "csv": (CsvFormat, write_csv),
    "tsv": (TsvFormat, write_tsv),
    "jsonl": (JsonLinesFormat, write_jsonl),
    "json": (JsonFormat, write_json),
    "parquet": (ParquetFormat, write_parquet),
}
READERS = {
    "csv": read_csv,
    "jsonl": read_jsonl,
    "json": lambda path: json.loads(path.read_text()),
    "parquet": lambda path: parquet.read_table(path).to_pylist(),
}


@pytest.mark.parametrize("extension", FILES)
def test_the_built_in_formats_and_the_file_source(extension, tmp_path):
    format, write = FILES[extension]
    path = write(tmp_path / f"events.{extension}", ROWS)
    check_format(format, path.read_bytes())
    check_source(lambda: FileSource(path))


@pytest.mark.parametrize("extension", READERS)
def test_the_file_sink(extension, tmp_path):
    path = tmp_path / f"out.{extension}"
    check_sink(lambda: FileSink(path), lambda: READERS[extension](path))


def test_the_data_set_source():
    check_source(lambda: DatasetSource("phishing"))


@pytest.mark.parametrize("client", ["kafka-python", "confluent"])
def test_the_kafka_source_and_sink(kafka, client):
    source, target = kafka.topic(), kafka.topic()
    kafka.send(source, ROWS)
    check_source(lambda: KafkaSource(kafka.address, source, source, client, stop="end"))
    check_sink(lambda: KafkaSink(kafka.address, target, client), lambda: kafka.values(target))


def failing(check, *arguments):
    with pytest.raises(AssertionError) as caught:
        check(*arguments)
    lines = str(caught.value).splitlines()[1:]
    return [line.split(":")[0].strip() for line in lines if line.startswith("  ")]


class Greedy(MemorySource):
    def read(self, limit, wait):
        return super().read(limit + 3, wait)


class LosesTheLast(MemorySource):
    def read(self, limit, wait):
        chunk = super().read(limit, wait)
        return chunk.slice(0, len(chunk) - 1) if chunk and len(chunk) > 20 else chunk


class Forgetful(MemorySource):
    def open(self, context, position):
        super().open(context, None)


class ShortOfKeys(MemorySource):
    def read(self, limit, wait):
        chunk = super().read(limit, wait)
        return chunk and replace(chunk, keys=[b"one"])


class ClosesBlindly(MemorySource):
    def close(self):
        del self._done


@pytest.mark.parametrize(
    ("source", "check"),
    [
        (Greedy, "keeps_to_the_limit"),
        (LosesTheLast, "chunk_size_changes_nothing"),
        (Forgetful, "resumes_from_its_positions"),
        (ShortOfKeys, "describes_each_record"),
        (ClosesBlindly, "closes_without_opening"),
    ],
)
def test_a_broken_source(source, check):
    assert failing(check_source, lambda: source(ROWS)) == [check]


class Backwards(MemorySink):
    def write(self, output):
        self.records += output.dicts()[:: -1 if len(output) == 4 else 1]


class Ascii(MemorySink):
    def write(self, output):
        for record in output.dicts():
            self.records.append(record | {"prediction": ascii(record["prediction"])})


class NeverRewinds(MemorySink):
    def open(self, context, position):
        pass


class NeedsOpening(MemorySink):
    def open(self, context, position):
        super().open(context, position)
        self.connection = object()

    def close(self):
        del self.connection


@pytest.mark.parametrize(
    ("kind", "check"),
    [
        (Backwards, "publishes_everything_in_order"),
        (Ascii, "text_stays_text"),
        (NeverRewinds, "resumes_after_a_failure"),
        (NeedsOpening, "closes_without_opening"),
    ],
)
def test_a_broken_sink(kind, check):
    sink = kind()
    assert failing(check_sink, lambda: sink, lambda: sink.records) == [check]


PAIRS = b"id=1 size=20\nid=2 size=30\nid=3 size=40\n"


class Pairs(Format):
    def decode(self, raw):
        return dict(pair.split("=") for pair in raw.decode().split())


class RejectsAll(Format):
    def decode(self, raw):
        raise ValueError("no")


class TakesHalfLines(Pairs):
    def frame(self, data, final, limit):
        return Frames.of_lines(data, True, limit)


class DropsBadRows(Pairs):
    def parse(self, data, starts, ends):
        records = super().parse(data, starts, ends)
        good = [row for row in range(len(records)) if row not in records.faults]
        return records.take(np.array(good)) if good else records


class Limitless(Pairs):
    def parse(self, data, starts, ends):
        raws = streamlearn.Strings.of_spans(data, starts, ends).bytes_list()
        return Records.decode(raws, streamlearn.RecordLimits(), self.decode)


class TwoMinds(Pairs):
    def parse(self, data, starts, ends):
        return super().parse(
            np.where(data == ord("0"), ord("5"), data).astype(np.uint8), starts, ends
        )


class Rounds(Pairs):
    def encode(self, record):
        return f"id={record['id']} score={record['score']:.1f}".encode()


@pytest.mark.parametrize(
    ("format", "check"),
    [
        (RejectsAll, "reads_the_sample"),
        (TakesHalfLines, "cuts_change_nothing"),
        (DropsBadRows, "a_bad_record_costs_only_itself"),
        (Limitless, "keeps_to_the_size_limit"),
        (TwoMinds, "parse_agrees_with_decode"),
        (Rounds, "reads_what_it_writes"),
    ],
)
def test_a_broken_format(format, check):
    assert failing(check_format, format, PAIRS) == [check]


class FixedWidth(Format):
    """Columns of four bytes, parsed with public names alone and no Python for each record."""

    def parse(self, data, starts, ends):
        is_good = (ends - starts == 8) & (self.expected.limits.record_bytes >= 8)
        cell_starts = (starts[is_good, None] + [0, 4]).ravel()
        indptr = np.append(0, np.cumsum(2 * is_good))
        fields = np.tile([0, 1], is_good.sum())
        records = Records.of_spans(
            ["shop", "size"], data, indptr, cell_starts, cell_starts + 4, fields, Kind.STRING
        )
        faults = dict.fromkeys(np.flatnonzero(~is_good).tolist(), "the line is not 8 bytes long")
        return replace(records, faults=records.faults | faults)


def test_a_plugin_can_parse_whole_chunks_as_the_built_ins_do():
    sample = b"Oslo0012\nRome0400\nOslo0007\n"
    check_format(FixedWidth, sample)
    data = np.frombuffer(bytearray(sample), np.uint8)
    frames = FixedWidth().frame(data, True, 9)
    records = FixedWidth().parse(data, frames.starts, frames.ends)
    assert records.dicts()[1] == {"shop": "Rome", "size": "0400"}
    with pytest.raises(IndexError):
        Records.of_spans(["shop"], data, np.array([0, 1]), [0], [99], [0])
