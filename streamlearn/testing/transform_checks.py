"""The promises that a transform must keep."""

import copy
import tempfile
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from streamlearn.aliases import Json, JsonObject
from streamlearn.commands.frames import records_in
from streamlearn.commands.session import Session
from streamlearn.testing.checklist import require, run_checks

_FEWEST_RECORDS = 10


@dataclass(frozen=True)
class _TransformUnderTest:
    config: JsonObject
    records: list[JsonObject]
    label: str

    def session(self, resume: str | bool = False) -> Session:
        return Session(copy.deepcopy(self.config), resume)

    def in_one_batch(self) -> list[JsonObject]:
        return _pushed(self.session(), self.records)

    @property
    def middle(self) -> int:
        return len(self.records) // 2


def _pushed(session: Session, records: list[JsonObject]) -> list[JsonObject]:
    """Each record's fields, with the derived ones."""
    predictions = session.push(records)
    require(not session.rejected, f"a record was rejected: {session.rejected[:1]}")
    return [prediction["fields"] for prediction in predictions]


def _require_same(expected: list[JsonObject], actual: list[JsonObject], when: str) -> None:
    for number, (one, other) in enumerate(zip(expected, actual, strict=True)):
        require(one == other, f"record {number} gets {one}, but {when} it gets {other}")


def makes_a_column(subject: _TransformUnderTest) -> None:
    bare = Session(subject.config | {"transforms": []})
    require(subject.in_one_batch() != _pushed(bare, subject.records), "it adds to no record")


def cuts_change_nothing(subject: _TransformUnderTest) -> None:
    whole = subject.in_one_batch()
    for size in (1, 7):
        session = subject.session()
        starts = range(0, len(subject.records), size)
        cut = [row for at in starts for row in _pushed(session, subject.records[at : at + size])]
        _require_same(whole, cut, f"in batches of {size}")


def prediction_changes_nothing(subject: _TransformUnderTest) -> None:
    session = subject.session()
    earlier = _pushed(session, subject.records[: subject.middle])
    session.predict(subject.records)
    later = _pushed(session, subject.records[subject.middle :])
    _require_same(subject.in_one_batch(), earlier + later, "after some were only predicted")


def restored_transform_gives_the_same(subject: _TransformUnderTest) -> None:
    session = subject.session()
    earlier = _pushed(session, subject.records[: subject.middle])
    with tempfile.TemporaryDirectory() as folder:
        session.save(folder)
        later = _pushed(subject.session(resume=folder), subject.records[subject.middle :])
    _require_same(subject.in_one_batch(), earlier + later, "after a restart")


def does_not_see_its_own_label(subject: _TransformUnderTest) -> None:
    whole = subject.in_one_batch()
    for last in range(subject.middle, subject.middle + _FEWEST_RECORDS // 2):
        records = [*subject.records[:last], subject.records[last] | {subject.label: None}]
        unlabelled = _pushed(subject.session(), records)
        expected, actual = (
            [{key: value for key, value in row.items() if key != subject.label} for row in rows]
            for rows in (whole[: last + 1], unlabelled)
        )
        _require_same(expected, actual, "without its label and the records after it")


def survives_missing_fields(subject: _TransformUnderTest) -> None:
    session = subject.session()
    session.push(subject.records[: subject.middle])
    record = subject.records[subject.middle]
    session.push([{key: record[key] for key in record if key != absent} for absent in record])
    failures = session.summary()["transforms"][0].get("failures")
    require(not failures, f"it raised on {failures} records; the log has the errors")


_CHECKS = [
    makes_a_column,
    cuts_change_nothing,
    prediction_changes_nothing,
    restored_transform_gives_the_same,
    does_not_see_its_own_label,
    survives_missing_fields,
]


def check_transform(
    transform: object,
    records: Iterable[object],
    config: Mapping[str, Json],
    *,
    skip: Collection[str] = (),
) -> None:
    """Raise AssertionError, naming each check that the transform fails on these records.

    `config` has the `label`, and whatever else the transform needs, such as `time`. The checks are
    `makes_a_column`, `cuts_change_nothing`, `prediction_changes_nothing`,
    `restored_transform_gives_the_same`, `does_not_see_its_own_label` and `survives_missing_fields`.

    >>> from streamlearn_transforms import Window
    >>> records = [{"card": n % 3, "amount": n, "fraud": n % 4 == 0} for n in range(20)]
    >>> check_transform(Window(5, "mean", key="card", of="amount"), records, {"label": "fraud"})
    """
    rows = records_in(records)
    if len(rows) < _FEWEST_RECORDS:
        raise ValueError(f"the checks need at least {_FEWEST_RECORDS} records")
    label = config["label"]
    whole = {
        "learners": ["linear"],
        **config,
        "transforms": [transform],
        "sinks": {"predictions": {"include": ["*"]}},
    }
    subject = _TransformUnderTest(whole, rows, label if isinstance(label, str) else label["column"])
    run_checks(type(transform).__name__, _CHECKS, subject, skip)
