import json
import os
import pty
import subprocess
import sys

import pytest

from tests.support import COMMAND, cli, events, file_sinks, run, write_config, write_csv


@pytest.fixture
def table(tmp_path):
    rows = [
        row
        | {"id": f"u{row['id']}", "note": f"a few words, {row['id']}", "ok": "yn"[row["id"] % 2]}
        for row in events(300)
    ]
    return write_csv(tmp_path / "events.csv", rows)


def test_run_with_only_a_data_file(table, tmp_path):
    done = cli("run", table, "--label", "y", "--summary", tmp_path / "summary.json")
    assert done.returncode == 0
    assert all(
        words in done.stdout for words in ("winnow", "majority (baseline)", "When color is red: ")
    )
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["read"] == 300 and summary["learners"]["stump_boost"]["seconds"] > 0


def test_run_with_a_numeric_label_is_a_regression(table):
    summary = json.loads(cli("run", table, "--label", "size", "-q", "--summary", "-").stdout)
    assert summary["learners"]["tree_boost"]["mae"] > 0 and "mean" in summary["baselines"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("run", "events.csv", "--label", "colour"), "Did you mean 'color'"),
        (("run", "event.csv", "--label", "y"), "Did you mean 'events.csv'"),
        (("run", "events.csv"), "--label"),
        (("run", "EVENTS.CSV"), "--label"),
        (("run", "events.csv.yaml"), "Cannot read"),
        (("validate", "nothing.yaml"), "Cannot read"),
        (("new-plugin", "9 lives"), "cannot be a name"),
    ],
)
def test_a_mistake_exits_2_without_a_traceback(table, arguments, words):
    failed = cli(*arguments, cwd=table.parent)
    assert (failed.returncode, failed.stdout) == (2, "")
    assert words in failed.stderr and "Traceback" not in failed.stderr


@pytest.mark.parametrize("label", ["y", "size"])
def test_init_writes_a_config_that_runs(table, label):
    config = cli("init", "events.csv", "--label", label, cwd=table.parent).stdout
    assert "id: id  # looks like an id" in config and "note: text  # looks like text" in config
    assert "ok: category" in config and ("task: regression" in config) == (label == "size")
    (table.parent / "config.yaml").write_text(config)
    assert "300 read, 300 predicted, 300 learned" in cli("run", table.parent / "config.yaml").stdout


def test_a_sample_settles_decimal_commas_and_day_first_dates(tmp_path):
    plain = [
        {"size": r["size"], "at": f"2025-01-{r['id'] % 28 + 1:02d}", "y": r["y"]}
        for r in events(200)
    ]
    local = [
        r | {"size": str(r["size"]).replace(".", ","), "at": f"{r['at'][-2:]}/01/2025"}
        for r in plain
    ]
    paths = (
        write_csv(tmp_path / "a.csv", plain),
        write_csv(tmp_path / "b.csv", local, delimiter=";"),
    )
    one, other = (cli("run", path, "--label", "y").stdout.splitlines()[1:] for path in paths)
    assert one == other != []


def test_predict_inspect_and_evaluate_change_nothing(tmp_path):
    rows = events(300)
    write_csv(tmp_path / "e.csv", rows[:299])
    source, learners = {"type": "file", "path": "e.csv"}, ["winnow", "stump_boost"]
    config = write_config(
        tmp_path, source=source, id="id", learners=learners, state="state", sinks=file_sinks()
    )
    assert cli("inspect", config).returncode == 2
    cli("run", config)
    new = write_csv(tmp_path / "new.csv", [{k: v for k, v in rows[-1].items() if k != "y"}] * 2)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    expected = run(rows, id="id", learners=learners).predictions[-1] | {"id": "299", "label": None}
    assert list(map(json.loads, cli("predict", config, new).stdout.splitlines())) == [expected] * 2
    assert "color=red -> spam" in cli("inspect", config).stdout
    assert json.loads(cli("inspect", config, "--json").stdout)["models"]["winnow"]["findings"]
    options = ("--epochs", 9, "--target-accuracy", 0.8, "--no-shuffle", "--limit", 200, "--json")
    result = json.loads(cli("evaluate", config, *options).stdout)
    assert (result["train_rows"], result["learners"]["winnow"]["epochs"]["max"]) == (160, 1)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def test_evaluate_can_drop_incomplete_rows(tmp_path):
    write_csv(
        tmp_path / "e.csv", [row | {"size": "?"} if row["id"] % 2 else row for row in events(100)]
    )
    config = write_config(tmp_path, source={"type": "file", "path": "e.csv"}, id="id")
    assert (
        "40 training and 10 test rows"
        in cli("evaluate", config, "--drop-missing", "--repeats", 5).stdout
    )


def test_json_logs_limit_but_count_repeats(tmp_path):
    write_csv(
        tmp_path / "e.csv", [row | {"size": "x"} if row["id"] % 2 else row for row in events(100)]
    )
    config = write_config(
        tmp_path, source={"type": "file", "path": "e.csv"}, id="id", batch={"size": 1}
    )
    logs = list(map(json.loads, cli("run", config, "--log-format", "json").stderr.splitlines()))
    rejections = [entry for entry in logs if entry["message"].startswith("Rejected")]
    assert len(rejections) == 6 and rejections[-1]["repeated"] == 45


def test_a_terminal_gets_progress_and_no_escape_code_from_the_data(tmp_path):
    rows = [row | {"color": f"\x1b]0;{row['color']}\x07[bold]"} for row in events(60_000)]
    ours, theirs = pty.openpty()
    command = [*COMMAND, "run", write_csv(tmp_path / "e.csv", rows), "--label", "y"]
    with subprocess.Popen(
        command, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ):
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError):
            while True:
                shown += os.read(ours, 4096)
    assert b" records" in shown and b"\\x1b]0;red\\x07[bold]" in shown and b"\x1b]0;" not in shown


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "typer" in imported and not {"numpy", "numba", "pydantic", "river", "rich"} & set(
        imported
    )


def test_init_takes_a_label_with_a_stray_full_stop_for_no_third_class(tmp_path):
    rows = events(200)
    clean = cli("init", write_csv(tmp_path / "events.csv", rows), "--label", "y").stdout
    rows[0]["y"] += "."
    marked = cli("init", write_csv(tmp_path / "events.csv", rows), "--label", "y").stdout
    assert marked == clean and "positive:" in marked


def test_init_takes_spend_that_is_mostly_zero_for_a_regression_unless_told(tmp_path):
    rows = [{"x": n % 7, "y": 0 if n % 100 else n / 8 + 1} for n in range(1000)]
    spend = write_csv(tmp_path / "spend.csv", rows)
    assert "task: regression" in cli("init", spend, "--label", "y").stdout
    assert "task:" not in cli("init", spend, "--label", "y", "--task", "classification").stdout
    assert "RMSE" in cli("run", spend, "--label", "x", "--task", "regression").stdout
