"""Every setting that a message names is accepted where that message can occur."""

import ast
import inspect
import re

import pytest

from streamlearn.cli import app, saved
from streamlearn.config.catalogue import section_schema
from streamlearn.config.settings import Settings
from streamlearn.connectors.files.source import FileSource
from streamlearn.connectors.kafka.source import KafkaSource
from tests.support import ROOT

# Every string with a space in it, but for the docstrings.
TEXTS = [
    (path, child.value)
    for path in [*ROOT.glob("streamlearn/**/*.py"), *ROOT.glob("plugins/**/*.py")]
    for node in ast.walk(ast.parse(path.read_text()))
    if not isinstance(node, ast.Expr)
    for child in ast.iter_child_nodes(node)
    if isinstance(child, ast.Constant) and isinstance(child.value, str) and " " in child.value
]


def keys_of(schema):
    return {
        key: own
        for each in (schema, *schema.get("anyOf", ()))
        for key, own in each.get("properties", {}).items()
    }


def test_each_dotted_setting_exists():
    top = keys_of(section_schema(Settings))
    sections = [name for name, own in top.items() if keys_of(own)]
    pattern = re.compile(rf"(?<![\w./-])(?:{'|'.join(sections)})(?:\.[a-z_]+)+")
    named = {found for _, text in TEXTS for found in pattern.findall(text)}
    assert len(named) > 10
    for setting in named - {"metrics.jsonl"}:
        keys = top
        for part in setting.split("."):
            assert part in keys, setting
            keys = keys_of(keys[part])


@pytest.mark.parametrize(
    "taker", [FileSource, KafkaSource, app.run, app.init, saved.predict, app.replay]
)
def test_what_a_format_advises_is_an_option_of_every_source_and_command(taker):
    shared = [text for path, text in TEXTS if {"formats", "columnar"} & set(path.parts)]
    advised = {
        name for text in shared for name in re.findall(r"(?:source's|its|and) `(\w+)[`:]", text)
    }
    assert {"encoding", "quote", "escape", "columns", "delimiter", "format"} <= advised
    assert advised <= inspect.signature(taker).parameters.keys()
