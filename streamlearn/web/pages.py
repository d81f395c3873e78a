"""The dashboard's page, and the same page as one self-contained file."""

import functools
import importlib.util
import time
from importlib import resources
from pathlib import Path

import msgspec
import yaml

from streamlearn import __version__
from streamlearn.aliases import JsonObject
from streamlearn.config.deployment import Deployment
from streamlearn.config.operation import Http
from streamlearn.runtime.status import Statuses
from streamlearn.web.view import view_of

_STATIC = Path(__file__).parent / "static"
SCRIPTS = (
    "plotly.min.js",
    "words.js",
    "elements.js",
    "charts.js",
    "scores.js",
    "health.js",
    "decisions.js",
    "bandit.js",
    "live.js",
    "dashboard.js",
)


@functools.cache
def asset(name: str) -> str:
    if name == "plotly.min.js":
        spec = importlib.util.find_spec("plotly")
        assert spec and spec.origin
        return (Path(spec.origin).parent / "package_data" / name).read_text(encoding="utf-8")
    return (_STATIC / name).read_text(encoding="utf-8")


def _page(scripts: str) -> str:
    page = asset("page.html").replace("/* style */", asset("style.css"))
    return page.replace("<!-- scripts -->", scripts)


def live_page() -> str:
    return _page("".join(f'<script src="static/{name}"></script>' for name in SCRIPTS))


def report_page(deployment: Deployment, statuses: Statuses, summary: JsonObject) -> str:
    report = {
        "views": [
            view_of(deployment, statuses, key)
            for key in sorted(statuses, key=lambda k: k or 0) or [None]
        ],
        "rate": summary["records_per_second"],
        "has_ended": bool(statuses) and all(status.has_ended for status in statuses.values()),
        "time": time.time(),
    }
    # No "<" survives, so a value cannot close the element that holds it.
    data = msgspec.json.encode(report).decode().replace("<", "\\u003c")
    scripts = "".join(f"<script>{asset(name)}</script>" for name in SCRIPTS)
    return _page(f'<script type="application/json" id="report">{data}</script>{scripts}')


def description(http: Http) -> JsonObject:
    text = resources.files(__package__).joinpath("openapi.yaml").read_text(encoding="utf-8")
    openapi: JsonObject = yaml.safe_load(text)
    openapi["info"]["version"] = __version__
    if not http.ingest:
        del openapi["paths"]["/events"], openapi["paths"]["/labels"]
    if not http.token:
        del openapi["security"]
    return openapi
