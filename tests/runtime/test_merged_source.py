"""Two plugin sources, merged by the host, are still told everything that one alone would be."""

from dataclasses import replace

import numpy as np
import pytest

from streamlearn.config.loader import load
from streamlearn.testing import MemorySink, MemorySource
from tests.support import run


class Queue(MemorySource):
    """Like a broker's: it has times and keys of its own, and expects commits."""

    has_times = True

    def __init__(self, timed):
        super().__init__(record for _, record in timed)
        self.times = np.array([time for time, _ in timed], float)
        self.committed, self.acknowledged = [], []

    def read(self, limit, wait):
        if chunk := super().read(limit, wait):
            rows = range(chunk.position - len(chunk), chunk.position)
            keys = [b"key%d" % row for row in rows]
            return replace(chunk, times=lambda: self.times[rows], keys=keys)
        return None

    def commit(self, chunk):
        self.committed.append(chunk.position)

    def acknowledge(self, position):
        self.acknowledged.append(position)


class Keyed(MemorySink):
    def write(self, output):
        self.records += [
            r | {"key": key} for r, key in zip(output.dicts(), output.keys, strict=True)
        ]


def queues():
    events = Queue([(10 * n, {"id": n, "color": "red"}) for n in range(20)])
    labels = Queue([(10 * n + 25, {"id": n, "y": "spam"}) for n in range(0, 20, 2)])
    return events, labels


@pytest.mark.parametrize("size", [3, 100])
def test_commits_acknowledgements_times_and_keys_pass_through(size, tmp_path):
    events, labels = queues()
    label = {"column": "y", "join": {"source": labels, "wait": "30s", "otherwise": "ham"}}
    found = run(
        events,
        id="id",
        label=label,
        state=tmp_path,
        batch={"size": size},
        keep={"predictions": Keyed()},
    )
    assert (found.summary["join"]["matched"], found.summary["join"]["expired"]) == (10, 8)
    assert [p["key"] for p in found.predictions] == [b"key%d" % n for n in range(20)]
    for queue in (events, labels):
        assert queue.committed == [*range(size, len(queue.records), size), len(queue.records)]
        assert queue.acknowledged[-1] == len(queue.records)


def test_what_a_source_replays_is_merged_and_not_committed_again():
    class Replaying(Queue):
        def replay(self):
            yield self.read(4, 0)

    events = Replaying([(n, {"id": n, "color": "red"}) for n in range(10)])
    labels = Queue([(n + 0.5, {"id": n, "y": "spam"}) for n in range(10)])
    found = run(events, id="id", label={"column": "y", "join": {"source": labels}})
    assert [p["learned"] for p in found.predictions] == list(range(10))
    assert events.committed == [10]


def test_a_label_source_that_cannot_be_read_again_is_not_exactly_once(tmp_path):
    events, labels = queues()
    label = {"column": "y", "join": {"source": labels}}
    config = {
        "source": events,
        "id": "id",
        "label": label,
        "learners": ["winnow"],
        "state": tmp_path,
    }
    assert load(config).guarantee == "exactly_once"
    labels.replayable = False
    assert load(config).guarantee == "at_least_once"
