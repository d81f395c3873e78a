import json

import jsonschema
import pytest
import yaml

from streamlearn import ConfigError
from streamlearn.config.loader import load
from tests.support import ROOT, cli

BASE = "source: {type: file, path: e.csv}\nlabel: y\nlearners: [{type: winnow}]\n"
KAFKA = "source: {type: kafka, brokers: b, topic: t, group: g}\nlabel: y\nlearners: [winnow]\n"


@pytest.fixture
def loaded(tmp_path):
    def from_text(text, *overrides, encoding="utf-8"):
        (tmp_path / "c.yaml").write_text(text, encoding)
        return load(tmp_path / "c.yaml", overrides)

    return from_text


def test_every_error_comes_at_once_with_its_line_and_the_nearest_name(loaded):
    text = """\
source: {type: file, pth: e.csv}
label: {column: y, postive: a}
learners:
  - {type: winow}
  - {type: stump_boost, windw: 5, rounds: many}
  - {type: winnow, margin: 7}
features:
  columns: {a: numbr}
batch: {wait: soon}
id: a
id: b
metrcs: {}
"""
    with pytest.raises(ConfigError) as caught:
        loaded(text)
    lines = str(caught.value).splitlines()
    expected = [(1, "'path'"), (2, "'positive'"), (4, "'winnow'"), (5, "'window'"), (5, "'many'")]
    expected += [(6, "margin"), (8, "'number'"), (9, "20ms"), (11, "repeated"), (12, "'metrics'")]
    for number, words in expected:
        assert any(f"c.yaml:{number}: " in line and words in line for line in lines), (
            number,
            lines,
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (BASE + "id: ${NOT_SET}", "NOT_SET is not set"),
        (BASE + "id: ${NOT_SET:?name the id}", "name the id"),
        (BASE + "state: {path: ${HOME}}", "put quotes around"),
        (BASE + "batch:\n\tsize: 1", "not tabs"),
        (BASE + "id: !!python/object/apply:os.getcwd []", "not supported"),
        (BASE + "http: {host: 0.0.0.0}", "set `token`"),
        (BASE + "champion: {pin: winow}", "Did you mean 'winnow'"),
        (
            BASE + "sinks: {predictions: {type: file, path: ./e.csv}}",
            "writes to what `source` uses",
        ),
        (BASE + "sinks: {metrics: {type: file, path: m, top: 1}}", "unknown key"),
        (BASE + "guarantee: exactly_once", "no `state`"),
        (BASE + "scale: per_partition", "needs a source with partitions"),
        (BASE.replace("[{type: winnow}]", "[winnow, winnow]"), "its own `name`"),
        (KAFKA, "needs checkpoints"),
        (KAFKA.replace(", group: g", "") + "state: s", "`group` is required"),
        (KAFKA.replace("g}", "g, security: {usernam: u}}") + "state: s", "Did you mean 'username'"),
    ],
)
def test_a_mistake_gets_its_cause(loaded, text, message):
    with pytest.raises(ConfigError, match=message):
        loaded(text)


@pytest.mark.parametrize("text", ["yes", "010", "1.0", "on", "2025-01-01"])
def test_the_schema_decides_a_type_not_yaml(loaded, text):
    config = BASE.replace("label: y", f"label: {{column: y, positive: {text}}}")
    deployment = loaded(
        config.replace("e.csv", f"e.csv, columns: [{text}]")
        + f"features: {{columns: {{{text}: text}}}}"
    )
    assert deployment.settings.label.positive == text
    assert (
        list(deployment.settings.features.columns) == deployment.source.options["columns"] == [text]
    )


def test_variables_are_substituted_after_parsing(loaded, monkeypatch):
    monkeypatch.setenv("ODD", "a > b # 'c\"")
    text = BASE + "id: ${ODD}  # ${UNSET}\ntime: $$x${UNSET:-y}\nbatch: {size: '${UNSET:-7}'}"
    settings = loaded(text).settings
    assert (settings.id, settings.time, settings.batch.size) == ("a > b # 'c\"", "$xy", 7)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_as_windows_saves_it(loaded, encoding):
    assert loaded(BASE.replace("\n", "\r\n") + "id: é", encoding=encoding).settings.id == "é"


def test_paths_follow_the_file_and_overrides_reach_everywhere(loaded, tmp_path):
    overrides = "label.positive=no", "learners.winnow.margin=0.2", "features.missing=[a, b]"
    deployment = loaded(BASE + "state: s", *overrides)
    assert (deployment.source.build().path, deployment.settings.state.path) == (
        tmp_path / "e.csv",
        tmp_path / "s",
    )
    assert (deployment.settings.label.positive, deployment.settings.features.missing) == (
        "no",
        ["a", "b"],
    )
    assert deployment.learners[0].factory.build().margin == 0.2
    with pytest.raises(ConfigError, match=r"--set: batch\.sise"):
        loaded(BASE, "batch.sise=1")


def test_the_schema_accepts_every_example_and_refuses_a_typo():
    schema = json.loads(cli("schema").stdout)
    for path in (ROOT / "configs").rglob("*.yaml"):
        jsonschema.validate(yaml.safe_load(path.read_text()), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(BASE.replace("winnow", "winnow, margn: 1")), schema)
