"""Files that are rotated, removed or rewritten while a run uses them."""

import csv
import gzip
import json
import os
import shutil

import pytest
from pyarrow import parquet

import streamlearn
from streamlearn.testing import MemorySource
from tests.support import events, wait_for, write_config


def copy_and_truncate(path):
    shutil.copy(path, path.with_name(f"old-{path.name}"))
    os.truncate(path, 0)


def rename(path):
    path.rename(path.with_name(f"old-{path.name}"))


def ids_in(path):
    if not path.exists():
        return []
    if path.suffix == ".csv":
        return [int(row["id"]) for row in csv.DictReader(path.read_text().splitlines())]
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [json.loads(line)["id"] for line in content.splitlines()]


class Stream:
    """A run that follows a file, and takes a checkpoint only after its first rows."""

    def __init__(self, folder, start, name="out.jsonl"):
        self.input, self.output, self.sent = folder / "events.jsonl", folder / name, 0
        self.input.touch()
        source = {"type": "file", "path": "events.jsonl", "follow": True}
        sinks = {"predictions": {"type": "file", "path": name}}
        state = {"path": "state", "every": "1h"}
        self.config = write_config(folder, source=source, id="id", sinks=sinks, state=state)
        self.send(100)
        self.process = start("run", self.config)
        wait_for(lambda: self.last_id() == 99 and list(folder.glob("state/*.zip")))

    def last_id(self):
        try:
            return ids_in(self.output)[-1]
        except (IndexError, ValueError, EOFError):
            return None

    def send(self, count):
        with self.input.open("a") as file:
            file.writelines(
                json.dumps(row) + "\n" for row in events(self.sent + count)[self.sent :]
            )
        self.sent += count

    def send_and_wait(self, count):
        self.send(count)
        wait_for(lambda: self.last_id() == self.sent - 1, 20)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def finish(self):
        self.send(50)
        text = self.config.read_text().replace("follow: true", "follow: false")
        self.config.write_text(text)
        streamlearn.run(self.config)
        return ids_in(self.output.with_name(f"old-{self.output.name}")) + ids_in(self.output)


@pytest.mark.parametrize(
    ("rotate", "before", "after", "name"),
    [
        (copy_and_truncate, 0, 500, "out.jsonl"),
        (copy_and_truncate, 500, 0, "out.jsonl"),
        (copy_and_truncate, 30, 40, "out.csv"),
        (rename, 30, 500, "out.jsonl.gz"),
        (rename, 30, 0, "out.csv"),
    ],
)
def test_a_rotation_and_a_kill_give_each_id_once(tmp_path, start, rotate, before, after, name):
    stream = Stream(tmp_path, start, name)
    stream.send_and_wait(before)
    rotate(stream.output)
    if after:
        stream.send_and_wait(after)
    stream.kill()
    assert stream.finish() == list(range(stream.sent))
    assert not list(tmp_path.glob(".*"))


def test_an_output_that_is_deleted_is_made_again(tmp_path, start):
    stream = Stream(tmp_path, start)
    stream.output.unlink()
    stream.send_and_wait(5)
    assert ids_in(stream.output) == list(range(100, 105))


@pytest.mark.parametrize("changed", [slice(None), slice(50, 51)], ids=["all", "one row"])
def test_a_followed_input_that_is_rewritten_in_place_is_refused(tmp_path, start, changed):
    stream, rows = Stream(tmp_path, start), events(1000)
    for row in rows[changed]:
        row["color"] = row["color"][::-1]
    with stream.input.open("r+") as file:
        file.write("".join(json.dumps(row) + "\n" for row in rows))
    assert stream.process.wait(20) == 1
    assert "was replaced or edited" in stream.process.log()


READERS = {
    "parquet": lambda p: parquet.read_table(p).to_pylist(),
    "json": lambda p: json.loads(p.read_text()),
}


@pytest.mark.parametrize("extension", READERS)
@pytest.mark.parametrize("when", ["between runs", "during a run"])
def test_earlier_rows_outlive_a_removed_spool(tmp_path, extension, when):
    class Meddling(MemorySource):
        def read(self, limit, wait):
            if when == "during a run" and self._done == 250:
                spool.unlink()
            return super().read(limit, wait)

    def config(name, source):
        sink = {
            "type": "file",
            "path": tmp_path / f"{name}.{extension}",
            "explain": 2,
            "include": ["size"],
        }
        common = {"id": "id", "label": "y", "learners": ["winnow"], "batch": {"size": 50}}
        return common | {"source": source, "sinks": {"predictions": sink}, "state": tmp_path / name}

    spool = tmp_path / f".out.{extension}.spool"
    streamlearn.run(config("out", Meddling(events(200))))
    if when == "between runs":
        spool.unlink()
    streamlearn.run(config("out", Meddling(events(300))))
    streamlearn.run(config("whole", MemorySource(events(300))))
    found, whole = (
        READERS[extension](tmp_path / f"{name}.{extension}") for name in ("out", "whole")
    )
    assert found == whole and len(found) == 300
