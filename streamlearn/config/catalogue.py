"""Describes every option: as a JSON Schema for editors, and as a listing for people."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pydantic import BaseModel, PydanticUserError

from streamlearn.aliases import Json, JsonObject
from streamlearn.config.options import REQUIRED, Option, Options
from streamlearn.config.registry import PluginRegistry
from streamlearn.config.settings import LearnerOptions, PredictionOptions, Settings

Schema = JsonObject
# Any scalar may be a `${VARIABLE}`, and YAML reads some names as numbers or booleans.
_VARIABLE = {"type": "string", "pattern": r"\$\{"}
_ANY_SCALAR = ["string", "number", "boolean"]


@dataclass(frozen=True)
class CatalogueEntry:
    kind: str
    name: str
    variant: str | None
    is_default_variant: bool
    plugin: str
    summary: str
    options: dict[str, Schema]
    required: list[str]
    takes_any: bool


def entries(registry: PluginRegistry) -> Iterator[CatalogueEntry]:
    for kind, known in registry.offers.items():
        for name, offers in sorted(known.items()):
            for offer in offers:
                factory = offer.spec.factory
                variants = factory if isinstance(factory, Mapping) else {None: factory}
                for number, (variant, each) in enumerate(variants.items()):
                    options = Options(each)
                    summary, described = options.help()
                    listed = [] if kind == "format" else list(options.by_name.values())
                    schemas = {o.name: _option_schema(o, described.get(o.name, "")) for o in listed}
                    if regressor := getattr(offer.spec, "regressor", None):
                        _add_regressor(schemas, Options(regressor))
                    required = [option.name for option in listed if option.default is REQUIRED]
                    about = offer.plugin, summary, schemas, required, options.takes_any
                    yield CatalogueEntry(kind, name, variant, number == 0, *about)


def _add_regressor(schemas: dict[str, Schema], regressor: Options) -> None:
    described = regressor.help()[1]
    for name, schema in schemas.items():
        if name not in regressor.by_name:
            schema["description"] += " Not for a regression."
    for name, option in regressor.by_name.items():
        regressor_schema = _option_schema(option, f"For a regression: {described.get(name, '')}")
        if schemas.setdefault(name, regressor_schema).get("default") != regressor_schema.get(
            "default"
        ):
            schemas[name]["description"] += (
                f" For a regression, {regressor_schema.get('default')} by default."
            )


def _option_schema(option: Option, description: str) -> Schema:
    try:
        schema = _inlined(option.adapter().json_schema())
    except PydanticUserError:
        schema = {}
    if option.default is not REQUIRED:
        schema["default"] = json.loads(json.dumps(option.default, default=str))
    return schema | {"description": description}


def section_schema(model: type[BaseModel]) -> Schema:
    return _inlined(model.model_json_schema())


def _inlined(schema: Schema) -> Schema:
    definitions = schema.pop("$defs", {})

    def resolve(node: Json) -> Json:
        if isinstance(node, list):
            return [resolve(item) for item in node]
        if not isinstance(node, dict):
            return node
        target = definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else {}
        merged = {**target, **node}
        noise = {"$ref"} | ({"title"} if isinstance(merged.get("title"), str) else set())
        return {key: resolve(value) for key, value in merged.items() if key not in noise}

    return dict(resolve(schema))


def type_name(schema: Schema) -> str:
    """A schema in a few words."""
    if "anyOf" in schema:
        names = (type_name(each) for each in schema["anyOf"] if each.get("type") != "null")
        return " or ".join(dict.fromkeys(names))
    if choices := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
        return " or ".join(str(c) if str(c).isidentifier() else json.dumps(c) for c in choices)
    words = {"string": "text", "array": "list", "object": "mapping", "boolean": "true or false"}
    kind = "path" if schema.get("format") == "path" else schema.get("type", "any")
    return words.get(kind, str(kind))


def config_schema(registry: PluginRegistry) -> Schema:
    listed = list(entries(registry))
    schema = section_schema(Settings)
    top = schema["properties"]
    for_formats: Schema = {
        name: {}
        for offers in registry.offers["format"].values()
        for name in Options(offers[0].spec.factory).by_name
        if offers[0].module
    }

    def component(kind: str, host: type[BaseModel] | None = None) -> Schema:
        host_properties = section_schema(host)["properties"] if host else {}
        if drift := host_properties.get("drift"):
            drift["anyOf"].append({"type": ["string", "boolean"]})
        return {
            "anyOf": [
                _entry_schema(entry, host_properties, for_formats)
                for entry in listed
                if entry.kind == kind
            ]
        }

    def replace(holder: Schema, key: str, new: Schema) -> None:
        holder[key] = {**new, "description": holder[key]["description"]}

    replace(top, "source", component("source"))
    replace(
        top["label"]["properties"]["join"]["anyOf"][0]["properties"], "source", component("source")
    )
    replace(top["tables"]["additionalProperties"]["properties"], "source", component("source"))
    for role in (sinks := top["sinks"]["properties"]):
        replace(
            sinks, role, component("sink", PredictionOptions if role == "predictions" else None)
        )
    top["learners"]["items"] = {"anyOf": [component("learner", LearnerOptions), {"type": "string"}]}
    top["transforms"]["items"] = component("transform")
    # `task: anomaly` needs no label.
    schema["required"].remove("label")
    del top["label"]["required"]
    schema["if"] = {"properties": {"task": {"const": "anomaly"}}, "required": ["task"]}
    schema["else"] = {"required": ["label"], "properties": {"label": {"required": ["column"]}}}
    for short in ("label", "state"):
        replace(top, short, {"anyOf": [top[short], {"type": "string"}]})
    heading = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "streamlearn"}
    return heading | dict(_as_typed_in_yaml(schema))


def _entry_schema(entry: CatalogueEntry, host_keys: Schema, for_formats: Schema) -> Schema:
    """`for_formats` are the options of plugins' formats, which a source or a sink passes on."""
    passes_on = entry.takes_any and "format" in entry.options
    chooses = {"type": {"const": entry.name, "description": entry.summary}}
    if entry.variant:
        chooses["variant"] = {"const": entry.variant}
    return {
        "type": "object",
        "properties": (for_formats if passes_on else {}) | entry.options | host_keys | chooses,
        "required": ["type", *entry.required, *["variant"] * (not entry.is_default_variant)],
        "additionalProperties": entry.takes_any and not passes_on,
    }


def _as_typed_in_yaml(node: Json) -> Json:
    if isinstance(node, list):
        return [_as_typed_in_yaml(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: v if key == "default" else _as_typed_in_yaml(v) for key, v in node.items()}
    if node.get("type") == "string" and "enum" not in node and "const" not in node:
        return node | {"type": _ANY_SCALAR}
    if node.get("type") == "array" and node.get("items") == {"type": _ANY_SCALAR}:
        # One name may stand for a list of one.
        return node | {"type": ["array", *_ANY_SCALAR]}
    if node.get("type") in ("string", "integer", "number", "boolean"):
        shown = {key: node.pop(key) for key in ("description", "default") if key in node}
        return shown | {"anyOf": [node, _VARIABLE]}
    return node
