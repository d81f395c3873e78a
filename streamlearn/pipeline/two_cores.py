"""Does two independent pieces of one batch's work at the same time."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")
FEWEST_STEPS = 2048
"""With fewer, handing work to another thread costs more than it spares."""
_helper = ThreadPoolExecutor(1, "helper")


def both(first: Callable[[], Result], second: Callable[[], object], step_count: int) -> Result:
    """Returns what `first` does. `second` runs beside it if another thread is free, or else after.

    Neither may touch what the other changes. Then no result depends on timing, or on the cores.
    """
    future = _helper.submit(second) if step_count >= FEWEST_STEPS else None
    try:
        result = first()
    except BaseException:
        if future and not future.cancel():
            future.exception()
        raise
    if future and not future.cancel():
        future.result()
    else:
        second()
    return result
