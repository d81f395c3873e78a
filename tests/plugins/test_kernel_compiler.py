"""A plugin's kernel may hold whatever numba compiles, and gives what numba's own compiler does."""

import os
import pickle
import subprocess
import sys

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamlearn import kernel, lean_kernel


def swap_and_add(table, row, column):
    corner = table[0, 0]
    table[0, 0] = table[row, column]
    table[row, column] = corner + 1.5
    table[np.uint8(1)][-1] += table[row][column]
    return table[-1, -2]


def with_everything(numbers):
    def halve(number):
        return number / 2

    halves = np.array([halve(number) for number in numbers])
    by_place = {place: str(place) for place in range(len(numbers))}
    return (2 * halves + numbers).sum(), by_place[1], max(numbers[0], 0.5)


def field_by_name(records):
    name = "size"
    records[0][name] += 1
    return records[0][name]


OURS = {decorator: decorator(swap_and_add) for decorator in (kernel, lean_kernel)}
NUMBAS = numba.njit(swap_and_add)
LAYOUTS = {
    "rows of int32": lambda: np.arange(12, dtype=np.int32).reshape(3, 4),
    "columns of float32": lambda: np.arange(12, dtype=np.float32).reshape(4, 3).T,
    "every other uint8": lambda: np.arange(232, 256, dtype=np.uint8).reshape(3, 8)[::-1, ::2],
    "flags": lambda: np.arange(12).reshape(3, 4) % 3 == 0,
}


@pytest.mark.parametrize("decorator", OURS)
@pytest.mark.parametrize("layout", LAYOUTS)
@given(row=st.integers(-3, 2), column=st.integers(-4, 3))
def test_items_are_read_and_written_as_numba_does(decorator, layout, row, column):
    ours, numbas = LAYOUTS[layout](), LAYOUTS[layout]()
    assert OURS[decorator](ours, row, column) == NUMBAS(numbas, row, column)
    assert ours.tolist() == numbas.tolist()


def test_closures_lists_dicts_and_fields():
    assert kernel(with_everything)(np.array([1.0, 3.0])) == (8.0, "1", 1.0)
    assert kernel(field_by_name)(np.ones(1, [("age", "i1"), ("size", "f8")])) == 2


def test_numba_is_left_as_it_was_even_by_a_kernel_that_fails():
    @kernel
    def broken(size):
        return np.ones(size, np.int16).no_such_thing

    resolve = numba.types.BaseFunction.get_call_type
    with pytest.raises(numba.TypingError, match="no_such_thing"):
        broken(2)
    assert numba.types.BaseFunction.get_call_type is resolve
    # The `np.ones` that was compiled for the kernel serves here too.
    assert numba.njit(lambda size: np.ones(size, np.int16))(2).tolist() == [1, 1]


def test_a_pickled_kernel_names_no_class_of_ours():
    pickled = pickle.dumps(OURS[kernel])
    assert b"streamlearn.kernels" not in pickled
    assert pickle.loads(pickled)(np.zeros((2, 2)), 1, 0) == 1.5


CALLS = """
import numba, numpy as np
from streamlearn import kernel, lean_kernel

@lean_kernel
def is_even(number):
    return True if number == 0 else is_odd(number - 1)

@lean_kernel
def is_odd(number):
    return False if number == 0 else is_even(number - 1)

@kernel
def factorial(number):
    return 1 if number < 2 else number * factorial(number - 1)

@numba.vectorize
def twice(number):
    return 2 * number

@numba.njit(cache=True)
def plain(number):
    return factorial(number) + 1

@kernel
def checked(numbers, at):
    print(numbers)
    if at == 1:
        raise ValueError(f"not at {at}")
    return numbers[at]

@kernel
def outer(at):
    return checked(twice(np.arange(2)), at) + plain(3)
"""
RUN = """
from calls import *
print(is_even(7), is_odd(7), outer(0), plain(4))
for at in (1, 2):
    try:
        outer(at)
    except (ValueError, IndexError) as error:
        print(error)
"""


def test_kernels_that_call_others_work_when_compiled_and_when_loaded(tmp_path):
    (tmp_path / "calls.py").write_text(CALLS)
    settings = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_BOUNDSCHECK": "1"}
    for _ in range(2):
        done = subprocess.run(
            [sys.executable, "-c", RUN],
            cwd=tmp_path,
            env=os.environ | settings,
            capture_output=True,
            text=True,
        )
        assert done.stdout.splitlines() == [
            *("[0 2]", "False True 7 25"),
            *("[0 2]", "not at 1"),
            *("[0 2]", "index is out of bounds"),
        ], done.stderr
