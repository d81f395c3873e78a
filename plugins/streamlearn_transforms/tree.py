"""A key's events, as a treap of blocks: a search tree that is balanced by random priorities.

An event's rank is its place among its key's events, in order of time and then of arrival.
"""

import numpy as np

from streamlearn import Array, inlined, lean_kernel
from streamlearn_transforms.layout import BLOCK_SIZE, NONE, Trees

_LARGEST = 1e150


@inlined
def events_under(trees: Trees, node: int) -> int:
    return 0 if node == NONE else int(trees.blocks[node]["events"])


@inlined
def _priority(node: int) -> int:
    mixed = (node + 1) * 0x2545F4914F6CDD1D
    return (mixed ^ (mixed >> 29)) * 0x1B03738712FAD5C9


@lean_kernel
def _clear(total: Array) -> None:
    total["present"] = 0
    total["sum"] = total["squares"] = 0.0
    total["low"] = total["high"] = total["last"] = np.nan
    total["last_rank"] = NONE


@lean_kernel
def _add_spread(
    total: Array, count: int, sum: float, low: float, high: float, squares: float
) -> None:
    """Chan's formula. Call it before the count and the sum are added."""
    if total["present"]:
        gap = sum / count - total["sum"] / total["present"]
        squares += gap * gap * (count * total["present"] / (count + total["present"]))
        low = min(float(total["low"]), low)
        high = max(float(total["high"]), high)
    total["squares"] += squares
    total["low"] = low
    total["high"] = high


@lean_kernel
def _add_events(trees: Trees, node: int, start: int, stop: int, rank: int, total: Array) -> None:
    """Some of the block's own. `rank` is that of its first."""
    values = trees.blocks[node]["values"]
    if len(trees.merged):
        for place in range(start, stop):
            merged = trees.merged[node, place]
            count = merged["present"]
            if count and len(trees.spreads):
                low, high = merged["low"], merged["high"]
                _add_spread(total, count, values[place], low, high, merged["squares"])
            total["present"] += count
            total["sum"] += values[place]
        return
    for place in range(start, stop):
        value = values[place]
        if not np.isnan(value):
            bounded = min(max(value, -_LARGEST), _LARGEST)
            if len(trees.spreads):
                _add_spread(total, 1, bounded, value, value, 0.0)
                if rank + place > total["last_rank"]:
                    total["last_rank"] = rank + place
                    total["last"] = value
            total["present"] += 1
            total["sum"] += bounded


@lean_kernel
def _add_subtree(trees: Trees, node: int, rank: int, total: Array) -> None:
    block = trees.blocks[node]
    if len(trees.spreads) and block["present"]:
        spread = trees.spreads[node]
        count = block["present"]
        _add_spread(total, count, block["sum"], spread["low"], spread["high"], spread["squares"])
        if rank > total["last_rank"]:
            total["last_rank"] = rank
            total["last"] = spread["last"]
    total["present"] += block["present"]
    total["sum"] += block["sum"]


@lean_kernel
def _refresh(trees: Trees, node: int, total: Array) -> None:
    """Sums up afresh, so that no rounding is left behind by a huge value that has gone."""
    block = trees.blocks[node]
    before = events_under(trees, block["left"])
    _clear(total)
    _add_events(trees, node, 0, block["size"], before, total)
    for side in range(2):
        child = block["right"] if side else block["left"]
        if child != NONE:
            _add_subtree(trees, child, side * (before + block["size"]), total)
    block["events"] = before + block["size"] + events_under(trees, block["right"])
    block["present"] = total["present"]
    block["sum"] = total["sum"]
    if len(trees.spreads):
        spread = trees.spreads[node]
        spread["low"] = total["low"]
        spread["high"] = total["high"]
        spread["squares"] = total["squares"]
        spread["last"] = total["last"]


@lean_kernel
def _refresh_upwards(trees: Trees, node: int, total: Array) -> None:
    while node != NONE:
        _refresh(trees, node, total)
        node = trees.blocks[node]["parent"]


