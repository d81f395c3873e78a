"""Values in order, for quantiles: a crit-bit tree, each of whose nodes counts what is beneath it.

A node parts its values by the first bit in which they differ, so the tree needs no balancing.
"""

import numpy as np

from streamlearn import Array, lean_kernel
from streamlearn_transforms.layout import NONE

EMPTY = 0
_SIGN = -(1 << 63)
# Seven significant bits are left. A value moves by at most 0.8%, and a whole one to 128 not at all.
_DROPPED_BITS = 46


@lean_kernel
def rounded_value(value: float) -> float:
    bits = np.float64(value + 0.0).view(np.int64) + (1 << _DROPPED_BITS - 1)
    return float(np.int64(bits >> _DROPPED_BITS << _DROPPED_BITS).view(np.float64))


@lean_kernel
def _ordered_bits(value: float) -> int:
    bits = int(np.float64(value + 0.0).view(np.int64))
    return bits ^ (bits >> 63 | _SIGN)


@lean_kernel
def has_room(nodes: Array, values: int) -> bool:
    return bool(not len(nodes) or nodes[0]["bit"] + 2 * values < len(nodes))


@lean_kernel
def _new_node(nodes: Array, bit: int, count: int, value: float) -> int:
    head = nodes[0]
    node = int(head["children"][0])
    if node == EMPTY:
        head["count"] += 1
        node = int(head["count"])
    else:
        head["children"][0] = nodes[node]["children"][0]
    head["bit"] += 1
    nodes[node]["bit"] = bit
    nodes[node]["count"] = count
    nodes[node]["value"] = value
    return node


@lean_kernel
def _free(nodes: Array, node: int) -> None:
    head = nodes[0]
    nodes[node]["children"][0] = head["children"][0]
    head["children"][0] = node
    head["bit"] -= 1


@lean_kernel
def _first_new_bit(nodes: Array, node: int, bits: int) -> int:
    """Where the value parts from its nearest, or NONE if the tree has it."""
    while nodes[node]["bit"] != NONE:
        node = int(nodes[node]["children"][bits >> nodes[node]["bit"] & 1])
    difference = bits ^ _ordered_bits(nodes[node]["value"])
    bit = 63 if difference else NONE
    while difference and not difference >> bit & 1:
        bit -= 1
    return bit


@lean_kernel
def add_value(nodes: Array, root: int, value: float, count: int) -> int:
    """Returns the new root. A count below 0 takes away what was added."""
    if root == EMPTY:
        return _new_node(nodes, NONE, count, value)
    bits = _ordered_bits(value)
    bit = _first_new_bit(nodes, root, bits)
    grandparent = parent = parent_side = side = EMPTY
    node = root
    while nodes[node]["bit"] > bit:
        nodes[node]["count"] += count
        grandparent, parent_side = parent, side
        parent, side = node, bits >> nodes[node]["bit"] & 1
        node = int(nodes[node]["children"][side])
    if bit != NONE:
        replacement = _new_node(nodes, bit, nodes[node]["count"] + count, value)
        nodes[replacement]["children"][bits >> bit & 1] = _new_node(nodes, NONE, count, value)
        nodes[replacement]["children"][1 - (bits >> bit & 1)] = node
    else:
        nodes[node]["count"] += count
        if nodes[node]["count"]:
            return root
        _free(nodes, node)
        if parent == EMPTY:
            return EMPTY
        replacement = int(nodes[parent]["children"][1 - side])
        _free(nodes, parent)
        parent, side = grandparent, parent_side
    if parent == EMPTY:
        return replacement
    nodes[parent]["children"][side] = replacement
    return root


@lean_kernel
def _value_at(nodes: Array, node: int, rank: int) -> float:
    while nodes[node]["bit"] != NONE:
        lower = nodes[nodes[node]["children"][0]]["count"]
        side = int(rank >= lower)
        rank -= side * lower
        node = int(nodes[node]["children"][side])
    return float(nodes[node]["value"])


@lean_kernel
def quantile(nodes: Array, root: int, share: float) -> float:
    """Between the two nearest values, as NumPy and pandas have it."""
    if root == EMPTY:
        return np.nan
    place = share * (nodes[root]["count"] - 1)
    below = _value_at(nodes, root, int(place))
    part = place - int(place)
    above = _value_at(nodes, root, int(place) + 1) if part else below
    return float(below if above == below else below * (1 - part) + above * part)
