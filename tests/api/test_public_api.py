import dataclasses
import doctest
import importlib
import inspect
import re
from pathlib import Path

import pandas
import pyarrow
import pytest

import streamlearn
from tests.support import ROOT, events, run

MODULES = (
    "streamlearn",
    "streamlearn.testing",
    "streamlearn_winnow",
    "streamlearn_boost",
    "streamlearn_linear",
    "streamlearn_transforms",
)
WITH_EXAMPLES = [
    ".".join(path.relative_to(root).with_suffix("").parts)
    for root, pattern in ((ROOT, "streamlearn/**/*.py"), (ROOT / "plugins", "**/*.py"))
    for path in sorted(root.glob(pattern))
    if ">>> " in path.read_text()
]


def signature(function):
    found = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
    text = re.sub(r" at 0x\w+", "", str(inspect.Signature(bare)))
    return re.sub(r"<(class |function )?'?([\w.]+)'?>", r"\2", text)


def described(name, thing):
    if inspect.isroutine(thing):
        yield name + signature(thing)
    elif not inspect.isclass(thing) or issubclass(thing, Exception | str | int):
        yield name
    else:
        yield name + signature(thing)
        fields = (
            [f.name for f in dataclasses.fields(thing)] if dataclasses.is_dataclass(thing) else []
        )
        own = [base for base in thing.__mro__ if base.__module__.startswith("streamlearn")]
        for member in sorted({member for base in own for member in vars(base)} - set(fields)):
            if not member.startswith("_"):
                yield from described(f"{name}.{member}", getattr(thing, member))


def public_api():
    modules = map(importlib.import_module, MODULES)
    names = [(module, name) for module in modules for name in module.__all__]
    return [
        line for m, name in names for line in described(f"{m.__name__}.{name}", getattr(m, name))
    ]


def test_names_and_signatures_are_the_promised_ones():
    assert public_api() == Path(__file__).with_name("public_api.txt").read_text().splitlines()


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(importlib.import_module(module))
    assert attempted and not failed


@pytest.mark.parametrize(
    ("frame", "as_dicts"),
    [
        (list, list),
        (pandas.DataFrame, lambda frame: pyarrow.Table.from_pandas(frame).to_pylist()),
        (pyarrow.Table.from_pylist, pyarrow.Table.to_pylist),
    ],
    ids=["list", "pandas", "arrow"],
)
def test_a_session_gives_what_a_run_does(frame, as_dicts):
    rows = events(200)
    rows[50]["size"] = rows[60]["color"] = rows[70]["y"] = None
    session = streamlearn.Session({"id": "id", "label": "y", "learners": ["winnow"]})
    answers = [session.push(frame(part)) for part in (rows[:120], rows[120:])]
    assert type(answers[0]) is type(frame(rows))
    pushed = [prediction for answer in answers for prediction in as_dicts(answer)]
    assert pushed == run(rows, id="id").predictions
    assert session.summary()["learned"] == 199


def test_a_session_reports_what_it_rejects():
    session = streamlearn.Session({"label": "y", "learners": ["winnow"]})
    assert len(session.push([*events(5), {"size": "large", "y": "ham"}])) == 5
    [letter] = session.rejected
    assert letter["position"] == "record 5" and "size" in letter["reason"]
