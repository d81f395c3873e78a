"""`argmax` and `argmin` for kernels. numba's own make each start import SciPy."""

from streamlearn import Array, lean_kernel


@lean_kernel
def place_of_largest(values: Array) -> int:
    best = 0
    for place in range(1, len(values)):
        if values[place] > values[best]:
            best = place
    return best


@lean_kernel
def place_of_least(values: Array) -> int:
    best = 0
    for place in range(1, len(values)):
        if values[place] < values[best]:
            best = place
    return best
