"""The OpenAPI description of the routes."""

from importlib import resources

import yaml

from streamlearn import __version__
from streamlearn.aliases import JsonObject
from streamlearn.config.operation import Http


def description(http: Http) -> JsonObject:
    text = resources.files(__package__).joinpath("openapi.yaml").read_text(encoding="utf-8")
    found: JsonObject = yaml.safe_load(text)
    found["info"]["version"] = __version__
    if not http.ingest:
        del found["paths"]["/events"], found["paths"]["/labels"]
    if not http.token:
        del found["security"]
    return found
