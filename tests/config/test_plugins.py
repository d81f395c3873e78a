import os
import shutil

import pytest

import streamlearn
from streamlearn import ConfigError
from streamlearn.state.checkpoints import Checkpoints
from tests.support import cli, events, file_sinks, read_jsonl, write_config, write_csv

PLUGIN = '''
from collections import Counter
from river import base
import streamlearn

class Prior(base.Classifier):
    """Predicts the commoner class.

    Parameters
    ----------
    smoothing
        Added to each count.
    """
    def __init__(self, smoothing: float = 1.0):
        self.smoothing, self.counts = smoothing, Counter()
    def learn_one(self, x, y):
        self.counts[y] += 1 / (x["color"] != "poison")
    def predict_proba_one(self, x):
        total = self.counts.total() + 2 * self.smoothing
        return {y: (self.counts[y] + self.smoothing) / total for y in (False, True)}

@streamlearn.hookimpl
def streamlearn_learners():
    return [streamlearn.LearnerSpec("prior", Prior)]
'''


def deployment(folder, rows, plugin="mine.py", **others):
    folder.mkdir(exist_ok=True)
    write_csv(folder / "e.csv", rows)
    config = {"plugins": [plugin], "source": {"type": "file", "path": "e.csv"}, "id": "id"}
    config |= {"learners": [{"type": "prior"}], "sinks": file_sinks(), "state": "state"}
    return write_config(folder, **config | others)


def test_a_file_plugin_resumes_after_it_moves_and_becomes_a_package(tmp_path):
    rows, old, new, whole = events(90), tmp_path / "old", tmp_path / "new", tmp_path / "whole"
    for folder, count in ((old, 30), (whole, 90)):
        config = deployment(folder, rows[:count])
        (folder / "mine.py").write_text(PLUGIN)
        assert cli("run", config).returncode == 0
    shutil.move(old, new)
    assert "changed" not in cli("run", deployment(new, rows[:60])).stderr
    (new / "pack").mkdir()
    (new / "mine.py").rename(new / "pack/model.py")
    (new / "pack/__init__.py").write_text("from .model import streamlearn_learners\n")
    done = cli("run", deployment(new, rows, "pack"))
    assert "has changed since the checkpoint" in done.stderr and "--fresh" in done.stderr
    assert read_jsonl(new / "out/predictions.jsonl") == read_jsonl(whole / "out/predictions.jsonl")


def test_options_and_help_come_from_the_constructor(tmp_path):
    config = deployment(tmp_path, events(3), learners=[{"type": "prior", "smoothing": "lots"}])
    (tmp_path / "mine.py").write_text(PLUGIN)
    with pytest.raises(ConfigError, match=r"smoothing: should be a valid number"):
        streamlearn.run(config)
    for command in ("plugins", "schema"):
        assert "Added to each count." in cli(command, config).stdout


def test_on_error_stop_names_a_learner_that_raises_and_saves_nothing_half_learned(tmp_path):
    rows = events(100)
    rows[57]["color"] = "poison"
    config = deployment(tmp_path, rows, batch={"size": 25}, state={"path": "state", "every": "0s"})
    (tmp_path / "mine.py").write_text(PLUGIN)
    failed = cli("run", config, "--set", "on_error=stop")
    assert failed.returncode == 1
    assert all(words in failed.stderr for words in ("'prior'", "e.csv:59", "Traceback", "mine.py"))
    assert Checkpoints.in_folder(tmp_path / "state").load()["pipeline"]["counts"]["learned"] == 50


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (PLUGIN.replace('"prior"', '"winnow"'), "streamlearn and mine.py both claim"),
        ("import nothing_of_the_kind", r"mine.py failed to load: ModuleNotFoundError.*mine.py:1"),
        (PLUGIN.replace("def streamlearn_learners", "def streamlearn_learner"), "unknown hook"),
        (PLUGIN.replace("@streamlearn.hookimpl", ""), "hookimpl"),
    ],
    ids=["clash", "import", "misspelt", "unmarked"],
)
def test_a_faulty_plugin_is_a_clear_error(tmp_path, code, message):
    config = deployment(tmp_path, events(3))
    (tmp_path / "mine.py").write_text(code)
    with pytest.raises(ConfigError, match=message):
        streamlearn.run(config)


def test_an_installed_plugin_that_fails_breaks_only_the_configs_that_use_it(tmp_path):
    (info := tmp_path / "broken-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[streamlearn]\nprior = missing_module\n")
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    config = deployment(tmp_path, events(3), plugins=[])
    assert cli("validate", config, "--set", "learners=[winnow]", env=env).returncode == 0
    assert "prior (broken) failed to load" in cli("validate", config, env=env).stderr
    assert "prior (broken) failed to load" in cli("plugins", env=env).stdout