@lean_kernel
def summarise(trees: Trees, root: int, start: int, stop: int, stack: Array, total: Array) -> None:
    """The events from rank `start` up to `stop`."""
    _clear(total)
    stack[0, 0] = root
    stack[0, 1] = 0
    depth = 1 if start < stop else 0
    while depth:
        depth -= 1
        node = stack[depth, 0]
        first = stack[depth, 1]
        block = trees.blocks[node]
        if start <= first and first + block["events"] <= stop:
            _add_subtree(trees, node, first, total)
            continue
        middle = first + events_under(trees, block["left"])
        after = middle + block["size"]
        _add_events(trees, node, max(0, start - middle), min(after, stop) - middle, middle, total)
        if start < middle and block["left"] != NONE:
            stack[depth, 0] = block["left"]
            stack[depth, 1] = first
            depth += 1
        if after < stop:
            stack[depth, 0] = block["right"]
            stack[depth, 1] = after
            depth += 1


@lean_kernel
def count_up_to(trees: Trees, node: int, time: float) -> int:
    """How many events are not later than that."""
    count = 0
    while node != NONE:
        block = trees.blocks[node]
        if time < block["times"][0]:
            node = block["left"]
            continue
        count += events_under(trees, block["left"])
        if time < block["times"][block["size"] - 1]:
            for place in range(block["size"]):
                count += block["times"][place] <= time
            break
        count += block["size"]
        node = block["right"]
    return count


@lean_kernel
def locate(trees: Trees, node: int, rank: int) -> tuple[int, int]:
    """The block that holds an event, and its place there."""
    while True:
        block = trees.blocks[node]
        before = events_under(trees, block["left"])
        if rank < before:
            node = block["left"]
        elif rank < before + block["size"]:
            return node, rank - before
        else:
            rank -= before + block["size"]
            node = block["right"]


@inlined
def _values_under(trees: Trees, node: int) -> int:
    return 0 if node == NONE else int(trees.blocks[node]["present"])


@lean_kernel
def value_before(trees: Trees, root: int, stop: int, back: int) -> float:
    """So many values back from rank `stop`. Events with no value do not count."""
    earlier = 0
    node = root
    while node != NONE and stop > 0:
        block = trees.blocks[node]
        before = events_under(trees, block["left"])
        if stop <= before:
            node = block["left"]
            continue
        earlier += _values_under(trees, block["left"])
        for place in range(min(block["size"], stop - before)):
            earlier += not np.isnan(block["values"][place])
        stop -= before + block["size"]
        node = block["right"]
    wanted = earlier - back
    node = root
    while node != NONE:
        block = trees.blocks[node]
        if wanted < _values_under(trees, block["left"]):
            node = block["left"]
            continue
        wanted -= _values_under(trees, block["left"])
        for place in range(block["size"]):
            wanted -= not np.isnan(block["values"][place])
            if wanted < 0:
                return float(block["values"][place])
        node = block["right"]
    return np.nan


@lean_kernel
def _new_block(trees: Trees, parent: int) -> int:
    head = trees.head[0]
    node = int(head["free_block"])
    if node == NONE:
        node = int(head["blocks_used"])
        head["blocks_used"] += 1
    else:
        head["free_block"] = trees.blocks[node]["parent"]
    block = trees.blocks[node]
    block["left"] = block["right"] = NONE
    block["parent"] = parent
    block["size"] = 0
    return node


@inlined
def has_no_free_block(trees: Trees) -> bool:
    head = trees.head[0]
    return bool(head["free_block"] == NONE and head["blocks_used"] == len(trees.blocks))


@lean_kernel
def _move_event(trees: Trees, node: int, place: int, to_node: int, to_place: int) -> None:
    trees.blocks[to_node]["times"][to_place] = trees.blocks[node]["times"][place]
    trees.blocks[to_node]["values"][to_place] = trees.blocks[node]["values"][place]
    if len(trees.identities):
        trees.identities[to_node, to_place] = trees.identities[node, place]
    if len(trees.merged):
        trees.merged[to_node, to_place] = trees.merged[node, place]


@lean_kernel
def _put_in_place_of(trees: Trees, slot: int, old: int, new: int) -> None:
    parent = trees.blocks[old]["parent"]
    if new != NONE:
        trees.blocks[new]["parent"] = parent
    if parent == NONE:
        trees.keys[slot]["root"] = new
    elif trees.blocks[parent]["left"] == old:
        trees.blocks[parent]["left"] = new
    else:
        trees.blocks[parent]["right"] = new


