"""A run with nothing compiled shares the work with a second process, and says how far it is."""

import os
import subprocess
import sys

import pytest

from streamlearn.commands.compile import WarmUp
from streamlearn.config.loader import load
from streamlearn.kernels.compiling import is_first_run
from tests.support import COMMAND, ROOT, read_jsonl

# Prints the kernels that the run's own process compiled.
COUNTED = """
from streamlearn.cli import compilation, main
close = compilation.Compilation.close
compilation.Compilation.close = lambda self: (print(self._by_this), close(self))
main()
"""


def test_two_processes_share_the_demo_and_the_bar_knows_its_size(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "kernels"))
    (config := tmp_path / "configs/quickstart.yaml").parent.mkdir()
    config.write_text((ROOT / "configs/quickstart.yaml").read_text())
    assert is_first_run()
    command = [sys.executable, "-c", COUNTED, "run", config, "--quiet"]
    by_the_run = int(subprocess.check_output(command))
    assert not is_first_run()
    assert len(read_jsonl(tmp_path / "out/predictions.jsonl")) == 1250
    compiled = len(list(tmp_path.glob("kernels/*/*.nbc")))
    assert 0 < by_the_run < compiled
    assert 0.8 < WarmUp.of(load(config)).kernel_count / compiled < 1.25


def test_a_mistake_in_the_config_leaves_no_process_behind(tmp_path):
    (tmp_path / "job.yaml").write_text("lable: y")
    run = subprocess.Popen(
        [*COMMAND, "run", tmp_path / "job.yaml"],
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")},
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    assert b"lable" in run.communicate()[1]
    with pytest.raises(ProcessLookupError):
        os.killpg(run.pid, 0)
