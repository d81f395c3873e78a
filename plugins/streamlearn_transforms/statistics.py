"""Reads the statistics off the tallies."""

import numpy as np

from streamlearn import Array, lean_kernel
from streamlearn_transforms.layout import (
    COUNT,
    DISTINCT,
    IS_NEW,
    LAST,
    MAX,
    MEAN,
    NONE,
    SINCE_LAST,
    STD,
    SUM,
    Arrays,
    Rules,
    Slots,
    Steps,
)
from streamlearn_transforms.slots import pair_digest, place_of
from streamlearn_transforms.tallies import mend, slide


@lean_kernel
def _extra_stat(
    stat: int, arrays: Arrays, pairs: Slots, tally: Array, extra: Array, steps: Steps, step: int
) -> float:
    count = tally["values"]
    if stat == DISTINCT:
        return float(extra["distinct"])
    if stat == IS_NEW:
        if not steps.identities[step, 1]:
            return np.nan
        pair = (
            pairs.table[place_of(pairs, pair_digest(steps, step, 0), pair_digest(steps, step, 1))]
            - 1
        )
        return 1.0 if pair == NONE or arrays.pair_newest[pair] < tally["oldest"] else 0.0
    if stat == STD:
        variation = extra["squares"] - extra["offsets"] ** 2 / count
        return float(np.sqrt(max(variation, 0.0) / (count - 1))) if count > 1 else np.nan
    serial = extra["extreme"][1 if stat == MAX else 0]
    return float(arrays.events[serial - arrays.head[0]["base"]]["value"]) if count else np.nan


@lean_kernel
def write_stats(
    arrays: Arrays,
    rules: Rules,
    pairs: Slots,
    slot: int,
    tally: Array,
    extra: Array,
    steps: Steps,
    step: int,
    span: int,
    out: Array,
) -> None:
    base = arrays.head[0]["base"]
    count = tally["values"]
    for column in range(len(rules.stats)):
        stat = rules.stats[column]
        if stat == COUNT:
            value = float(count)
        elif stat == SUM:
            value = tally["sum"] + tally["rounding"] if count else 0.0
        elif stat == MEAN:
            value = (tally["sum"] + tally["rounding"]) / count if count else np.nan
        elif stat == LAST:
            value = (
                arrays.events[arrays.keys[slot]["newest_with_value"] - base]["value"]
                if count
                else np.nan
            )
        elif stat == SINCE_LAST:
            value = steps.at_most[step] - arrays.events[arrays.keys[slot]["newest"] - base]["time"]
        else:
            value = _extra_stat(stat, arrays, pairs, tally, extra, steps, step)
        out[span, column, step] = value


@lean_kernel
def write_empty(rules: Rules, span: int, step: int, out: Array) -> None:
    for column in range(len(rules.stats)):
        stat = rules.stats[column]
        out[span, column, step] = (
            1.0 if stat == IS_NEW else 0.0 if stat in (COUNT, SUM, DISTINCT) else np.nan
        )


@lean_kernel
def read_ahead(
    arrays: Arrays,
    rules: Rules,
    pairs: Slots,
    slot: int,
    steps: Steps,
    step: int,
    spare: Array,
    spare_extra: Array,
    out: Array,
) -> None:
    """Reads a key at a time that may not be kept, so it slides a copy of each tally."""
    base = arrays.head[0]["base"]
    for span in range(len(rules.lengths)):
        cutoff = steps.at_most[step] - rules.lengths[span] if rules.in_time else np.nan
        if slot == NONE or arrays.events[arrays.keys[slot]["newest"] - base]["time"] <= cutoff:
            write_empty(rules, span, step, out)
            continue
        spare[0] = arrays.tallies[slot, span]
        spare_extra[0] = arrays.tally_extras[slot * rules.has_extras, span]
        slide(arrays, spare[0], spare_extra[0], rules.has_extras, cutoff)
        mend(arrays, spare[0], spare_extra[0], rules.has_extras)
        if spare[0]["events"]:
            write_stats(
                arrays, rules, pairs, slot, spare[0], spare_extra[0], steps, step, span, out
            )
        else:
            write_empty(rules, span, step, out)


@lean_kernel
def peek(
    arrays: Arrays,
    rules: Rules,
    keys: Slots,
    pairs: Slots,
    steps: Steps,
    spare: Array,
    spare_extra: Array,
    out: Array,
) -> None:
    for step in range(len(steps.now)):
        if steps.keys[step, 1]:
            slot = (
                np.int64(keys.table[place_of(keys, steps.keys[step, 0], steps.keys[step, 1])]) - 1
            )
            read_ahead(arrays, rules, pairs, int(slot), steps, step, spare, spare_extra, out)
