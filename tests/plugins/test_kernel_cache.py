"""Compiled kernels outlast an image's layers, and a disk that cannot be written stops nothing."""

import os
import subprocess
import sys

KERNEL = """
import streamlearn

@streamlearn.kernel
def double(number):
    return 2 * number
"""
# Root may write anywhere, so permissions would not do.
RUN = """
import errno, logging, sys, tempfile
logging.basicConfig(level="INFO")
if sys.argv[1] == "read-only":
    def refuse(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")
    import os
    os.makedirs = os.replace = tempfile.TemporaryFile = refuse
import doubling
assert doubling.double(2) == 4
"""


def log_of(folder, disk):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    command = [sys.executable, "-B", "-c", RUN, disk]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_kernels_load_from_a_read_only_folder_whatever_the_file_s_time(tmp_path):
    (tmp_path / "doubling.py").write_text(KERNEL)
    assert log_of(tmp_path, "read-only").count("NUMBA_CACHE_DIR") == 1
    assert "Compiling" in log_of(tmp_path, "writable")
    os.utime(tmp_path / "doubling.py", (1000, 1000))
    assert log_of(tmp_path, "read-only") == ""


def test_kernels_from_before_an_upgrade_are_compiled_again(tmp_path):
    source = """
import collections
import streamlearn

NAME = collections.namedtuple("NAME", "number")

@streamlearn.kernel
def twice(pair):
    return 2 * pair.number

def double(number):
    return twice(NAME(number))
"""
    for name in ("Earlier", "Renamed"):
        (tmp_path / "doubling.py").write_text(source.replace("NAME", name))
        assert "Compiling" in log_of(tmp_path, "writable")
