"""Only a failed check means that a checkpoint is damaged."""

import errno
import os

import numpy as np
import pytest

from streamlearn import StreamlearnError
from tests.support import events, run


def contents(folder):
    return {name: (folder / name).read_bytes() for name in os.listdir(folder)}


def fail_once(monkeypatch, owner, name, error, is_due=lambda *_: True):
    original, calls = getattr(owner, name), []

    def failing(*arguments, **options):
        if is_due(*arguments) and not calls:
            calls.append(arguments)
            raise error
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, failing)


@pytest.fixture
def state(tmp_path):
    run(events(200), id="id", state=tmp_path, batch={"size": 100})
    assert len(list(tmp_path.glob("*.zip"))) == 2
    return tmp_path


def test_running_out_of_memory_touches_nothing(state, monkeypatch):
    before = contents(state)
    fail_once(monkeypatch, np.lib.format, "read_array", MemoryError())
    with pytest.raises(StreamlearnError, match="not enough memory"):
        run(events(300), id="id", state=state)
    assert contents(state) == before


def test_a_read_error_touches_nothing(state):
    newest = max(state.glob("*.zip"))
    newest.unlink()
    # Reading this file from its start fails with a real EIO.
    newest.symlink_to("/proc/self/mem")
    with pytest.raises(StreamlearnError, match="Input/output error"):
        run(events(300), id="id", state=state)
    assert newest.is_symlink() and not list(state.glob("*.damaged"))


@pytest.mark.parametrize("number", [errno.EIO, errno.EACCES])
def test_a_folder_that_cannot_be_listed_is_not_an_empty_one(state, monkeypatch, number):
    def fail(path):
        raise OSError(number, os.strerror(number))

    before = contents(state)
    with monkeypatch.context() as patch:
        for name in ("listdir", "scandir"):
            real = getattr(os, name)
            patch.setattr(
                os,
                name,
                lambda path=".", real=real: (fail if str(path) == str(state) else real)(path),
            )
        with pytest.raises(StreamlearnError, match="Cannot list"):
            run(events(300), id="id", state=state)
    assert contents(state) == before
