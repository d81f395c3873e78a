import csv
import gzip
import json
import resource
import subprocess

import pyarrow as pa
import pytest
from pyarrow import parquet

import streamlearn
from streamlearn import ConfigError
from streamlearn.testing import MemorySink
from tests.support import ROLES, cli, events, read_jsonl, run, write_config, write_csv, write_jsonl

ROWS = [row | {"id": f"é{row['id']}"} for row in events(120)]
CLEAN = "id,color,size,y\n" + "".join(",".join(map(str, row.values())) + "\n" for row in ROWS)
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


def quoted(text):
    return "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines())


SAVED_AS = {
    "bom.csv": "\ufeff" + CLEAN,
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "empty-rows.csv": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "spaces.csv": CLEAN.replace(",", " , "),
    "no-final-line-end.csv": CLEAN.rstrip(),
    "semicolons.csv": CLEAN.replace(",", ";"),
    "tabs.txt": CLEAN.replace(",", "\t"),
    "excel-hint.csv": "sep=|\n" + CLEAN.replace(",", "|"),
    "quoted.csv": quoted(CLEAN).replace('","', '", "'),
    "line-breaks.csv": CLEAN.replace("red", '"re\nd, ""x"""'),
    "title.csv": 'Events, "March",,\nexported by y\n\n' + CLEAN,
    "upper-header.csv": CLEAN.replace("id,color,size,y", "ID,Color,SIZE,Y"),
    "index-column.csv": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "header-again.csv": CLEAN.replace("é60,", "id,color,size,y\né60,"),
    "lines.jsonl": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "unescaped.ndjson": "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS),
    "lines.json": LINES,
    "array.json": json.dumps(ROWS, indent=2),
    "one-line.json": json.dumps(ROWS),
}


@pytest.fixture(scope="module")
def expected():
    return run(ROWS, id="id").predictions


@pytest.mark.parametrize("size", [7, 1000])
@pytest.mark.parametrize("name", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, name, size, expected):
    (tmp_path / name).write_bytes(SAVED_AS[name].encode())
    found = run(tmp_path / name, id="id", batch={"size": size})
    assert (found.predictions, found.dead_letters) == (expected, [])


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_or_given(tmp_path, encoding, expected):
    (path := tmp_path / "e.csv").write_text(CLEAN, encoding)
    with pytest.raises(streamlearn.StreamlearnError, match="`encoding`"):
        run(path, id="id")
    assert (
        run({"type": "file", "path": path, "encoding": encoding}, id="id").predictions == expected
    )


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("x,red", "2 cells"),
        ("x,red,1,ham,more", "5 cells"),
        ('x,"red,1,ham', "never closed"),
        ('x,"red"dish,1,ham', "closing quote"),
    ],
)
@pytest.mark.parametrize("text", [CLEAN, quoted(CLEAN)], ids=["plain", "quoted"])
def test_a_malformed_row_is_one_dead_letter_with_its_true_line(
    tmp_path, text, line, reason, expected
):
    lines = text.splitlines()
    (path := tmp_path / "e.csv").write_text(
        "\n".join([*lines[:30], "", *lines[30:60], line, *lines[60:]])
    )
    found = run(path, id="id")
    [letter] = found.dead_letters
    assert (letter["position"], letter["raw"]) == (f"{path}:62", line) and reason in letter[
        "reason"
    ]
    assert found.predictions == expected
    assert [
        p["id"] for p in run(path, features={"columns": {"id": "ignore"}}).predictions[58:60]
    ] == [58, 60]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ('{"id": "x", "col', "not valid JSON"),
        ("[1, 2]", "not an object"),
        ('{"a": 1, "a": 2}', "given twice"),
        ('{"a": "\\ud800"}', "surrogate"),
        ('{"a":' * 40 + "1" + "}" * 40, "limits.depth"),
        ("[" * 200_000, "limits.depth"),
        (json.dumps({str(n): 1 for n in range(10_001)}), "limits.fields"),
        (json.dumps({"a": "x" * 9_000_000}), "limits.record_bytes"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_json_line(tmp_path, line, reason, expected):
    lines = LINES.splitlines()
    (path := tmp_path / "e.jsonl").write_text("\n".join([*lines[:50], line, *lines[50:], "{"]))
    found = run(path, id="id")
    assert [letter["position"] for letter in found.dead_letters] == [f"{path}:51", f"{path}:122"]
    assert reason in found.dead_letters[0]["reason"] and found.predictions == expected


def test_the_record_limits_can_be_raised(tmp_path):
    rows = [{"y": 1, "a": "x" * 2_000_000}, {"y": 1} | {str(n): 1 for n in range(10_001)}]
    limits = {"record_bytes": 3_000_000, "fields": 20_000}
    assert run(write_jsonl(tmp_path / "e.jsonl", rows), limits=limits).summary["learned"] == 2


def test_refusals_fit_under_a_cap_on_memory_and_time(tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1500 << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    member = gzip.compress(b"x" * (1 << 24))
    parts = [gzip.compress(b"a,y\n1,b\n"), *[member] * 128, gzip.compress(b",b\n2,c\n")]
    (tmp_path / "bomb.csv.gz").write_bytes(b"".join(parts))
    config = write_config(tmp_path, source={"type": "file", "path": "bomb.csv.gz"})
    done = cli("run", config, preexec_fn=cap)
    assert "limits.record_bytes" in done.stderr and "3 read, 2 predicted" in done.stdout
    levels = [f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 9)}]" for n in range(1, 12)]
    config.write_text("\n".join(["k0: &k0 x", *levels]))
    refused = cli("validate", config, preexec_fn=cap)
    assert refused.returncode == 2 and "aliases" in refused.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("color,yy\nred,a\n", "no column 'y' for `label`. Did you mean 'yy'"),
        ("a,a,y\n1,2,3\n", "'a' is repeated"),
        ("1,red,spam\n2,blue,ham\n", "no header"),
        ('{"a": 1, "y": 2}\n', "holds JSON"),
    ],
)
def test_a_wrong_header_is_a_config_error(tmp_path, text, message):
    (tmp_path / "e.csv").write_text(text)
    with pytest.raises(ConfigError, match=message):
        run(tmp_path / "e.csv")