@lean_kernel
def _rotate_up(trees: Trees, slot: int, node: int) -> int:
    """Returns its former parent, which is now its child."""
    block = trees.blocks[node]
    parent: int = block["parent"]
    above = trees.blocks[parent]
    _put_in_place_of(trees, slot, parent, node)
    if above["left"] == node:
        moved = above["left"] = block["right"]
        block["right"] = parent
    else:
        moved = above["right"] = block["left"]
        block["left"] = parent
    above["parent"] = node
    if moved != NONE:
        trees.blocks[moved]["parent"] = parent
    return parent


@lean_kernel
def _block_after(trees: Trees, node: int) -> int:
    """A new leaf, just after this block."""
    parent = node
    below = trees.blocks[node]["right"]
    while below != NONE:
        parent = below
        below = trees.blocks[below]["left"]
    new = _new_block(trees, parent)
    if parent == node:
        trees.blocks[node]["right"] = new
    else:
        trees.blocks[parent]["left"] = new
    return new


@lean_kernel
def _merge(trees: Trees, node: int, place: int, value: float) -> None:
    if np.isnan(value):
        return
    merged = trees.merged[node, place]
    sums = trees.blocks[node]["values"]
    count = merged["present"]
    bounded = min(max(value, -_LARGEST), _LARGEST)
    gap = bounded - sums[place] / count if count else 0.0
    merged["squares"] = merged["squares"] + gap * gap * count / (count + 1) if count else 0.0
    merged["low"] = min(merged["low"], value) if count else value
    merged["high"] = max(merged["high"], value) if count else value
    merged["present"] += 1
    sums[place] += bounded


@lean_kernel
def merge_with_its_like(
    trees: Trees, root: int, stop: int, time: float, value: float, identity: int, total: Array
) -> int:
    """Into an event of that time and identity, just before rank `stop`. Gives its rank, or NONE."""
    for rank in range(stop - 1, -1, -1):
        node, place = locate(trees, root, rank)
        if trees.blocks[node]["times"][place] != time:
            break
        if not len(trees.identities) or trees.identities[node, place] == identity:
            _merge(trees, node, place, value)
            _refresh_upwards(trees, node, total)
            return rank
    return NONE


@lean_kernel
def insert(
    trees: Trees, slot: int, rank: int, time: float, value: float, identity: int, total: Array
) -> None:
    """Needs a free block."""
    key = trees.keys[slot]
    if key["root"] == NONE:
        key["root"] = node = _new_block(trees, NONE)
        place = 0
    else:
        node, place = locate(trees, key["root"], max(0, rank - 1))
        place += rank > 0
    lowest = node
    is_full = trees.blocks[node]["size"] == BLOCK_SIZE
    if is_full:
        # Events that come in order leave their blocks full.
        kept = BLOCK_SIZE if place == BLOCK_SIZE else BLOCK_SIZE // 2
        lowest = _block_after(trees, node)
        for moved in range(kept, BLOCK_SIZE):
            _move_event(trees, node, moved, lowest, moved - kept)
        trees.blocks[node]["size"] = kept
        trees.blocks[lowest]["size"] = BLOCK_SIZE - kept
        if place >= kept:
            node = lowest
            place -= kept
    block = trees.blocks[node]
    for later in range(block["size"], place, -1):
        _move_event(trees, node, later - 1, node, later)
    block["times"][place] = time
    block["values"][place] = value
    if len(trees.identities):
        trees.identities[node, place] = identity
    if len(trees.merged):
        block["values"][place] = 0.0
        trees.merged[node, place]["present"] = 0
        _merge(trees, node, place, value)
    block["size"] += 1
    while is_full and key["root"] != lowest:
        if _priority(lowest) <= _priority(trees.blocks[lowest]["parent"]):
            break
        _refresh(trees, _rotate_up(trees, slot, lowest), total)
    _refresh_upwards(trees, lowest, total)


@lean_kernel
def drop_oldest(trees: Trees, slot: int, count: int, total: Array) -> None:
    head = trees.head[0]
    while count:
        node, _ = locate(trees, trees.keys[slot]["root"], 0)
        block = trees.blocks[node]
        dropped = min(count, block["size"])
        count -= dropped
        block["size"] -= dropped
        for place in range(block["size"]):
            _move_event(trees, node, place + dropped, node, place)
        changed = node
        if not block["size"]:
            changed = block["parent"]
            _put_in_place_of(trees, slot, node, block["right"])
            block["parent"] = head["free_block"]
            head["free_block"] = node
        _refresh_upwards(trees, changed, total)
