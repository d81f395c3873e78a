"""A run overwrites none of its own files, and shows its users' records to nobody else."""

import os

import pytest

import streamlearn
from streamlearn import ConfigError
from tests.support import cli, events, file_sinks, read_jsonl, write_config, write_jsonl


@pytest.fixture
def config(tmp_path):
    write_jsonl(tmp_path / "rows-1.jsonl", events(50))
    source = {"type": "file", "path": "rows-*.jsonl"}
    return write_config(tmp_path, source=source, id="id", sinks=file_sinks(), state="state")


@pytest.mark.parametrize("target", ["config.yaml", "rows-1.jsonl", "out/predictions.jsonl", "s"])
def test_the_report_overwrites_nothing(tmp_path, config, target):
    done = cli("run", config, "--summary", tmp_path / "s", "--report", tmp_path / target)
    assert done.returncode == 2 and "Cannot write" in done.stderr


def test_a_sink_is_no_input_under_another_name(tmp_path, config):
    (tmp_path / "out").mkdir()
    os.link(tmp_path / "rows-1.jsonl", tmp_path / "out/metrics.jsonl")
    with pytest.raises(ConfigError, match="it is an input"):
        streamlearn.run(config)
    assert len(read_jsonl(tmp_path / "rows-1.jsonl")) == 50


def test_fresh_sets_the_outputs_aside_with_the_state(tmp_path, config):
    streamlearn.run(config)
    write_jsonl(tmp_path / "rows-1.jsonl", events(7))
    streamlearn.run(config, fresh=True)
    [aside] = (tmp_path / "state").glob("set-aside-*")
    assert len(read_jsonl(tmp_path / "out" / aside.name / "predictions.jsonl")) == 50
    assert len(read_jsonl(tmp_path / "out/predictions.jsonl")) == 7


@pytest.mark.parametrize("exists", [False, True])
def test_state_is_for_its_owner_and_group(tmp_path, config, exists):
    state = tmp_path / "state"
    if exists:
        state.mkdir(0o755)
    streamlearn.run(config)
    private = list(state.glob("checkpoint-*")) + [state] * (not exists)
    assert private and not any(path.stat().st_mode & 0o007 for path in private)


def test_the_report_shows_why_a_record_was_rejected_and_not_the_record(tmp_path, config):
    write_jsonl(tmp_path / "rows-2.jsonl", [{"id": -1, "size": "broken", "mail": "a@example.org"}])
    assert cli("run", config, "--report", tmp_path / "report.html").returncode == 0
    page = (tmp_path / "report.html").read_text()
    assert "rows-2.jsonl:1" in page and "a@example.org" not in page


def test_a_system_that_is_not_unix_is_refused_in_a_sentence(config, monkeypatch):
    monkeypatch.delattr(os, "pwrite")
    with pytest.raises(ConfigError, match="WSL"):
        streamlearn.run(config)