@pytest.mark.parametrize(
    ("text", "message"), [("", "is empty"), ("color,y\n", "header but no records")]
)
def test_a_file_without_records_says_so(tmp_path, text, message, caplog):
    (tmp_path / "e.csv").write_text(text)
    assert run(tmp_path / "e.csv").summary["read"] == 0
    assert message in caplog.text


def save_parquet(folder):
    parquet.write_table(pa.Table.from_pylist(ROWS), folder / "e.parquet", row_group_size=50)
    return folder / "e.parquet"


def save_glob(folder):
    for name, rows in (("b", ROWS[40:80]), ("a", ROWS[:40]), ("c", ROWS[80:])):
        write_csv(folder / f"{name}.csv", rows)
    return folder / "*.csv"


def saver(name, text, codec=None):
    def save(folder):
        (folder / name).write_bytes(
            pa.compress(text.encode(), codec, True) if codec else text.encode()
        )
        return folder / name

    return save


SAVERS = [save_parquet, save_glob, saver("e.json", json.dumps(ROWS))]
SAVERS += [saver("e.csv.gz", CLEAN, "gzip"), saver("e.jsonl.zst", LINES, "zstd")]


@pytest.mark.parametrize("save", SAVERS, ids=["parquet", "glob", "array", "gzip", "zstd"])
def test_each_kind_of_file_resumes(tmp_path, save, expected):
    class Interrupting(MemorySink):
        def commit(self):
            if stops and len(self.records) >= stops[0]:
                del stops[0]
                raise KeyboardInterrupt

    stops, path = [20, 60], save(tmp_path)
    config = {
        "id": "id",
        "batch": {"size": 9},
        "state": {"path": tmp_path / "state", "every": "0s"},
    }
    sinks = {role: Interrupting() if role == "predictions" else MemorySink() for role in ROLES}
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            run(path, keep=sinks, **config)
    assert run(path, keep=sinks, **config).predictions == expected


READERS = {
    "p.parquet": lambda path: parquet.read_table(path).to_pylist(),
    "p.json": lambda path: json.loads(path.read_bytes()),
    "p.jsonl": read_jsonl,
    "p.jsonl.gz": lambda path: list(
        map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
    ),
    "p.jsonl.zst": lambda path: list(map(json.loads, pa.input_stream(path).read().splitlines())),
}


@pytest.mark.parametrize("name", READERS)
def test_each_kind_of_output_is_continued(tmp_path, name):
    extras = {"include": ["color", "size"], "top": 2, "explain": 2, "learners": "all"}
    sinks = {"predictions": {"type": "file", "path": tmp_path / name, **extras}}
    for count in (50, 120):
        run(ROWS[:count], id="id", sinks=sinks, state=tmp_path / "state")
    expected = run(ROWS, id="id", extras=extras).predictions
    # A Parquet column has one type, so the values of features are text once some are.
    for reason in (r for p in expected for r in p["explain"] if name.endswith("parquet")):
        reason["value"] = str(reason["value"])
    assert READERS[name](tmp_path / name) == expected


def test_users_text_stays_text_in_csv_and_json(tmp_path):
    texts = ["=1+1", "@cmd", "-x", "-1.5", 'a,"b"\nc', "<script>\x1b[2J\\"]
    rows = [{"id": text, "y": text} for text in texts]
    for name in ("p.csv", "p.jsonl"):
        run(rows, id="id", sinks={"predictions": {"type": "file", "path": tmp_path / name}})
    assert [p["id"] for p in read_jsonl(tmp_path / "p.jsonl")] == texts
    with (tmp_path / "p.csv").open(newline="") as file:
        assert [p["label"] for p in csv.DictReader(file)] == ["'=1+1", "'@cmd", "'-x", *texts[3:]]


@pytest.mark.parametrize(
    ("format", "lines"), [("csv", CLEAN), ("jsonl", LINES)], ids=["csv", "jsonl"]
)
def test_a_record_on_a_pipe_is_answered_before_the_next_arrives(tmp_path, start, format, lines):
    source, sink = {"type": "file", "path": "-", "format": format}, {"type": "file", "path": "-"}
    config = write_config(tmp_path, id="id", source=source, sinks={"predictions": sink})
    process = start("run", config, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    lines = lines.encode().splitlines(keepends=True)
    if format == "csv":
        process.stdin.write(lines.pop(0))
    for row, line in zip(ROWS[:5], lines, strict=False):
        process.stdin.write(line)
        assert json.loads(process.stdout.readline())["id"] == row["id"]
    process.terminate()
    assert process.wait(30) == 0
