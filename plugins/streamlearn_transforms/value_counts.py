"""Counts the values in a stretch of a key's events, by moving the stretch that was counted last."""

import numpy as np

from streamlearn import lean_kernel
from streamlearn_transforms.layout import NONE, Trees, ValueCounts
from streamlearn_transforms.ordered_values import add_value, has_room, rounded_value
from streamlearn_transforms.slots import claim, is_full, place_of, release
from streamlearn_transforms.tree import locate


@lean_kernel
def _place(counts: ValueCounts, slot: int, span: int, identity: int) -> tuple[int, int, int]:
    owner = 1 + slot * counts.counted.shape[1] + span
    digest = identity + owner * 0x1B03738712FAD5C9
    return place_of(counts.slots, digest, owner), digest, owner


@lean_kernel
def is_counted(counts: ValueCounts, slot: int, span: int, identity: int) -> bool:
    return bool(counts.slots.table[_place(counts, slot, span, identity)[0]])


@lean_kernel
def count_value(counts: ValueCounts, slot: int, span: int, identity: int, sign: int) -> None:
    """Adding one needs a free slot."""
    if not (identity and counts.counts_distinct):
        return
    place, digest, owner = _place(counts, slot, span, identity)
    entry = counts.slots.table[place] - 1
    if entry == NONE:
        entry = claim(counts.slots, place, digest, owner)
        counts.counted[slot, span]["distinct"] += 1
    counts.counts[entry] += sign
    if not counts.counts[entry]:
        release(counts.slots, entry)
        counts.counted[slot, span]["distinct"] -= 1


@lean_kernel
def _order_value(
    trees: Trees, counts: ValueCounts, slot: int, span: int, value: float, count: int
) -> None:
    if len(counts.nodes) and count and not np.isnan(value):
        counted = counts.counted[slot, span]
        value = rounded_value(value) if len(trees.merged) else value
        counted["ordered"] = add_value(counts.nodes, int(counted["ordered"]), value, count)


@lean_kernel
def move_to(trees: Trees, counts: ValueCounts, slot: int, span: int, start: int, stop: int) -> bool:
    """False if it has stopped part of the way, for lack of room."""
    counted = counts.counted[slot, span]
    while True:
        sign = -1
        if counted["start"] == counted["stop"]:
            counted["start"] = counted["stop"] = start
        if counted["start"] < start:
            rank = counted["start"]
            counted["start"] += 1
        elif counted["stop"] > stop:
            counted["stop"] -= 1
            rank = counted["stop"]
        elif counted["start"] == start and counted["stop"] == stop:
            return True
        elif is_full(counts.slots) or not has_room(counts.nodes, 1):
            return False
        elif counted["start"] > start:
            counted["start"] -= 1
            rank, sign = counted["start"], 1
        else:
            rank, sign = counted["stop"], 1
            counted["stop"] += 1
        node, place = locate(trees, trees.keys[slot]["root"], rank)
        if counts.counts_distinct:
            count_value(counts, slot, span, trees.identities[node, place], sign)
        value = trees.blocks[node]["values"][place]
        if len(trees.merged):
            value = trees.merged[node, place]["low"]
            sign *= trees.merged[node, place]["present"]
        _order_value(trees, counts, slot, span, value, sign)


@lean_kernel
def note_insertion(
    trees: Trees, counts: ValueCounts, slot: int, rank: int, identity: int, value: float
) -> None:
    """Needs room for a value in each span."""
    for span in range(counts.counted.shape[1]):
        counted = counts.counted[slot, span]
        if rank <= counted["start"]:
            counted["start"] += 1
            counted["stop"] += 1
        elif rank < counted["stop"]:
            counted["stop"] += 1
            count_value(counts, slot, span, identity, 1)
            _order_value(trees, counts, slot, span, value, 1)


@lean_kernel
def note_merging(trees: Trees, counts: ValueCounts, slot: int, rank: int, value: float) -> None:
    for span in range(counts.counted.shape[1]):
        if counts.counted[slot, span]["start"] <= rank < counts.counted[slot, span]["stop"]:
            _order_value(trees, counts, slot, span, value, 1)


@lean_kernel
def note_dropping(trees: Trees, counts: ValueCounts, slot: int, dropped: int) -> None:
    """Call it before the key's oldest events go."""
    for span in range(counts.counted.shape[1]):
        counted = counts.counted[slot, span]
        start = max(counted["start"], dropped)
        move_to(trees, counts, slot, span, start, max(counted["stop"], start))
        counted["start"] -= dropped
        counted["stop"] -= dropped
