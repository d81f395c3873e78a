"""Compares a resumed run with what the release that stored it went on to publish.

Waits now end later, and the champion changes on evidence. All else must be the same.
"""

import pytest


def close_to(value):
    """The last digit of a float may differ between processors."""
    if isinstance(value, dict):
        return {key: close_to(item) for key, item in value.items()}
    if isinstance(value, list):
        return [close_to(item) for item in value]
    return pytest.approx(value, rel=1e-9) if isinstance(value, float) else value


def without_advice(dead_letter):
    """A reason's first sentence is the cause."""
    return dead_letter | {"reason": dead_letter["reason"].partition(". ")[0]}


def is_too_few_to_rank(found, expected):
    """A window with under ten of a class now has no figures for its ranking."""
    if expected.get("roc_auc") is None or found["roc_auc"] is not None:
        return False
    return min(figures["support"] for figures in found["classes"].values()) < 10


def in_common(found, expected):
    """Both, without the fields that have since been added or removed."""
    if isinstance(found, dict) and isinstance(expected, dict):
        removed = {"after_warm_up", *["contribution"] * ("toward_positive" in found)}
        if "toward_positive" in found and "toward_positive" not in expected:
            size = abs(expected["contribution"])
            found = found | {"size": abs(found["toward_positive"])}
            expected = expected | {"size": size}
        if is_too_few_to_rank(found, expected):
            removed |= {"roc_auc", "average_precision"}
        if "reason" in expected:
            found, expected = map(without_advice, (found, expected))
        pairs = {key: in_common(found[key], expected[key]) for key in expected.keys() - removed}
        return [{key: pair[side] for key, pair in pairs.items()} for side in (0, 1)]
    if isinstance(found, list) and isinstance(expected, list):
        pairs = [in_common(*pair) for pair in zip(found, expected, strict=True)]
        return [[pair[side] for pair in pairs] for side in (0, 1)]
    return found, expected


def assert_as_released(found, expected):
    found, expected = in_common(found, expected)
    assert found == close_to(expected)


def assert_carries_on(predictions, expected):
    """Returns for how many predictions both runs had been given the same labels."""
    agreed = 0
    for number, (found, released) in enumerate(zip(predictions, expected, strict=True)):
        fields = released.get("fields", {})
        of_labels = [name for name in fields if "_label_" in name]
        assert (found["id"], found["label"]) == (released["id"], released["label"])
        assert_as_released(found.get("fields", {}), without(fields, *of_labels))
        agreed += (
            agreed == number
            and found["learned"] == released["learned"]
            and all(found["fields"][name] == pytest.approx(fields[name]) for name in of_labels)
        )
        if agreed > number:
            assert_as_released(found.get("learners"), released.get("learners"))
        if agreed > number and found["learner"] == released["learner"]:
            assert_as_released(found, released)
    return agreed


def without(record, *keys):
    return {key: value for key, value in record.items() if key not in keys}
