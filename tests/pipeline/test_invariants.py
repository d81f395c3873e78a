"""Batch size and restarts change nothing, and every record is accounted for."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamlearn
from streamlearn.testing import MemorySink, MemorySource
from streamlearn_boost import StumpBoost
from streamlearn_winnow import BalancedWinnow, Winnow
from tests.pipeline.streams import LABELS, config_for, messy
from tests.support import ROLES, comparable, run, saved_state, untimed


class Measured(MemorySource):
    largest = 0

    def read(self, limit, wait):
        chunk = super().read(limit, wait)
        self.largest = max(self.largest, len(chunk or ()))
        return chunk


def outputs(found):
    return found.predictions, found.metrics, found.dead_letters, untimed(found.summary)


@pytest.mark.parametrize("label", LABELS, ids=str)
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_every_batch_size_gives_the_same_outputs_and_state(label, seed, tmp_path_factory):
    rows, results = messy(seed, joined="join" in label), []
    for size in (1, 7, 10_000):
        state = tmp_path_factory.mktemp("state")
        source = Measured(rows)
        found = run(source, **config_for(label, batch={"size": size}, state=state))
        assert source.largest == min(size, 512, len(rows))
        results.append((outputs(found), saved_state(state)))
    assert results[0] == results[1] == results[2]
    counts = found.summary
    assert (
        counts["read"]
        == len(rows)
        == sum(counts[k] for k in ("predicted", "joined", "skipped", "rejected"))
    )
    assert counts["rejected"] == len(found.dead_letters) > 0
    assert {record["kind"] for record in found.metrics} == {"report", "drift", "champion"}


@pytest.mark.parametrize("label", LABELS, ids=str)
def test_restarts_are_invisible(label, tmp_path):
    rows = messy(5, joined="join" in label)
    unbroken = run(rows, **config_for(label, state=tmp_path / "unbroken"))
    broken, sinks = list(rows), {role: MemorySink() for role in ROLES}
    for place in random.Random(0).sample(range(len(rows)), 12):
        broken.insert(place, OSError("the plug was pulled"))
    state = {"path": tmp_path / "broken", "every": "0s"}
    config, source = config_for(label, state=state, batch={"size": 23}), MemorySource(broken)
    for _ in range(12):
        with pytest.raises(OSError, match="plug"):
            run(source, keep=sinks, **config)
    assert outputs(run(source, keep=sinks, **config)) == outputs(unbroken)
    assert saved_state(tmp_path / "broken") == saved_state(tmp_path / "unbroken")


MODELS = [
    (BalancedWinnow(), "binary"),
    (Winnow(n_features=10), "binary"),
    (StumpBoost(window=120, refit_every=40), "raw"),
    (StumpBoost("classic", window=120, refit_every=40, bins=4), "raw"),
]


@pytest.mark.parametrize(("model", "input"), MODELS, ids=["balanced", "winnow2", "adaptive", "ada"])
@pytest.mark.parametrize(("seed", "explain"), [(1, 0), (2, 3), (3, 3)])
def test_a_plain_loop_gives_the_same_predictions_and_model(model, input, seed, explain):
    rows = [
        {k: v for k, v in row.items() if k not in ("id", "t", "tags")}
        | {"y": row["y"].strip().lower()}
        for row in messy(seed)
        if "y" in row and row["size"] != "abc"
    ]
    features = {"columns": {"note": "text"}}
    session = streamlearn.Session(
        {
            "label": "y",
            "features": features,
            "learners": [{"type": model, "input": input}],
            "sinks": {"predictions": {"explain": explain}},
        }
    )
    published, twin, encoder = (
        session.push(rows),
        model.clone(),
        streamlearn.Encoder(input, **features),
    )
    explained = 0
    for number, (row, found) in enumerate(zip(rows, published, strict=True)):
        x = encoder.encode({key: value for key, value in row.items() if key != "y"})
        if number:
            label = twin.predict_one(x)
            assert (found["prediction"], found["probability"]) == (
                label,
                twin.predict_proba_one(x)[label],
            )
            pushes = [(name, push) for name, push in twin.explain_one(x).items() if push]
            strongest = sorted(pushes, key=lambda item: (-abs(item[1]), item[0]))[:explain]
            reasons = [(r["feature"], r["contribution"]) for r in found.get("explain", ())]
            assert reasons == strongest
            explained += bool(reasons)
        twin.learn_one(x, row["y"])
    assert explained > 100 if explain else not explained
    [learned] = session.learners.values()
    assert learned.describe(50) == twin.describe(50)


def test_unlabelled_rows_and_the_order_of_keys_change_no_other_prediction():
    rows = [row for row in messy(2) if "y" in row]
    mixed = []
    for row, stranger in zip(rows, messy(3), strict=False):
        unlabelled = {
            "id": -1,
            "size": 1e6,
            "color": stranger["color"].upper(),
            "note": stranger["note"],
        }
        mixed += [dict(reversed(row.items())), unlabelled]
    found = [p for p in run(mixed, **config_for("y")).predictions if p["id"] != -1]
    assert found == run(rows, **config_for("y")).predictions


CELLS = st.sampled_from([1, 2.5, "3", "NA", "nan", "red", "2025-01-02", True, None, ["x", "y"], ""])
SHIFTING = st.dictionaries(st.sampled_from(["a", "A", "b", "c", "d", "e", "y"]), CELLS, max_size=4)


@settings(max_examples=150)
@given(rows=st.lists(SHIFTING, max_size=12), most_fields=st.sampled_from([4, 100]))
def test_new_columns_are_found_the_same_in_any_batch(rows, most_fields):
    results = []
    for size in (1, 100):
        config = {"label": "y", "learners": ["winnow"], "limits": {"fields": most_fields}}
        session = streamlearn.Session(config | {"batch": {"size": size}})
        published = session.push([{"y": "red"}, *rows])
        results.append((published, session.rejected, comparable(session._pipeline.get_state())))
    assert results[0] == results[1]
