"""The loop behind a window: it forgets old events, reads the tallies, and adds the new event."""

import numpy as np

from streamlearn import Array, lean_kernel
from streamlearn_transforms.layout import (
    NONE,
    Arrays,
    Rules,
    Slots,
    Steps,
)
from streamlearn_transforms.slots import claim, is_full, pair_digest, place_of, release
from streamlearn_transforms.statistics import read_ahead, write_empty, write_stats
from streamlearn_transforms.tallies import (
    add_to_spread,
    add_to_sum,
    count_afresh,
    drop_oldest,
    mend,
    slide,
)


@lean_kernel
def _forget(arrays: Arrays, rules: Rules, keys: Slots, pairs: Slots, serial: int) -> None:
    """Lets go of an event, which must be its key's oldest, and of the key if it has no other."""
    head = arrays.head[0]
    event = arrays.events[serial - head["base"]]
    slot = event["key"]
    for span in range(len(rules.lengths)):
        if arrays.tallies[slot, span]["oldest"] == serial:
            drop_oldest(
                arrays,
                arrays.tallies[slot, span],
                arrays.tally_extras[slot * rules.has_extras, span],
                rules.has_extras,
            )
    if rules.has_extras:
        pair = arrays.event_extras[serial - head["base"]]["pair"]
        if pair != NONE and arrays.pair_newest[pair] == serial:
            release(pairs, pair)
    if arrays.keys[slot]["newest"] == serial:
        release(keys, slot)
    event["key"] = NONE
    head["held"] -= 1
    while (
        head["first"] < head["end"] and arrays.events[head["first"] - head["base"]]["key"] == NONE
    ):
        head["first"] += 1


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
        one = pair_digest(steps, step, 0)
        other = pair_digest(steps, step, 1)
        place = place_of(pairs, one, other)
        own["pair"] = pairs.table[place] - 1
        if own["pair"] == NONE:
            own["pair"] = claim(pairs, place, one, other)
        else:
            seen = arrays.pair_newest[own["pair"]]
        arrays.pair_newest[own["pair"]] = serial
    for span in range(len(rules.lengths)):
        tally = arrays.tallies[slot, span]
        extra = arrays.tally_extras[slot, span]
        extra["distinct"] += own["pair"] != NONE and (seen < tally["oldest"] or not tally["events"])
        if not np.isnan(value):
            add_to_spread(extra, value, 1)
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
        count_afresh(arrays, tally, extra, rules.has_extras)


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
            add_to_sum(tally, value, 1)
        if not rules.in_time and tally["events"] > rules.lengths[span]:
            leaving = tally["oldest"] if span == rules.longest else leaving
            drop_oldest(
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
            or is_full(keys)
            or is_full(pairs)
            or is_cluttered
        ):
            return step
        now = steps.now[step]
        _keep_time(arrays, rules, keys, pairs, now, steps.at_most[step], longest)
        if not steps.keys[step, 1] or not (steps.reads[step] or steps.adds[step]):
            continue
        place = place_of(keys, steps.keys[step, 0], steps.keys[step, 1])
        slot = int(np.int64(keys.table[place]) - 1)
        if steps.reads[step] and (slot == NONE or steps.at_most[step] > now):
            read_ahead(arrays, rules, pairs, slot, steps, step, spare, spare_extra, out)
        for span in range(len(rules.lengths) if slot != NONE else 0):
            tally = arrays.tallies[slot, span]
            extra = arrays.tally_extras[slot * rules.has_extras, span]
            if rules.in_time:
                slide(arrays, tally, extra, rules.has_extras, now - rules.lengths[span])
            mend(arrays, tally, extra, rules.has_extras)
            if not steps.reads[step] or steps.at_most[step] > now:
                continue
            if tally["events"]:
                write_stats(arrays, rules, pairs, slot, tally, extra, steps, step, span, out)
            else:
                write_empty(rules, span, step, out)
        if steps.adds[step]:
            if slot == NONE:
                slot = claim(keys, place, steps.keys[step, 0], steps.keys[step, 1])
                _start_key(arrays, rules, slot)
            _add(arrays, rules, keys, pairs, slot, steps, step)
    return len(steps.now)
