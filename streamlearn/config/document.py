"""A config as a tree of text, with the line of every key and the problems found so far."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

import yaml

from streamlearn.aliases import Json, JsonObject
from streamlearn.contracts.errors import ConfigError

Place = tuple[str | int, ...]
_LARGEST_FILE = 1 << 20
_MOST_NODES = 50_000
_DEEPEST = 50
_FROM_COMMAND_LINE = 0
_VARIABLE = re.compile(r"\$\$|\$\{(\w+)(?::([-?])([^}]*))?\}|\$\{")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NUMBER = re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_SHORT_FORMS = {"label": "column", "state": "path"}


class Bare(str):
    """A scalar that was written without quotes, whose type is left to the schema."""


def natural(value: Json) -> Json:
    """The value with bare scalars read as booleans and numbers, for where no schema applies."""
    if isinstance(value, dict):
        return {key: natural(item) for key, item in value.items()}
    if isinstance(value, list):
        return [natural(item) for item in value]
    if not isinstance(value, Bare):
        return value
    if _NUMBER.fullmatch(value) and len(value) < 100 and not re.search(r"_(\D|$)", value):
        return float(value) if re.search("[.eE]", value) else int(value)
    return None if value in ("null", "~") else _BOOLEANS.get(value.lower(), str(value))


class Document:
    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self.folder = folder
        self.tree: JsonObject = {}
        self._lines: dict[Place, int] = {}
        self._problems: dict[Place, str] = {}
        self._nodes = 0

    @classmethod
    def of(cls, config: str | os.PathLike[str] | Mapping[str, Json]) -> Document:
        if isinstance(config, Mapping):
            document = cls("config", Path.cwd())
            document.tree = _copied(config)
            return document
        path = Path(config)
        document = cls(str(path), path.absolute().parent)
        try:
            with path.open("rb") as file:
                content = file.read(_LARGEST_FILE + 1)
        except OSError as error:
            raise ConfigError(f"Cannot read the config {path}: {error.strerror}.") from None
        if len(content) > _LARGEST_FILE:
            raise ConfigError(f"{path} is over the limit of 1 MiB for a config.")
        tree = document._parse(content, ())
        if not isinstance(tree, dict):
            what = "is empty" if tree is None else "is not a mapping of settings"
            raise ConfigError(f"{path} {what}. `streamlearn init DATA --label COLUMN` writes one.")
        document.tree = tree
        return document

    def with_tree(self, tree: JsonObject) -> Document:
        """Other settings, whose paths are resolved as this one's are."""
        document = Document(self.name, self.folder)
        document.tree = _copied(tree)
        document._lines = self._lines
        return document

    def set(self, assignment: str) -> None:
        """Applies `a.b=value`. A learner is picked by its position or its name."""
        key, equals, text = assignment.partition("=")
        if not equals or not key:
            raise ConfigError(f"--set {assignment}: write it as a.b=value.")
        holder: Json = self.tree
        place: Place = ()
        for depth, part in enumerate(parts := key.split(".")):
            step: Json = _step(holder, part, assignment)
            place += (step,)
            if depth == len(parts) - 1:
                break
            child = holder[step] if isinstance(holder, list) else holder.get(step)
            if not isinstance(child, dict | list):
                short = {_SHORT_FORMS[part]: child} if child and part in _SHORT_FORMS else {}
                child = holder[step] = short
            holder = child
        self._problems = {p: why for p, why in self._problems.items() if p[: len(place)] != place}
        holder[place[-1]] = self._parse(text, place) if text[:1] in "[{\"'" else _bare(text)
        self._lines = {p: line for p, line in self._lines.items() if p[: len(place)] != place}
        self._lines[place] = _FROM_COMMAND_LINE

    def resolve(self, path: Path, place: Place) -> Path:
        """Relative to the file, or to the working folder if it came from the command line."""
        base = Path.cwd() if self._line(place) == _FROM_COMMAND_LINE else self.folder
        return path if str(path) == "-" else base / os.path.expanduser(path)

    def complain(self, place: Place, message: str) -> None:
        self._problems.setdefault(place, message)

    def raise_problems(self) -> None:
        lines = []
        for place in sorted(self._problems, key=lambda place: self._line(place) or 0):
            line = self._line(place)
            where = "--set" if line == _FROM_COMMAND_LINE else self.name + (f":{line}" * bool(line))
            key = _dotted(place)
            lines.append(f"{where}: {key + ': ' if key else ''}{self._problems[place]}")
        if len(lines) > 1:
            lines = [f"{len(lines)} problems in {self.name}:", *(f"  {line}" for line in lines)]
        if lines:
            raise ConfigError("\n".join(lines))

    def name_of(self, place: Place) -> str:
        """A setting with its line, for a fault that only the data shows."""
        line = self._line(place)
        return _dotted(place) + (f" ({self.name}:{line})" if line else "")

    def _line(self, place: Place) -> int | None:
        prefixes = (place[:length] for length in range(len(place), 0, -1))
        return next((self._lines[prefix] for prefix in prefixes if prefix in self._lines), None)

    def _parse(self, content: bytes | str, place: Place) -> Json:
        try:
            node = yaml.compose(content, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            raise ConfigError(self._syntax_message(error, content)) from None
        except yaml.YAMLError:
            raise ConfigError(f"{self.name} is not UTF-8 text. Save it as UTF-8.") from None
        except RecursionError:
            raise ConfigError(f"{self.name} is nested over {_DEEPEST} deep.") from None
        return None if node is None else self._convert(node, place)

    def _syntax_message(self, error: yaml.MarkedYAMLError, content: bytes | str) -> str:
        line = error.problem_mark.line if error.problem_mark else 0
        text = content.decode(errors="replace") if isinstance(content, bytes) else content
        written = "".join(text.splitlines()[line : line + 1])
        hint = ""
        if "${" in written:
            hint = ' Inside braces or brackets, put quotes around "${...}".'
        elif "\t" in written:
            hint = " YAML is indented with spaces, not tabs."
        elif "\\" in written:
            hint = " Put a path with backslashes in single quotes."
        return f"{self.name}:{line + 1}: not valid YAML: {error.problem}.{hint}"

    def _convert(self, node: yaml.Node, place: Place) -> Json:
        self._nodes += 1
        if self._nodes > _MOST_NODES or len(place) > _DEEPEST:
            raise ConfigError(
                f"{self.name} is past the limit of {_MOST_NODES} values or {_DEEPEST} levels, "
                "once its aliases are expanded."
            )
        self._lines.setdefault(place, node.start_mark.line + 1)
        if not re.fullmatch(r"tag:yaml.org,2002:[a-z]+", node.tag):
            self.complain(place, f"the tag {node.tag} is not supported.")
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*place, n)) for n, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place)
        text = _VARIABLE.sub(lambda match: self._substitute(match, place), node.value)
        if isinstance(node, yaml.ScalarNode) and node.style:
            return text
        # In a list, `null` is one of the words that users declare as missing.
        is_item = bool(place) and isinstance(place[-1], int)
        return None if not is_item and _bare(node.value) is None else Bare(text)

    def _mapping(self, node: yaml.MappingNode, place: Place) -> JsonObject:
        explicit: JsonObject = {}
        merged: JsonObject = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                self.complain(place, "a key must be plain text.")
            elif key.tag.endswith(":merge"):
                inherited = self._convert(value, (*place, "<<"))
                for other in inherited if isinstance(inherited, list) else [inherited]:
                    merged = (other if isinstance(other, dict) else {}) | merged
            else:
                inner = (*place, key.value)
                if key.value in explicit:
                    self.complain(inner, f"this key is repeated from line {self._lines[inner]}.")
                self._lines[inner] = key.start_mark.line + 1
                explicit[key.value] = self._convert(value, inner)
        return merged | explicit

    def _substitute(self, match: re.Match[str], place: Place) -> str:
        name, mode, fallback = match.groups()
        if name is None:
            if match[0] == "${":
                self.complain(place, "write ${NAME}, ${NAME:-default} or ${NAME:?why}; $$ is a $.")
            return "$"
        value = os.environ.get(name)
        if value or (value is not None and mode is None):
            return value
        if mode != "-":
            why = f": {fallback}" if fallback else "."
            self.complain(place, f"the environment variable {name} is not set{why}")
        return fallback or ""


def _dotted(place: Place) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place)[1:]


def _bare(text: str) -> Bare | None:
    return None if text in ("", "~", "null", "Null", "NULL") else Bare(text)


def _copied(value: Json) -> Json:
    if isinstance(value, Mapping):
        return {key: _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if type(value) in (list, tuple) else value


def _step(holder: Json, part: str, assignment: str) -> str | int:
    if not isinstance(holder, list):
        return part
    for number, item in enumerate(holder):
        if part in (str(number), isinstance(item, dict) and (item.get("name") or item.get("type"))):
            return number
    raise ConfigError(f"--set {assignment}: the list has no item {part!r}. Positions start at 0.")
