"""The loops behind a window: one reads each event's statistics and files it, and one forgets."""

import numpy as np

from streamlearn import Array, lean_kernel
from streamlearn_transforms.layout import (
    COUNT,
    DISTINCT,
    IS_NEW,
    LAG,
    LAST,
    MAX,
    MEAN,
    MIN,
    NONE,
    QUANTILE,
    STD,
    SUM,
    Slots,
    Trees,
    ValueCounts,
    WindowArrays,
    WindowRules,
    WindowSteps,
)
from streamlearn_transforms.ordered_values import has_room, quantile, rounded_value
from streamlearn_transforms.slots import claim, is_full, place_of, release
from streamlearn_transforms.tree import (
    count_up_to,
    drop_oldest,
    events_under,
    has_no_free_block,
    insert,
    locate,
    merge_with_its_like,
    summarise,
    value_before,
)
from streamlearn_transforms.value_counts import (
    is_counted,
    move_to,
    note_dropping,
    note_insertion,
    note_merging,
)

ALL_DONE = -1
_PLACES_IN_A_PERIOD = 1 << 20


@lean_kernel
def _of_values(stat: int, total: Array) -> float:
    count = total["present"]
    if stat == COUNT:
        return float(count)
    if stat == SUM:
        return float(total["sum"])
    if stat == MEAN:
        return float(total["sum"] / count) if count else np.nan
    if stat == STD:
        return float(np.sqrt(total["squares"] / (count - 1))) if count > 1 else np.nan
    return float(total["low"] if stat == MIN else total["high"] if stat == MAX else total["last"])


@lean_kernel
def _read(
    trees: Trees,
    counts: ValueCounts,
    rules: WindowRules,
    slot: int,
    steps: WindowSteps,
    step: int,
    stack: Array,
    total: Array,
    out: Array,
) -> bool:
    """False if the counts of values need more room first."""
    root = NONE if slot == NONE else trees.keys[slot]["root"]
    time = edge = steps.times[step]
    if np.isnan(time):
        time = steps.now[step]
        edge = np.inf if np.isnan(time) else time
    elif rules.holds_labels:
        edge = np.nextafter(time, -np.inf)
    stop = count_up_to(trees, root, edge)
    for span in range(len(rules.lengths)):
        if not rules.in_time[span]:
            start = max(0, stop - int(rules.lengths[span]))
        else:
            start = 0 if np.isnan(time) else count_up_to(trees, root, time - rules.lengths[span])
        is_empty = start >= stop
        summarise(trees, root, start, stop, stack, total)
        needs_counts = counts.counted.shape[1] > 0 and not is_empty
        if needs_counts and not move_to(trees, counts, slot, span, start, stop):
            return False
        for column in range(len(rules.stats)):
            stat = rules.stats[column]
            if stat <= LAST:
                value = _of_values(stat, total)
            elif is_empty:
                value = 0.0 if stat == DISTINCT else 1.0 if stat == IS_NEW else np.nan
            elif stat == DISTINCT:
                value = float(counts.counted[slot, span]["distinct"])
            elif stat == IS_NEW:
                identity = steps.identities[step]
                value = 1.0 - is_counted(counts, slot, span, identity) if identity else np.nan
            elif stat == QUANTILE:
                ordered = int(counts.counted[slot, span]["ordered"])
                value = quantile(counts.nodes, ordered, rules.arguments[column])
            elif stat == LAG:
                back = int(rules.arguments[column])
                is_inside = back <= total["present"]
                value = value_before(trees, root, stop, back) if is_inside else np.nan
            else:
                node, place = locate(trees, root, stop - 1)
                value = time - trees.blocks[node]["times"][place]
            out[span * len(rules.stats) + column, step] = value
    return True


@lean_kernel
def _add(
    trees: Trees, counts: ValueCounts, slot: int, steps: WindowSteps, step: int, total: Array
) -> None:
    head = trees.head[0]
    key = trees.keys[slot]
    head["added"] += 1
    # In a stream with no times, the count of events stands in for them.
    head["now"] = head["added"] if np.isnan(steps.now[step]) else steps.now[step]
    time = head["now"] if np.isnan(steps.times[step]) else steps.times[step]
    value = steps.values[step]
    identity = steps.identities[step]
    if len(trees.merged):
        if len(counts.nodes) and not counts.counts_distinct:
            identity = np.float64(rounded_value(value)).view(np.int64)
        # Each identity has a place in the first half of the period, where its like can be found.
        place = (identity ^ identity >> 44) * 0x2545F4914F6CDD1D >> 32 & _PLACES_IN_A_PERIOD - 1
        time = np.floor(time) + place / (2 * _PLACES_IN_A_PERIOD)
    is_newest = time >= key["newest"]
    rank = events_under(trees, key["root"]) if is_newest else count_up_to(trees, key["root"], time)
    key["newest"] = max(key["newest"], time)
    key["lateness"] = max(0.0, head["now"] - key["newest"])
    if len(trees.merged):
        alike = merge_with_its_like(trees, key["root"], rank, time, value, identity, total)
        if alike != NONE:
            note_merging(trees, counts, slot, alike, value)
            return
    head["held"] += 1
    insert(trees, slot, rank, time, value, identity, total)
    note_insertion(trees, counts, slot, rank, identity, value)


@lean_kernel
def run(window: WindowArrays, steps: WindowSteps, start: int, out: Array) -> int:
    """Returns the first step that it has not taken, because it needs room or a sweep first."""
    trees, keys, counts, rules, stack, totals = window
    head = trees.head[0]
    for step in range(start, len(steps.now)):
        if not steps.keys[step, 1] or not (steps.reads[step] or steps.adds[step]):
            continue
        place = place_of(keys, steps.keys[step, 0], steps.keys[step, 1])
        slot = keys.table[place] - 1
        if steps.reads[step] and not _read(
            trees, counts, rules, slot, steps, step, stack, totals[0], out
        ):
            return step
        if not steps.adds[step]:
            continue
        free_counts = len(counts.counts) - counts.slots.head[0]["live"]
        can_count = free_counts >= len(rules.lengths) and has_room(counts.nodes, len(rules.lengths))
        if has_no_free_block(trees) or is_full(keys) or not can_count:
            return step
        if slot == NONE:
            slot = claim(keys, place, steps.keys[step, 0], steps.keys[step, 1])
            trees.keys[slot]["root"] = NONE
            trees.keys[slot]["newest"] = -np.inf
        _add(trees, counts, slot, steps, step, totals[0])
        if head["added"] == head["next_sweep"] or head["held"] > rules.max_events:
            return step + 1
    return ALL_DONE


@lean_kernel
def forget(
    trees: Trees,
    keys: Slots,
    counts: ValueCounts,
    cutoffs: Array,
    spared: int,
    most: int,
    totals: Array,
) -> None:
    """Lets go of each key's events up to its cutoff. It keeps from `spared` to `most` of them."""
    for slot in range(len(cutoffs)):
        if not keys.digests[slot, 1]:
            continue
        dropped = count_up_to(trees, trees.keys[slot]["root"], cutoffs[slot]) - spared
        dropped = max(dropped, events_under(trees, trees.keys[slot]["root"]) - most)
        if dropped > 0:
            note_dropping(trees, counts, slot, dropped)
            drop_oldest(trees, slot, dropped, totals[0])
            trees.head[0]["held"] -= dropped
            if trees.keys[slot]["root"] == NONE:
                release(keys, slot)
