"""Writes config.md and commands.md from the options themselves: `make docs`."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import typer.main

from streamlearn.cli.app import app
from streamlearn.config.catalogue import Schema, entries, section_schema, type_name
from streamlearn.config.loader import registry_of
from streamlearn.config.settings import LearnerOptions, PredictionOptions, Settings

_NOTICE = "<!-- Written by `make docs`. Change the source's descriptions, not this file. -->"
_SHARED_BY_KAFKA = ("security", "registry")
_FEWEST_COMMANDS_SHARING = 3
_COMMAND_HEADINGS = ["Option", "Default", "Meaning"]
_CONFIG_RULES = """\
A config is one YAML file. `streamlearn init DATA --label COLUMN` writes a first one,
`streamlearn validate CONFIG` lists every mistake in it, and `streamlearn schema` prints a JSON
Schema for your editor.

- Paths are relative to the file. Those given with `--set` are relative to the working folder.
- Unknown and repeated keys are errors.
- `${V}`, `${V:-default}`, `${V:?message}` and `$$` are substituted inside values, after parsing.
  Inside braces or brackets, YAML needs them quoted.
- The option decides a value's type, not YAML: `positive: yes` and `positive: 010` stay text.
- A duration is a number and a unit, such as `20ms`, `30s`, `5m`, `2h` or `7d`.
- A source, sink or learner is a mapping of its `type` and that type's options."""
_COMMAND_RULES = """\
Data goes to standard output; logs and progress go to standard error. The exit status is 0 when
done or cleanly stopped, 1 for a failure while running or a finished run that rejected over a tenth
of its records, and 2 for a wrong command or config."""


def _table(headings: list[str], rows: Sequence[Sequence[str]]) -> str:
    lines = (headings, ["---"] * len(headings), *rows)
    return "\n".join("| " + " | ".join(c.replace("|", "\\|") for c in row) + " |" for row in lines)


def _option_rows(options: Schema, required: Collection[str], prefix: str) -> Iterator[list[str]]:
    for name, option in options.items():
        default = option.get("default")
        shown = "" if default in (None, {}, []) else f"`{json.dumps(default).strip(chr(34))}`"
        shown = "required" if name in required else shown
        yield [f"`{prefix}{name}`", type_name(option), shown, option["description"]]
        if f"{prefix}{name}" in _SHARED_BY_KAFKA:
            continue
        inners = [("", inner) for inner in (option, *option.get("anyOf", ()))]
        inners += [("[]", option.get("items")), (".NAME", option.get("additionalProperties"))]
        for step, inner in inners:
            if isinstance(inner, dict) and (nested := inner.get("properties")):
                yield from _option_rows(nested, inner.get("required", ()), f"{prefix}{name}{step}.")


def _options(options: Schema, required: Collection[str] = ()) -> str:
    return _table(["Key", "Type", "Default", "Meaning"], list(_option_rows(options, required, "")))


def _section(name: str, option: Schema) -> str:
    [inner] = [each for each in (option, *option.get("anyOf", ())) if "properties" in each]
    table = _options(inner["properties"], inner.get("required", ()))
    return f"## `{name}` of a Kafka source or sink\n\n{table}"


def _config_page() -> Iterator[str]:
    yield from ("# Config reference", _NOTICE, _CONFIG_RULES)
    for heading, model in (
        ("Top level", Settings),
        ("On every learner", LearnerOptions),
        ("On the predictions sink", PredictionOptions),
    ):
        schema = section_schema(model)
        yield from (f"## {heading}", _options(schema["properties"], schema.get("required", ())))
    formats, shared = [], []
    for entry in entries(registry_of(None)):
        if entry.kind == "format":
            formats.append([f"`{entry.name}`", entry.summary])
            continue
        variant = f", variant `{entry.variant}`" if entry.variant else ""
        variant += " (the default)" * bool(entry.variant and entry.is_default_variant)
        yield f"## {entry.kind.capitalize()} `{entry.name}`{variant}"
        yield from (entry.summary, _options(entry.options, entry.required))
        if (entry.kind, entry.name) == ("source", "kafka"):
            shared = [_section(name, entry.options[name]) for name in _SHARED_BY_KAFKA]
    yield from shared
    yield from ("## Formats", _table(["Name", "Holds"], formats))


def _commands_page() -> Iterator[str]:
    yield from ("# Commands", _NOTICE, _COMMAND_RULES)
    group: Any = typer.main.get_command(app)
    rows = {name: _command_rows(command) for name, command in group.commands.items()}
    counts = Counter(row for own in rows.values() for row in own)
    common = [row for row, count in counts.items() if count >= _FEWEST_COMMANDS_SHARING]
    for name, command in group.commands.items():
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        yield "## " + " ".join([name, *(p.metavar or p.name.upper() for p in arguments)])
        yield command.help
        if own := [row for row in rows[name] if row not in common]:
            yield _table(_COMMAND_HEADINGS, own)
    yield "## Options of several commands"
    by_commands = defaultdict(list)
    for row in common:
        by_commands[", ".join(f"`{name}`" for name in rows if row in rows[name])].append(row)
    for names, shared in by_commands.items():
        yield from (f"For {names}:", _table(_COMMAND_HEADINGS, shared))


def _command_rows(command: Any) -> list[tuple[str, str, str]]:
    return [
        (
            ", ".join(f"`{flag}`" for flag in (*p.opts, *p.secondary_opts)),
            "required" if p.required else _shown_default(p.default),
            p.help,
        )
        for p in command.params
        if p.param_type_name != "argument"
    ]


def _shown_default(value: object) -> str:
    return "" if value is None or isinstance(value, bool) else f"`{value}`"


def pages() -> dict[Path, str]:
    parts = {"config.md": _config_page(), "commands.md": _commands_page()}
    return {Path(__file__).with_name(name): "\n\n".join(p) + "\n" for name, p in parts.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
