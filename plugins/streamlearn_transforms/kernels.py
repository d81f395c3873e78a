"""The loop behind a window. It is one file because numba's cache misses edits in any other."""

import numpy as np

from streamlearn import Array, inlined, lean_kernel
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

_LARGEST = 1e150
# A tally is counted afresh once what it holds is this small beside what it has held.
_FADED = 2.0**-20
SPREAD = 0x2545F4914F6CDD1D


@inlined
def _home(slots: Slots, digest: int) -> int:
    return (digest * SPREAD >> 32) & (len(slots.table) - 1)


@lean_kernel
def _place_of(slots: Slots, one: int, other: int) -> int:
    place = _home(slots, one)
    while slots.table[place]:
        slot = slots.table[place] - 1
        if slots.digests[slot, 0] == one and slots.digests[slot, 1] == other:
            break
        place = (place + 1) & (len(slots.table) - 1)
    return place


@lean_kernel
def _claim(slots: Slots, place: int, one: int, other: int) -> int:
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
def _release(slots: Slots, slot: int) -> None:
    mask = len(slots.table) - 1
    gap = _place_of(slots, slots.digests[slot, 0], slots.digests[slot, 1])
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
            slots.table[_place_of(slots, slots.digests[slot, 0], slots.digests[slot, 1])] = slot + 1


@inlined
def _add_to_sum(tally: Array, value: float, sign: int) -> None:
    value = sign * min(max(value, -_LARGEST), _LARGEST)
    total = tally["sum"] + value
    taken = total - tally["sum"]
    tally["rounding"] += (tally["sum"] - (total - taken)) + (value - taken)
    tally["sum"] = total
    tally["values"] += sign
    tally["magnitude"] += sign * abs(value)
    tally["peak"] = max(tally["peak"], tally["magnitude"])


@inlined
def _add_to_spread(extra: Array, value: float, sign: int) -> None:
    offset = min(max(value, -_LARGEST), _LARGEST) - extra["origin"]
    extra["offsets"] += sign * offset
    extra["squares"] += sign * offset * offset
    extra["peak"] = max(extra["peak"], extra["squares"])


@lean_kernel
def _count_afresh(arrays: Arrays, tally: Array, extra: Array, has_extras: bool) -> None:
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
            _add_to_sum(tally, event["value"], 1)
            if has_extras:
                _add_to_spread(extra, event["value"], 1)
        serial += event["to_next"]


@lean_kernel
def _drop_oldest(arrays: Arrays, tally: Array, extra: Array, has_extras: bool) -> None:
    serial = tally["oldest"]
    place = serial - arrays.head[0]["base"]
    event = arrays.events[place]
    tally["events"] -= 1
    tally["oldest"] = serial + event["to_next"] if tally["events"] else NONE
    if not np.isnan(event["value"]):
        _add_to_sum(tally, event["value"], -1)
    if has_extras:
        own = arrays.event_extras[place]
        for side in range(2):
            if extra["extreme"][side] == serial:
                extra["extreme"][side] = own["later"][side]
        if not np.isnan(event["value"]):
            _add_to_spread(extra, event["value"], -1)
        if own["pair"] != NONE and arrays.pair_newest[own["pair"]] == serial:
            extra["distinct"] -= 1


@lean_kernel
def _slide(arrays: Arrays, tally: Array, extra: Array, has_extras: bool, cutoff: float) -> None:
    base = arrays.head[0]["base"]
    while tally["events"] and arrays.events[tally["oldest"] - base]["time"] <= cutoff:
        _drop_oldest(arrays, tally, extra, has_extras)


@lean_kernel
def _mend(arrays: Arrays, tally: Array, extra: Array, has_extras: bool) -> None:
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
        _count_afresh(arrays, tally, extra, has_extras)


@lean_kernel
def _forget(arrays: Arrays, rules: Rules, keys: Slots, pairs: Slots, serial: int) -> None:
    """Lets go of an event, which must be its key's oldest, and of the key if it has no other."""
    head = arrays.head[0]
    event = arrays.events[serial - head["base"]]
    slot = event["key"]
    for span in range(len(rules.lengths)):
        if arrays.tallies[slot, span]["oldest"] == serial:
            _drop_oldest(
                arrays,
                arrays.tallies[slot, span],
                arrays.tally_extras[slot * rules.has_extras, span],
                rules.has_extras,
            )
    if rules.has_extras:
        pair = arrays.event_extras[serial - head["base"]]["pair"]
        if pair != NONE and arrays.pair_newest[pair] == serial:
            _release(pairs, pair)
    if arrays.keys[slot]["newest"] == serial:
        _release(keys, slot)
    event["key"] = NONE
    head["held"] -= 1
    while (
        head["first"] < head["end"] and arrays.events[head["first"] - head["base"]]["key"] == NONE
    ):
        head["first"] += 1


