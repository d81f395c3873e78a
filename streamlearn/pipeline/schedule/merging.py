"""Puts together what waits in the partitions of `scale: shared`, as one process would have it."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec
import numpy as np

from streamlearn.parts import PartFolder
from streamlearn.pipeline.recent_digests import merged_digests
from streamlearn.pipeline.schedule.disk_store import DiskStore, StoreState
from streamlearn.pipeline.schedule.packer import with_later_layouts
from streamlearn.pipeline.schedule.segments import Waiting
from streamlearn.pipeline.schedule.stage import ScheduleState


def merged_schedules(states: Sequence[ScheduleState]) -> ScheduleState:
    """If one has lost a part, it is that one, so that the loss shows."""
    if lost := [state for state in states if state.has_lost_a_part()]:
        return lost[0]
    if not (waits := [state.waits for state in states if state.waits]):
        return states[0]
    layouts: list[dict[str, int]] = []
    events = []
    for state, own in zip(states, waits, strict=True):
        events.append(_repacked(_segments_of(own.events), len(layouts)))
        layouts += state.layouts
    all_events = _stored(_in_time_order(events), first_count=1)
    labels = [_segments_of(each.labels) for each in waits]
    recent_ids = [each.recent_ids for each in waits if each.recent_ids]
    merged = msgspec.structs.replace(
        max(waits, key=lambda each: np.fmax(each.clock["memory"]["latest"][0], -np.inf)),
        event_count=all_events.size,
        events=all_events,
        labels=_stored(_in_time_order(labels), all_events.size - sum(e.labels.size for e in waits)),
        recent_ids=merged_digests(recent_ids) if recent_ids else None,
    )
    return ScheduleState(merged, layouts)


def _segments_of(state: StoreState) -> Iterator[Waiting]:
    store = DiskStore(PartFolder(), in_time=True, is_indexed=False)
    store.set_state(state)
    store.open()
    return store.remaining()


def _repacked(segments: Iterable[Waiting], earlier_layouts: int) -> Iterator[Waiting]:
    for each in segments:
        yield each._replace(content_data=with_later_layouts(each.contents, earlier_layouts).data)


def _in_time_order(partitions: Sequence[Iterator[Waiting]]) -> Iterator[Waiting]:
    """It holds a segment of each partition at a time."""
    held = {segments: first for segments in partitions if (first := next(segments, None))}
    while held:
        horizon = min(each.times.max() for each in held.values())
        due = []
        for segments, waiting in list(held.items()):
            is_later = waiting.times > horizon
            due.append(waiting.take(np.flatnonzero(~is_later)))
            if is_later.any():
                held[segments] = waiting.take(np.flatnonzero(is_later))
            elif following := next(segments, None):
                held[segments] = following
            else:
                del held[segments]
        together = Waiting.concat(due)
        yield together.take(np.argsort(together.times, kind="stable"))


def _stored(segments: Iterable[Waiting], first_count: int) -> StoreState:
    """They are counted anew, for a config whose wait is a number of events."""
    store = DiskStore(PartFolder(), in_time=True, is_indexed=False)
    for each in segments:
        store.add(each._replace(counts=first_count + store.size + np.arange(each.times.size)))
    return store.get_state()
