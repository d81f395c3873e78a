"""Follows the tutorial as a reader would, and checks that each command prints what it shows."""

import os
import re
import subprocess

from tests.support import ROOT

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.S | re.M)
NUMBER = r"-?\d+(?:[,.]\d+)*(?:e-?\d+)?"


def pattern_of(shown):
    """Figures differ between machines, and so do the champion and the widths of columns."""
    pieces = re.split(rf"(\.\.\.|{NUMBER}|─+|[\s*]+)", shown)
    kinds = {r"\.\.\.": ".*", NUMBER: NUMBER, "─+": "─+", r"[\s*]+": r"[\s*]*"}
    return "".join(
        next((kinds[kind] for kind in kinds if re.fullmatch(kind, piece)), re.escape(piece))
        for piece in pieces
    )


def commands_in(block):
    """Each with what it prints. One that runs in the background shares a shell with the next."""
    parts = re.split(r"^\$ ", block.replace("&\n$ ", "& "), flags=re.M)[1:]
    return [part.split("\n", 1) for part in parts]


def follow(folder, programs, brokers, **variables):
    """Returns everything that was printed. `programs` is the folder of streamlearn and python."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "NUMBA"))}
    environment = inherited | variables | {"BROKERS": brokers}
    environment["PATH"] = f"{programs}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": folder, "env": environment, "text": True, "timeout": 400}
    printed = ""
    for language, block in BLOCK.findall((ROOT / "docs/tutorial.md").read_text()):
        if language != "console":
            with (folder / re.match(r"# ([\w.]+)", block)[1]).open("a") as file:
                file.write(block)
        for command, shown in commands_in(block) if language == "console" else ():
            if "rollback" in command:
                good = re.findall(r"^(\d+) .* 20,362 ", printed, re.M)[-1]
                command = f"{command.rpartition(' ')[0]} {good}"
            done = subprocess.run(
                ["bash", "-ec", command],
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                **options,
            )
            assert done.returncode == 0, f"{command}\n{done.stdout}"
            said = re.sub(r"^Compiling.*\n", "", done.stdout, flags=re.M)
            assert re.fullmatch(pattern_of(shown), said, re.S), f"{command}\n{said}"
            printed += done.stdout
    raw, windowed = map(float, re.findall(r"^published .* (\S+) +\S+$", printed, re.M)[:2])
    assert raw < 0.2 and windowed > 0.7
    assert printed.count("\n20160") == 2 and "202 matched" in printed
    return printed
