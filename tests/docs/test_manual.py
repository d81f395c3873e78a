import doctest
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

import streamlearn
from docs import generate
from streamlearn.config.loader import load
from tests.support import ROOT, read_jsonl, unavailable, write_config
from tests.web.helpers import connect

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def sh(script, folder, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": folder, "env": os.environ | {"PATH": path} | variables, "timeout": 400}
    done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def follow(page, folder, **variables):
    """Saves the page's named files, and runs its commands, as a reader would."""
    for text in (*blocks(page, "python"), *blocks(page, "yaml")):
        if named := re.match(r"# (\w+\.\w+)\n", text):
            (folder / named[1]).write_text(text)
    scripts = [text for text in blocks(page, "sh") if re.search(r"^streamlearn ", text, re.M)]
    return "".join(sh(script, folder, **variables) for script in scripts)


@pytest.fixture
def checkout(tmp_path):
    made_by_runs = shutil.ignore_patterns("state", "data")
    shutil.copytree(ROOT / "configs", tmp_path / "configs", ignore=made_by_runs)
    return tmp_path


def test_the_generated_pages_are_current():
    for path, text in generate.pages().items():
        assert path.read_text() == text, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_python_and_configs(page, monkeypatch, tmp_path):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
    assert not doctest.testfile(str(page), module_relative=False).failed
    monkeypatch.setenv("KAFKA_PASSWORD", "secret")
    rest = {"source": {"type": "file", "path": "e.csv"}, "label": "y", "learners": ["winnow"]}
    # A block that continues a file is checked when the tutorial is followed.
    whole = [text for text in blocks(page, "yaml") if ", at its end\n" not in text]
    for config in map(yaml.safe_load, whole):
        if not config.keys() & {"apiVersion", "spec", "plugins"}:
            load(write_config(tmp_path, **rest | config))


def test_the_readme(checkout):
    [demo] = re.findall(r"^demo:.*\n\t\$\(BIN\)/(.*)", (ROOT / "Makefile").read_text(), re.M)
    assert "stump_boost" in sh(demo, checkout)
    assert len(read_jsonl(checkout / "out/predictions.jsonl")) == 1250
    assert (checkout / "out/report.html").exists()
    assert "is valid" in follow("README.md", checkout)


def test_the_readmes_service_improves(tmp_path, start):
    [config] = [text for text in blocks("README.md", "yaml") if text.startswith("# service.yaml")]
    (tmp_path / "service.yaml").write_text(config)
    [calls] = [text for text in blocks("README.md", "sh") if text.startswith("curl")]
    client = connect(start("run", tmp_path / "service.yaml", "--set", "http.port=0"))
    calls = calls.replace("localhost:8080/", str(client.base_url))
    scores = []
    for order in range(1, 5):
        printed = sh(calls.replace('"order": 1', f'"order": {order}'), tmp_path, no_proxy="*")
        assert printed.endswith('{"accepted":true}')
        scores.append(json.JSONDecoder().raw_decode(printed)[0]["score"] or 0)
    assert scores == sorted(set(scores)) and scores[-1] > 0.8


def test_the_winnow_page(checkout, data):
    printed = follow("docs/winnow.md", checkout, VOTES_DATA=str(data / "house-votes-84.data"))
    assert re.search(r"winnow +90\.57%.* 41\b", printed)
    assert re.search(r"96\.25%.* 95\.00%", printed)


def test_the_boosting_page(checkout):
    assert (
        json.loads(follow("docs/stump-boost.md", checkout).splitlines()[10])["prediction"] == "Lose"
    )


def test_the_plugins_page(tmp_path):
    printed = follow("docs/plugins.md", tmp_path)
    assert "The votes that each class starts with." in printed
    assert 0 < printed.count("wrong:") < 20
    assert "1 passed" in sh("python -m pytest test_tally.py", tmp_path)
    (tmp_path / "e.pairs").write_text("color=red y=stop\nbroken\ncolor=green y=go\n")
    config = {"plugins": [str(tmp_path / "extras.py")], "label": "y", "learners": ["winnow"]}
    summary = streamlearn.run(config | {"source": {"type": "file", "path": tmp_path / "e.pairs"}})
    assert (summary["learned"], summary["rejected"]) == (2, 1)


def test_the_history_page(checkout):
    printed = follow("docs/history.md", checkout)
    assert re.search(r"When .*ratio is above [\d.]+.*: [\d.]+% of \d+ rows are fraud", printed)
    assert "card_amount_mean_14d: the mean amount for this card, in the last 14d" in printed
    assert "{type: window, key: card, of: amount" in printed


def test_the_fraud_deployment(kafka, checkout):
    kafka.topic(3, "payment-scores")
    assert "expired" in follow("docs/joins.md", checkout, BROKERS=kafka.address)
    history = (checkout / "configs/fraud/data/history.csv").read_text().splitlines()
    assert 0.002 < sum(line.endswith(",fraud") for line in history) / len(history) < 0.004
    frauds = {chargeback["payment"] for chargeback in kafka.values("chargebacks")}
    flagged = {p["id"] for p in kafka.values("payment-scores") if p["prediction"] == "fraud"}
    assert len(frauds & flagged) > 0.8 * max(len(frauds), len(flagged))


def test_what_the_compose_stack_runs(kafka, checkout):
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    for topic in re.search(r"for topic in (.*?);", services["topics"]["command"][0])[1].split():
        kafka.topic(3, topic)
    [replay] = services["replay"]["command"]
    replay = replay.replace("$$", "$").replace("kafka:19092", kafka.address)
    sh(re.sub(r"--rate \d+", "--rate 2000", replay), checkout)
    command, config = services["streamlearn"]["command"]
    script = f"streamlearn {command} .{config} --set source.stop=end"
    sh(script, checkout, BROKERS=kafka.address, HTTP_PORT="0", HTTP_TOKEN="demo")
    answers = kafka.values("predictions")
    assert len(answers) == 1250
    assert sum(answer["prediction"] == answer["label"] for answer in answers) > 1050
    for number, service in enumerate(("standby", "shared"), 2):
        arguments = " ".join(services[service]["command"])
        arguments = arguments.replace(" /configs", " configs").replace("=/state", f"={checkout}")
        script = f"streamlearn {arguments} --set source.stop=end"
        sh(script, checkout, BROKERS=kafka.address, HTTP_PORT="0", HTTP_TOKEN="demo")
        assert len(kafka.values("predictions")) == number * 1250


def test_compose_accepts_its_file_whose_broker_is_the_tested_one():
    if not shutil.which("docker-compose"):
        unavailable("needs docker-compose on the PATH")
    services = yaml.safe_load(sh("docker-compose config", ROOT))["services"]
    tested = re.search(
        r"kafka_.*?<version>(.*?)<", (ROOT / "tests/broker/pom.xml").read_text(), re.S
    )
    assert services["kafka"]["image"] == services["topics"]["image"] == f"apache/kafka:{tested[1]}"


def test_the_manifest_fits_the_schema_of_kubernetes():
    [manifest] = [text for text in blocks("docs/operations.md", "yaml") if "apiVersion" in text]
    version = kubernetes_validate.utils.latest_version()
    kubernetes_validate.validate(yaml.safe_load(manifest), version, strict=True)
    misspelt = yaml.safe_load(manifest.replace("readinessProbe", "readyProbe"))
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(misspelt, version, strict=True)
    patches = [text for text in blocks("docs/operations.md", "yaml") if text.startswith("spec:")]
    assert len(patches) == 2
    for patch in map(yaml.safe_load, patches):
        merged, pod = yaml.safe_load(manifest), patch["spec"].pop("template")["spec"]
        merged["spec"] |= patch["spec"]
        merged["spec"]["template"]["spec"]["containers"][0] |= pod["containers"][0]
        kubernetes_validate.validate(merged, version, strict=True)
