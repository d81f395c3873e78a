"""The dashboard's page, and the same page as one self-contained file."""

import functools
import importlib.util
import json
from pathlib import Path

from streamlearn.aliases import JsonObject
from streamlearn.config.deployment import Deployment
from streamlearn.runtime.status import Board
from streamlearn.web.snapshot import snapshot

_STATIC = Path(__file__).parent / "static"
SCRIPTS = ("plotly.min.js", "charts.js", "dashboard.js")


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


def report_page(deployment: Deployment, board: Board, summary: JsonObject) -> str:
    view = snapshot(deployment, board, None) | {"rate": summary["records_per_second"]}
    # No "<" survives, so a value cannot close the element that holds it.
    data = json.dumps(view).replace("<", "\\u003c")
    scripts = "".join(f"<script>{asset(name)}</script>" for name in SCRIPTS)
    return _page(f'<script type="application/json" id="report">{data}</script>{scripts}')
