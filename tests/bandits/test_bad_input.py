"""What a bandit refuses, in records and in configs."""

import pytest

import streamlearn
from tests.bandits.streams import FIXED, JOIN, LISTED, LOG, bandit, logged, visits
from tests.support import run

GOOD = {"id": "bad", "taste": "r", "offers": ["red", "blue"], "shown": "red", "chance": 0.5, "y": 1}


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"offers": []}, "the list of actions, in the field 'offers', is empty"),
        ({"offers": None}, "is empty"),
        ({"offers": ["red", "blue", "Red"]}, "the action 'Red' is listed twice"),
        ({"offers": [{"id": "red"}, {"id": 7}, {"id": 7.0}]}, "is listed twice"),
        ({"offers": [{"id": "red"}, {"price": 2}]}, "has no name or `id`"),
        ({"offers": {"red": {"price": 2}}}, "is not a list of actions"),
        ({"offers": 3}, "is not a list of actions"),
        ({"offers": '["red", '}, "starts like JSON, and is not"),
        ({"offers": ["red", *map(str, range(1000))]}, "lists over 1,000 actions"),
        ({"chance": 0}, "'0' is not a probability above 0 and up to 1"),
        ({"chance": 1.01}, "is not a probability"),
        ({"chance": "often"}, "'often' is not a probability"),
        ({"chance": None}, "has no logged probability"),
        ({"shown": "green"}, "the logged action 'green' was not on offer"),
        ({"shown": None}, "has no logged action"),
        ({"y": "lots"}, "'lots' is not a number"),
        ({"y": "inf"}, "is infinite"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_event_is_a_dead_letter_and_costs_no_other(fields, reason):
    rows = logged(visits(60, lists=True))
    found = run([*rows[:30], GOOD | fields, *rows[30:]], **bandit(LISTED, LOG))
    [letter] = found.dead_letters
    assert reason in letter["reason"]
    assert found.predictions == run(rows, **bandit(LISTED, LOG)).predictions


def test_a_logged_action_must_be_one_of_the_fixed_ones():
    found = run([*logged(visits(5)), GOOD | {"shown": "pink"}], **bandit(FIXED, LOG))
    assert "'pink' was not on offer" in found.dead_letters[0]["reason"]


def test_a_reward_may_be_true_or_false():
    rows = logged(visits(40))
    flags = [row | {"y": bool(row["y"])} for row in rows]
    assert run(flags, **bandit(LOG)).predictions == run(rows, **bandit(LOG)).predictions


def test_an_event_may_list_a_thousand_actions_with_many_features():
    offers = [{"id": n, **{f"f{k}": n * k % 7 for k in range(20)}} for n in range(1000)]
    rows = [{"id": n, "offers": offers, "y": 5} for n in range(3)]
    found = run(rows, **bandit(LISTED, {"simulate": True}, learners=["linear", "tree_boost"]))
    assert next(each["probability"] for each in found.predictions) == pytest.approx(0.001)
    assert found.summary["learned"] == 3


def test_extreme_rewards_and_probabilities_leave_every_chance_sound():
    rows = logged(visits(300))
    rows[100] |= {"y": 1e308, "chance": 1e-308}
    rows[101] |= {"y": -1e308}
    config = bandit(FIXED, LOG, learners=["linear", "tree_boost"])
    found = run(rows, **config, extras={"top": 3})
    for answer in found.predictions:
        assert sum(each["probability"] for each in answer["actions"]) == pytest.approx(1)
    assert not found.summary["off_policy"]["can_tell"]


def test_a_learner_that_fails_on_an_event_still_lets_an_action_be_drawn():
    class Fussy:
        def learn_one(self, x, y):
            pass

        def predict_one(self, x):
            return 1 / (x["age"] % 10)

    rows = visits(200)
    found = run(rows, **bandit(FIXED, {"simulate": True}, learners=[Fussy()]))
    assert all(each["prediction"] for each in found.predictions)
    failures = sum(row["age"] % 10 == 0 for row in rows)
    assert found.summary["learners"]["Fussy"]["failures"] == failures > 0


def window(**options):
    return {"transforms": [{"type": "window", "over": 5} | options]}


def rule(**options):
    return {"decide": {"rules": [{"name": "a", "when": "age > 1", "then": "exclude"} | options]}}


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"bandit": None}, "task: needs a `bandit` section"),
        ({"task": "regression"}, "bandit: needs `task: bandit`"),
        ({"bandit": {"explore": 2}}, "needs `actions`"),
        ({"bandit": {"actions": []}}, "from 1 to 1,000 actions"),
        ({"bandit": {"actions": "offers"}}, "a list of names, or {field: NAME}"),
        ({"bandit": {"actions": {"feild": "offers"}}}, "'field'"),
        ({"bandit": {"actions": ["a", "b", "A"]}}, "'A' is listed twice"),
        ({"bandit": {"actions": [{"id": "a"}]}}, "use {field: NAME}"),
        ({"bandit": FIXED | {"uniform": 5}}, "bandit.uniform"),
        ({"bandit": LOG | {"simulate": True}}, "not both"),
        ({"bandit": {"simulate": True}}, "needs each label in its event"),
        ({"bandit": {"actions": {"field": "id"}}}, "another use for 'id'"),
        ({"label": "y"}, "a reward comes after its action is drawn"),
        ({"label": JOIN | {"positive": 1}}, "has no meaning with `task: bandit`"),
        ({"learners": ["winnow"]}, "choose a regressor"),
        ({"learners": [{"type": "linear", "drift": {"reset": True}}]}, "is not for a bandit"),
        ({"champion": {"metric": "rmse"}}, "not a metric for bandit"),
        (window(key="action"), "would take in every action on offer"),
        (window(key="prediction", of="label"), "is called `action`"),
        (
            rule(then="block") | {"decide": rule(then="block")["decide"] | {"otherwise": "a"}},
            "`exclude`",
        ),
        (rule(when="score > 1"), "the rules come before the draw"),
        (rule(when="action.price > 1"), "fixed actions have no features"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_wrong_config_names_its_cause(change, problem):
    with pytest.raises(streamlearn.ConfigError) as error:
        streamlearn.Session(bandit(FIXED, label=JOIN) | change)
    assert problem in str(error.value)
