import copy
from typing import NamedTuple

import numba
import numpy as np
import pytest

from streamlearn import Array, typed_once


class Model(NamedTuple):
    weights: Array
    rates: tuple[float, float]


@numba.njit
def step(model):
    model.weights[:] += model.rates[1]
    return model.weights.sum()


def test_a_kernel_takes_it_as_it_takes_the_tuple():
    model = Model(np.zeros(3), (1.0, 2.0))
    typed = typed_once(model)
    assert (step(typed), step(model), step(copy.deepcopy(typed))) == (6, 12, 18)
    assert model.weights.tolist() == [4, 4, 4]
    assert step.signatures.count((numba.typeof(model),)) == 1


@pytest.mark.parametrize("weights", [np.zeros(3, np.float32), np.zeros(6)[::2]])
def test_other_arrays_in_the_same_class_are_not_mistaken(weights):
    typed_once(Model(np.zeros(3), (1.0, 2.0)))
    assert step(typed_once(Model(weights, (1.0, 2.0)))) == 6
    assert weights.tolist() == [2, 2, 2]
