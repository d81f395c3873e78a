"""Windows and waiting events that partitions held are put together as one process has them."""

import random

import numpy as np
import pytest

from streamlearn import Events, Series, Strings
from streamlearn.pipeline.schedule import Waiting, merging
from streamlearn_transforms.window import Window

STATS = ["count", "mean", "max", "last", "lag2", "distinct", "median", "since_last", "decayed_mean"]


def run(window, rows):
    keys, amounts, times = zip(*rows, strict=True)
    columns = {"card": Series.of_texts(keys), "amount": Series.of_numbers(amounts)}
    everyone = np.ones(len(rows), np.bool_)
    events = Events(everyone, ~everyone, np.zeros(len(rows)), np.array(times), columns.get)
    return np.array([series.numbers() for series in window.run(events).values()])


@pytest.mark.parametrize("options", [{"over": ["1h", 5]}, {"over": "1h", "resolution": "5m"}])
@pytest.mark.parametrize("seeded_after", [1, 3000])
def test_a_merged_window_goes_on_as_one_that_saw_everything(options, seeded_after):
    draw = random.Random(0)
    rows = [(f"c{int(draw.paretovariate(0.5))}", draw.randrange(9), 2.0 * t) for t in range(14_000)]
    whole, merged, *copies = (
        Window(key="card", of="amount", stats=STATS, **options) for _ in "123456"
    )
    run(whole, rows[:seeded_after])
    # The last copy is given no keys of its own.
    for number, each in enumerate(copies):
        run(each, rows[:seeded_after])
        if own := [row for row in rows[seeded_after:9000] if int(row[0][1:]) % 3 == number]:
            run(each, own)
    run(whole, rows[seeded_after:9000])
    assert merged.merge(copies)
    np.testing.assert_allclose(run(merged, rows[9000:]), run(whole, rows[9000:]), rtol=1e-9)


def test_waiting_events_come_in_the_order_of_their_times():
    draw = np.random.default_rng(0)

    def segment(times):
        ids = Strings.of([str(time) for time in times])
        return Waiting.of(ids, times, times.astype(np.int64), times, ids)

    partitions = [np.sort(draw.random(size)) for size in (500, 40, 1, 0)]
    segments = [map(segment, filter(len, np.array_split(times, 7))) for times in partitions]
    merged = Waiting.concat(list(merging._in_time_order(segments)))
    assert merged.times.tolist() == sorted(np.concatenate(partitions))
    assert merged.contents.tolist() == [str(time) for time in merged.times]
