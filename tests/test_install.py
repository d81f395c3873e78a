import ast
import contextlib
import importlib
import inspect
import os
import re
import shutil
import subprocess
import sys

from numba.extending import is_jitted

from tests.broker.services import SchemaRegistry
from tests.connectors.kafka.serializers import serialized
from tests.connectors.kafka.topics import raw_output, send, stack_of
from tests.docs import tutorial
from tests.support import ROOT, events, file_sinks, read_jsonl, write_config, write_csv


def shell(folder, *command, **settings):
    ours = ("PYTHON", "PYTEST", "NUMBA")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(ours)}
    done = subprocess.run(
        command, cwd=folder, env=environment | settings, capture_output=True, text=True
    )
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


def dockerfile():
    """Its environment, the extras that it installs, and the arguments of its last step."""
    text = (ROOT / "Dockerfile").read_text()
    environment = dict(pair.split("=") for pair in re.search(r"ENV (.*)", text)[1].split())
    extras = re.search(r"'/src(\[.*\])'", text)[1]
    return environment, extras, re.search(r"RUN streamlearn (.*)", text)[1].split()


def kernels_that_python_calls():
    """One that only other kernels call is compiled and saved as a part of them."""
    names = set()
    for folder, pattern in ((ROOT, "streamlearn/**/*.py"), (ROOT / "plugins", "**/*.py")):
        for file in folder.glob(pattern):
            if file.stem.startswith("__") or "plugin_template" in file.parts:
                continue
            module = importlib.import_module(
                ".".join(file.relative_to(folder).with_suffix("").parts)
            )
            for statement in ast.parse(file.read_text()).body:
                if not is_jitted(getattr(module, getattr(statement, "name", ""), None)):
                    used = (named_by(node, module) for node in ast.walk(statement))
                    names |= {
                        f"{k.__module__.split('.')[-1]}.{k.__name__}" for k in used if is_jitted(k)
                    }
    assert len(names) > 100
    return names


def named_by(node, module):
    if isinstance(node, ast.Attribute) and inspect.ismodule(owner := named_by(node.value, module)):
        return getattr(owner, node.attr, None)
    return getattr(module, node.id, None) if isinstance(node, ast.Name) else None


def kernels_compiled_in(folder):
    return {index.name.partition("-")[0] for index in folder.rglob("*.nbi")}


def as_an_image(*folders):
    """A layer keeps file times to the second, and a pod's disk may be read-only."""
    for path in (path for folder in folders for path in (folder, *folder.rglob("*"))):
        if not path.is_symlink():
            os.utime(path, (int(path.stat().st_mtime),) * 2)
            path.chmod(path.stat().st_mode & ~0o222)
    # Root may write anywhere, unless it gives that up.
    return ("setpriv", "--bounding-set=-dac_override") if os.geteuid() == 0 else ()


def test_a_wheel_from_a_git_url_runs_the_tutorial_a_plugin_and_kafka_as_an_image(kafka, tmp_path):
    """One test, since each new environment must install everything again."""
    shell(tmp_path, sys.executable, "-m", "venv", "env")
    pip, command, pytest = (tmp_path / "env/bin" / n for n in ("pip", "streamlearn", "pytest"))
    install = (pip, "install", "--no-compile", "-c", ROOT / "constraints.txt")
    shell(tmp_path, pip, "wheel", "--no-deps", repository(tmp_path / "repository"))
    [wheel] = tmp_path.glob("streamlearn-*.whl")
    shell(tmp_path, *install, wheel)
    assert any(tmp_path.glob("env/lib/*/site-packages/streamlearn/py.typed"))
    image, extras, last_step = dockerfile()
    image["NUMBA_CACHE_DIR"] = str(tmp_path / "kernels")
    (reader := tmp_path / "tutorial").mkdir()
    assert "% done" in tutorial.follow(reader, command.parent, kafka.address, **image)
    needed = kernels_compiled_in(tmp_path / "kernels")
    assert not [name for name in needed if name.startswith(("balanced_kernels.", "avro_"))]
    shell(tmp_path, command, *last_step, **image)
    assert kernels_that_python_calls() - kernels_compiled_in(tmp_path / "kernels") == set()

    source = {"type": "file", "path": str(write_csv(tmp_path / "events.csv", events(300)))}
    config = write_config(tmp_path / "files", source=source, id="id", sinks=file_sinks())
    done = shell(tmp_path, command, "run", config, "--report", "r.html", **image)
    assert "Compiling" not in done.stderr
    assert len(read_jsonl(tmp_path / "files/out/predictions.jsonl")) == 300

    bucket = ("--set", "state.path=s3://models/fraud", "--set", "state.endpoint=http://127.0.0.1:1")
    for extra, settings in (("s3", bucket), ("avro", ("--set", "source.format=avro"))):
        done = subprocess.run(
            [command, "run", config, *settings],
            capture_output=True,
            text=True,
            env=os.environ | image,
        )
        assert done.returncode and f"pip install 'streamlearn[{extra}]'" in done.stderr

    shell(tmp_path, command, "new-plugin", "my_learner")
    [package] = tmp_path.glob("*my?learner")
    shell(package, *install, "-e", ".[test]")
    assert "2 passed" in shell(package, pytest, **image).stdout
    assert "my_learner" in shell(package, command, "run", "config.yaml", **image).stdout

    shell(tmp_path, *install, f"{wheel}{extras}")
    read_only = as_an_image(tmp_path / "env", tmp_path / "kernels")
    with contextlib.closing(SchemaRegistry()) as registry:
        stack = stack_of(kafka, tmp_path / "topics", registry=registry, format="avro", stop="end")
        del stack.settings["learners"]
        stack.settings["transforms"] = [{"type": "window", "key": "color", "of": "size", "over": 9}]
        avro = {"format": "avro", "registry": {"url": registry.url}, "explain": 2}
        stack.settings["sinks"]["predictions"] |= avro
        send(stack, serialized(registry, "avro", stack.input, events(1200)))
        done = shell(tmp_path, *read_only, command, "run", stack.config, **image)
    assert "ompil" not in done.stderr and len(raw_output(stack)) == 1200