@inlined
def _pair_digest(steps: Steps, step: int, half: int) -> int:
    return (int(steps.keys[step, half]) * SPREAD + int(steps.identities[step, half])) | half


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
            pairs.table[
                _place_of(pairs, _pair_digest(steps, step, 0), _pair_digest(steps, step, 1))
            ]
            - 1
        )
        return 1.0 if pair == NONE or arrays.pair_newest[pair] < tally["oldest"] else 0.0
    if stat == STD:
        variation = extra["squares"] - extra["offsets"] ** 2 / count
        return float(np.sqrt(max(variation, 0.0) / (count - 1))) if count > 1 else np.nan
    serial = extra["extreme"][1 if stat == MAX else 0]
    return float(arrays.events[serial - arrays.head[0]["base"]]["value"]) if count else np.nan


@lean_kernel
def _write_stats(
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
def _write_empty(rules: Rules, span: int, step: int, out: Array) -> None:
    for column in range(len(rules.stats)):
        stat = rules.stats[column]
        out[span, column, step] = (
            1.0 if stat == IS_NEW else 0.0 if stat in (COUNT, SUM, DISTINCT) else np.nan
        )


@lean_kernel
def _read_ahead(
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
            _write_empty(rules, span, step, out)
            continue
        spare[0] = arrays.tallies[slot, span]
        spare_extra[0] = arrays.tally_extras[slot * rules.has_extras, span]
        _slide(arrays, spare[0], spare_extra[0], rules.has_extras, cutoff)
        _mend(arrays, spare[0], spare_extra[0], rules.has_extras)
        if spare[0]["events"]:
            _write_stats(
                arrays, rules, pairs, slot, spare[0], spare_extra[0], steps, step, span, out
            )
        else:
            _write_empty(rules, span, step, out)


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
                np.int64(keys.table[_place_of(keys, steps.keys[step, 0], steps.keys[step, 1])]) - 1
            )
            _read_ahead(arrays, rules, pairs, int(slot), steps, step, spare, spare_extra, out)


@lean_kernel
def _add_extras(
    arrays: Arrays, rules: Rules, pairs: Slots, slot: int, steps: Steps, step: int
) -> None:
    """Before the new event is in its key's tallies."""
    head = arrays.head[0]
    serial = head["end"]
    own = arrays.event_extras[serial - head["base"]]
    value = steps.values[step]
    own["pair"] = seen = NONE
    if steps.identities[step, 1]:
        one = _pair_digest(steps, step, 0)
        other = _pair_digest(steps, step, 1)
        place = _place_of(pairs, one, other)
        own["pair"] = pairs.table[place] - 1
        if own["pair"] == NONE:
            own["pair"] = _claim(pairs, place, one, other)
        else:
            seen = arrays.pair_newest[own["pair"]]
        arrays.pair_newest[own["pair"]] = serial
    for span in range(len(rules.lengths)):
        tally = arrays.tallies[slot, span]
        extra = arrays.tally_extras[slot, span]
        extra["distinct"] += own["pair"] != NONE and (seen < tally["oldest"] or not tally["events"])
        if not np.isnan(value):
            _add_to_spread(extra, value, 1)
    for side in range(2):
        own["earlier"][side] = own["later"][side] = NONE
        if np.isnan(value):
            continue
        sign = 2 * side - 1
        rival = arrays.keys[slot]["newest_with_value"]
        while rival >= head["first"] and arrays.events[rival - head["base"]]["key"] == slot:
            if sign * arrays.events[rival - head["base"]]["value"] > sign * value:
                arrays.event_extras[rival - head["base"]]["later"][side] = serial
                own["earlier"][side] = rival
                break
            rival = arrays.event_extras[rival - head["base"]]["earlier"][side]
        for span in range(len(rules.lengths)):
            extreme = arrays.tally_extras[slot, span]["extreme"]
            if extreme[side] == NONE or extreme[side] > own["earlier"][side]:
                extreme[side] = serial


@lean_kernel
def _start_key(arrays: Arrays, rules: Rules, slot: int) -> None:
    arrays.keys[slot]["newest"] = arrays.keys[slot]["newest_with_value"] = NONE
    for span in range(len(rules.lengths)):
        tally = arrays.tallies[slot, span]
        extra = arrays.tally_extras[slot * rules.has_extras, span]
        tally["oldest"] = NONE
        tally["events"] = 0
        if rules.has_extras:
            extra["extreme"][0] = extra["extreme"][1] = NONE
            extra["distinct"] = 0
            extra["origin"] = 0.0
        _count_afresh(arrays, tally, extra, rules.has_extras)


@lean_kernel
def _add(
    arrays: Arrays, rules: Rules, keys: Slots, pairs: Slots, slot: int, steps: Steps, step: int
) -> None:
    head = arrays.head[0]
    serial = head["end"]
    key = arrays.keys[slot]
    value = steps.values[step]
    if rules.has_extras:
        _add_extras(arrays, rules, pairs, slot, steps, step)
    event = arrays.events[serial - head["base"]]
    event["time"] = steps.at_most[step]
    event["value"] = value
    event["key"] = slot
    event["to_next"] = 0
    if key["newest"] != NONE:
        arrays.events[key["newest"] - head["base"]]["to_next"] = serial - key["newest"]
    key["newest"] = serial
    key["newest_with_value"] = key["newest_with_value"] if np.isnan(value) else serial
    head["end"] += 1
    head["held"] += 1
    leaving = NONE
    for span in range(len(rules.lengths)):
        tally = arrays.tallies[slot, span]
        tally["oldest"] = tally["oldest"] if tally["events"] else serial
        tally["events"] += 1
        if not np.isnan(value):
            _add_to_sum(tally, value, 1)
        if not rules.in_time and tally["events"] > rules.lengths[span]:
            leaving = tally["oldest"] if span == rules.longest else leaving
            _drop_oldest(
                arrays, tally, arrays.tally_extras[slot * rules.has_extras, span], rules.has_extras
            )
    if leaving != NONE:
        _forget(arrays, rules, keys, pairs, leaving)
    while head["held"] > rules.max_events:
        _forget(arrays, rules, keys, pairs, head["first"])
        head["dropped"] += 1


@lean_kernel
def _keep_time(
    arrays: Arrays,
    rules: Rules,
    keys: Slots,
    pairs: Slots,
    now: float,
    at_most: float,
    longest: float,
) -> None:
    """Dates back the events of a jump that proved false, and forgets those that are too old."""
    head = arrays.head[0]
    serial = head["end"] - 1
    while (
        serial >= head["first"]
        and not np.isnan(at_most)
        and not arrays.events[serial - head["base"]]["time"] <= at_most
    ):
        arrays.events[serial - head["base"]]["time"] = at_most
        serial -= 1
    while (
        rules.in_time
        and head["held"]
        and arrays.events[head["first"] - head["base"]]["time"] <= now - longest
    ):
        _forget(arrays, rules, keys, pairs, head["first"])


@inlined
def _is_full(slots: Slots) -> bool:
    return bool(slots.head[0]["live"] == len(slots.digests))


@lean_kernel
def run(
    arrays: Arrays,
    rules: Rules,
    keys: Slots,
    pairs: Slots,
    steps: Steps,
    start: int,
    spare: Array,
    spare_extra: Array,
    out: Array,
) -> int:
    """Returns the first step that it has not taken, because it needs room or tidying first."""
    head = arrays.head[0]
    longest = rules.lengths[rules.longest]
    for step in range(start, len(steps.now)):
        is_cluttered = head["end"] - head["first"] > 3 * head["held"] + 1000
        if (
            head["end"] - head["base"] == len(arrays.events)
            or _is_full(keys)
            or _is_full(pairs)
            or is_cluttered
        ):
            return step
        now = steps.now[step]
        _keep_time(arrays, rules, keys, pairs, now, steps.at_most[step], longest)
        if not steps.keys[step, 1] or not (steps.reads[step] or steps.adds[step]):
            continue
        place = _place_of(keys, steps.keys[step, 0], steps.keys[step, 1])
        slot = int(np.int64(keys.table[place]) - 1)
        if steps.reads[step] and (slot == NONE or steps.at_most[step] > now):
            _read_ahead(arrays, rules, pairs, slot, steps, step, spare, spare_extra, out)
        for span in range(len(rules.lengths) if slot != NONE else 0):
            tally = arrays.tallies[slot, span]
            extra = arrays.tally_extras[slot * rules.has_extras, span]
            if rules.in_time:
                _slide(arrays, tally, extra, rules.has_extras, now - rules.lengths[span])
            _mend(arrays, tally, extra, rules.has_extras)
            if not steps.reads[step] or steps.at_most[step] > now:
                continue
            if tally["events"]:
                _write_stats(arrays, rules, pairs, slot, tally, extra, steps, step, span, out)
            else:
                _write_empty(rules, span, step, out)
        if steps.adds[step]:
            if slot == NONE:
                slot = _claim(keys, place, steps.keys[step, 0], steps.keys[step, 1])
                _start_key(arrays, rules, slot)
            _add(arrays, rules, keys, pairs, slot, steps, step)
    return len(steps.now)
