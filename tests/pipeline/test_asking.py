"""Asking changes nothing, whatever is asked."""

import gc
import io
import pickle
import tracemalloc
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamlearn
from streamlearn import archive
from tests.pipeline.streams import LABELS, LEARNERS, config_for, messy
from tests.support import events

RIVER = [
    {"type": "river", "name": "bayes", "model": "naive_bayes.MultinomialNB"},
    {"type": "river", "name": "tree", "model": "tree.HoeffdingTreeClassifier"},
    {
        "type": "river",
        "name": "soft",
        "model": ["preprocessing.StandardScaler", "linear_model.SoftmaxRegression"],
    },
]
NAMES = (
    st.sampled_from(["size", "Size", "color", "note", "tags", "y", "id", "t", "new"]) | st.text()
)
SCALARS = (
    st.none() | st.booleans() | st.floats() | st.integers() | st.text() | st.just("2025-03-01")
)
VALUES = SCALARS | st.lists(st.text(), max_size=3) | st.dictionaries(NAMES, SCALARS, max_size=2)
QUESTIONS = st.lists(st.dictionaries(NAMES, VALUES, max_size=6), min_size=1, max_size=4)


def session_for(label, **others):
    config = config_for(label, **{"learners": LEARNERS + RIVER} | others)
    extras = config.pop("extras")
    return streamlearn.Session(config | {"sinks": {"predictions": extras}})


def state_bytes(session):
    file = io.BytesIO()
    archive.write(file, session._pipeline.get_state())
    with zipfile.ZipFile(file) as members:
        return [members.read(name) for name in members.namelist()]


def held_bytes(session):
    """Also what a checkpoint leaves out, such as caches."""
    pipeline = session._pipeline
    encoders = pipeline.encode.encoders
    return pickle.dumps((pipeline.read.reader, encoders._vocabulary, encoders._buckets))


@pytest.mark.parametrize("label", [LABELS[0], LABELS[1], LABELS[3]], ids=str)
@pytest.mark.parametrize("most_features", [40, 100_000])
def test_the_state_is_the_same_before_and_after_any_question(label, most_features):
    session = session_for(label, limits={"features": most_features})
    session.push(messy(1, joined="join" in label))
    before = state_bytes(session), held_bytes(session)

    @given(QUESTIONS)
    def ask(questions):
        answers = session.predict(questions)
        assert len(answers) + len(session.rejected) == len(questions)
        assert (state_bytes(session), held_bytes(session)) == before

    ask()


def test_questions_change_no_later_prediction_once_the_vocabulary_is_full():
    plain, asked = (session_for("y", limits={"features": 20}, learners=LEARNERS) for _ in range(2))
    rows = messy(1)
    for start in range(0, len(rows), 20):
        later = [row | {f"shop{start}": f"s{row['id'] % 3}"} for row in rows[start : start + 20]]
        assert asked.predict([{"stranger": f"s{n}"} for n in range(3)])
        assert asked.push(later) == plain.push(later)
    assert state_bytes(asked) == state_bytes(plain)


def test_an_answer_is_what_the_stream_would_have_predicted():
    session, rows = session_for("y"), messy(2)
    for number, row in enumerate(rows[:150]):
        unlabelled = {key: value for key, value in row.items() if key != "y"}
        unlabelled |= {f"amount{number}": 5, f"shop{number % 50}": "new"}
        assert session.predict(unlabelled) == session.push(unlabelled)
        session.push(row)


def test_fields_that_were_only_asked_about_are_not_kept():
    learners = ["winnow", {"type": "winnow", "name": "scaled", "input": "numeric"}, "stump_boost"]
    session = streamlearn.Session(
        {"label": "y", "learners": learners, "sinks": {"predictions": {"learners": "all"}}}
    )
    session.push(events(200))
    session.predict({"warm": 1})
    tracemalloc.start()
    try:
        for request in range(3):
            assert session.predict([{f"f{request}_{n}": n for n in range(3000)}])
        # A session holds its latest call's events, for `features`.
        session.predict({"warm": 1})
        gc.collect()
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < 100_000


def test_a_change_to_a_live_model_shows_in_the_next_answer():
    session = streamlearn.Session({"label": "y", "learners": RIVER[:1]})
    session.push([{"color": "red", "y": "stop"}, {"color": "green", "y": "go"}] * 3)
    model = session.learners["bayes"]
    assert session.predict({"color": "red"})[0]["prediction"] == "stop"
    for _ in range(50):
        model.learn_one({"color=red": 1}, "go")
    assert session.predict({"color": "red"})[0]["prediction"] == "go"
