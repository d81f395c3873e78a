"""Gives each key a slot: a hash table that can let keys go."""

from collections.abc import Sequence

import numpy as np

from streamlearn import Array, inlined, lean_kernel
from streamlearn_transforms.layout import NONE, SLOTS_HEAD, Slots

_MIX = 0x2545F4914F6CDD1D
_FEWEST = 1024
_ROOM_TO_GROW = 1.25


@inlined
def _home(slots: Slots, digest: int) -> int:
    return (digest * _MIX >> 32) & (len(slots.table) - 1)


@lean_kernel
def place_of(slots: Slots, one: int, other: int) -> int:
    place = _home(slots, one)
    while slots.table[place]:
        slot = slots.table[place] - 1
        if slots.digests[slot, 0] == one and slots.digests[slot, 1] == other:
            break
        place = (place + 1) & (len(slots.table) - 1)
    return place


@lean_kernel
def claim(slots: Slots, place: int, one: int, other: int) -> int:
    head = slots.head[0]
    slot = int(head["free"])
    if slot == NONE:
        slot = int(head["used"])
        head["used"] += 1
    else:
        head["free"] = slots.digests[slot, 0]
    head["live"] += 1
    slots.digests[slot, 0] = one
    slots.digests[slot, 1] = other
    slots.table[place] = slot + 1
    return slot


@lean_kernel
def release(slots: Slots, slot: int) -> None:
    mask = len(slots.table) - 1
    gap = place_of(slots, slots.digests[slot, 0], slots.digests[slot, 1])
    place = (gap + 1) & mask
    while slots.table[place]:
        if (place - _home(slots, slots.digests[slots.table[place] - 1, 0])) & mask >= (
            place - gap
        ) & mask:
            slots.table[gap] = slots.table[place]
            gap = place
        place = (place + 1) & mask
    slots.table[gap] = 0
    head = slots.head[0]
    slots.digests[slot, 0] = head["free"]
    slots.digests[slot, 1] = 0
    head["free"] = slot
    head["live"] -= 1


@lean_kernel
def fill_table(slots: Slots) -> None:
    for slot in range(slots.head[0]["used"]):
        if slots.digests[slot, 1]:
            slots.table[place_of(slots, slots.digests[slot, 0], slots.digests[slot, 1])] = slot + 1


@inlined
def is_full(slots: Slots) -> bool:
    return bool(slots.head[0]["live"] == len(slots.digests))


def resized(array: Array, size: int) -> Array:
    if size == len(array):
        return array
    larger = np.zeros((size, *array.shape[1:]), array.dtype)
    # Bytes are copied many times faster than records are.
    larger[: len(array)].view(np.uint8)[:] = array.view(np.uint8)
    return larger


def with_room(used: int) -> int:
    return max(_FEWEST, int(used * _ROOM_TO_GROW))


def roomy_slots(head: Array, digests: Array) -> Slots:
    """With room to spare."""
    size = with_room(max(len(digests), int(head[0]["used"])))
    table = np.zeros(1 << (3 * size // 2).bit_length(), np.int32)
    slots = Slots(head.copy(), resized(digests, size), table)
    fill_table(slots)
    return slots


def no_slots() -> Slots:
    return slots_of(np.zeros((0, 2), np.int64))


def holds_the_latest(copies: Sequence[Slots], ranks: Sequence[Array]) -> list[Array]:
    """For each copy's used slots: whether that is the one to keep of its key.

    `ranks` have a row for each slot, and the highest wins. Several copies have a key if one state
    seeded them all, and then only one has been given its later events.
    """
    by_copy = [slots.digests[: slots.head[0]["used"]] for slots in copies]
    digests = np.concatenate(by_copy)
    order = np.lexsort([*np.concatenate(ranks).T[::-1], *digests.T])
    is_kept = digests[:, 1] != 0
    is_kept[order[:-1]] &= np.diff(digests[order], axis=0).any(axis=1)
    return np.split(is_kept, np.cumsum([len(each) for each in by_copy[:-1]]))


def slots_of(digests: Array) -> Slots:
    return roomy_slots(np.array([(len(digests), len(digests), NONE)], SLOTS_HEAD), digests)
