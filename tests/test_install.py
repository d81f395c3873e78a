import os
import shutil
import subprocess
import sys

from tests.connectors.kafka.stack import Stack
from tests.support import ROOT, cli, events, file_sinks, read_jsonl, write_config, write_csv


def shell(folder, *command):
    ours = ("PYTHON", "PYTEST", "NUMBA")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(ours)}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def repository(folder):
    """The working tree as a git repository, whether or not the checkout is one."""
    for name in ("streamlearn", "plugins"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for arguments in (("init",), ("add", "."), (*author, "commit", "--no-gpg-sign", "-m", "All")):
        shell(folder, "git", *arguments)
    return f"git+{folder.as_uri()}"


def copy_kernels(packages):
    """They go by the sources' content, so this checkout's serve a copy with other file times."""
    assert cli("compile").returncode == 0
    for top, folder in ((ROOT, ROOT / "streamlearn"), (ROOT / "plugins", ROOT / "plugins")):
        for kernel in folder.rglob("*.nb[ic]"):
            (packages / kernel.relative_to(top)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(kernel, packages / kernel.relative_to(top))


def test_a_wheel_from_a_git_url_runs_files_kafka_and_a_new_plugin(kafka, tmp_path):
    """One test, since each new environment must install everything again."""
    shell(tmp_path, sys.executable, "-m", "venv", "env")
    pip, command, pytest = (tmp_path / "env/bin" / n for n in ("pip", "streamlearn", "pytest"))
    install = (pip, "install", "--no-compile", "-c", ROOT / "constraints.txt")
    shell(tmp_path, pip, "wheel", "--no-deps", repository(tmp_path / "repository"))
    [wheel] = tmp_path.glob("streamlearn-*.whl")
    shell(tmp_path, *install, wheel)
    [marker] = tmp_path.glob("env/lib/*/site-packages/streamlearn/py.typed")
    copy_kernels(marker.parents[1])

    source = {"type": "file", "path": str(write_csv(tmp_path / "events.csv", events(300)))}
    config = write_config(tmp_path / "files", source=source, id="id", sinks=file_sinks())
    assert "Compiling" not in shell(tmp_path, command, "run", config, "--report", "r.html").stderr
    assert len(read_jsonl(tmp_path / "files/out/predictions.jsonl")) == 300

    bucket = ("--set", "state.path=s3://models/fraud", "--set", "state.endpoint=http://127.0.0.1:1")
    for extra, settings in (("s3", bucket), ("avro", ("--set", "source.format=avro"))):
        done = subprocess.run([command, "run", config, *settings], capture_output=True, text=True)
        assert done.returncode and f"pip install 'streamlearn[{extra}]'" in done.stderr

    stack = Stack(kafka, tmp_path / "topics", source={"stop": "end"}, learners=["winnow"])
    stack.send(events(300))
    assert "Compiling" not in shell(tmp_path, command, "run", stack.config).stderr
    stack.assert_exactly_once(300)

    shell(tmp_path, command, "new-plugin", "my_learner")
    [package] = tmp_path.glob("*my?learner")
    shell(package, *install, "-e", ".[test]")
    assert "2 passed" in shell(package, pytest).stdout
    assert "my_learner" in shell(package, command, "run", "config.yaml").stdout
