"""Keeps a key's running totals as events enter and leave a span."""

import numpy as np

from streamlearn import Array, inlined, lean_kernel
from streamlearn_transforms.layout import (
    NONE,
    Arrays,
)

_LARGEST = 1e150
# A tally is counted afresh once what it holds is this small beside what it has held.
_FADED = 2.0**-20


@inlined
def add_to_sum(tally: Array, value: float, sign: int) -> None:
    value = sign * min(max(value, -_LARGEST), _LARGEST)
    total = tally["sum"] + value
    taken = total - tally["sum"]
    tally["rounding"] += (tally["sum"] - (total - taken)) + (value - taken)
    tally["sum"] = total
    tally["values"] += sign
    tally["magnitude"] += sign * abs(value)
    tally["peak"] = max(tally["peak"], tally["magnitude"])


@inlined
def add_to_spread(extra: Array, value: float, sign: int) -> None:
    offset = min(max(value, -_LARGEST), _LARGEST) - extra["origin"]
    extra["offsets"] += sign * offset
    extra["squares"] += sign * offset * offset
    extra["peak"] = max(extra["peak"], extra["squares"])


@lean_kernel
def count_afresh(arrays: Arrays, tally: Array, extra: Array, has_extras: bool) -> None:
    base = arrays.head[0]["base"]
    tally["values"] = 0
    tally["sum"] = tally["rounding"] = tally["magnitude"] = tally["peak"] = 0.0
    if has_extras:
        extra["offsets"] = extra["squares"] = extra["peak"] = 0.0
    serial = tally["oldest"]
    if has_extras and tally["events"]:
        newest = arrays.keys[arrays.events[serial - base]["key"]]["newest_with_value"]
        extra["origin"] = (
            min(max(arrays.events[newest - base]["value"], -_LARGEST), _LARGEST)
            if newest >= serial
            else 0.0
        )
    for _ in range(tally["events"]):
        event = arrays.events[serial - base]
        if not np.isnan(event["value"]):
            add_to_sum(tally, event["value"], 1)
            if has_extras:
                add_to_spread(extra, event["value"], 1)
        serial += event["to_next"]


@lean_kernel
def drop_oldest(arrays: Arrays, tally: Array, extra: Array, has_extras: bool) -> None:
    serial = tally["oldest"]
    place = serial - arrays.head[0]["base"]
    event = arrays.events[place]
    tally["events"] -= 1
    tally["oldest"] = serial + event["to_next"] if tally["events"] else NONE
    if not np.isnan(event["value"]):
        add_to_sum(tally, event["value"], -1)
    if has_extras:
        own = arrays.event_extras[place]
        for side in range(2):
            if extra["extreme"][side] == serial:
                extra["extreme"][side] = own["later"][side]
        if not np.isnan(event["value"]):
            add_to_spread(extra, event["value"], -1)
        if own["pair"] != NONE and arrays.pair_newest[own["pair"]] == serial:
            extra["distinct"] -= 1


@lean_kernel
def slide(arrays: Arrays, tally: Array, extra: Array, has_extras: bool, cutoff: float) -> None:
    base = arrays.head[0]["base"]
    while tally["events"] and arrays.events[tally["oldest"] - base]["time"] <= cutoff:
        drop_oldest(arrays, tally, extra, has_extras)


@lean_kernel
def mend(arrays: Arrays, tally: Array, extra: Array, has_extras: bool) -> None:
    """Subtracting a huge value leaves its rounding behind, as does a mean far from the origin."""
    is_stale = tally["magnitude"] < _FADED * tally["peak"]
    if has_extras:
        count = tally["values"]
        variation = extra["squares"] - extra["offsets"] ** 2 / max(count, 1)
        is_stale |= (
            extra["squares"] < _FADED * extra["peak"]
            or _FADED * extra["squares"] > (count + 1) * variation
        )
    if is_stale:
        count_afresh(arrays, tally, extra, has_extras)
