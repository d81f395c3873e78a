"""Runs the command in a fork of a process that has already imported it, which is twice as quick."""

import atexit
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["streamlearn.cli.app", "streamlearn.cli.terminal_run", "streamlearn.cli.tables", __name__]
)


def _main(arguments, folder, environment, outputs):
    from streamlearn import cli

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv = ["streamlearn", *arguments]
    try:
        cli.main()
    finally:
        atexit._run_exitfuncs()


def run(arguments, timeout, cwd="."):
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        given = arguments, Path(cwd).absolute(), dict(os.environ), outputs
        process = _CONTEXT.Process(target=_main, args=given)
        process.start()
        process.join(timeout)
        if process.is_alive():
            process.kill()
            raise subprocess.TimeoutExpired(arguments, timeout)
        printed = [path.read_text() for path in outputs]
    return subprocess.CompletedProcess(arguments, process.exitcode, *printed)
