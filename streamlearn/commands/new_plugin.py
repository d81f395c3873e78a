"""Writes a new plugin package."""

import keyword
import re
import string
from pathlib import Path

from streamlearn.config.registry import PluginRegistry
from streamlearn.contracts.errors import ConfigError

_TEMPLATES = Path(__file__).parent / "plugin_template"
_FILES = {
    "pyproject.toml": "pyproject.toml.txt",
    "README.md": "README.md.txt",
    "config.yaml": "$kind/config.yaml.txt",
    "src/$module/__init__.py": "$kind/module.py.txt",
    "tests/test_$name.py": "$kind/test.py.txt",
}


def write_plugin(given: str, parent: Path, kind: str) -> Path:
    """Creates the folder `given` under `parent`, and returns it."""
    folder = parent / given
    name = re.sub(r"^streamlearn_", "", folder.name.lower().replace("-", "_"))
    class_name = name.title().replace("_", "")
    if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name) or keyword.iskeyword(class_name):
        raise ConfigError(f"{folder.name!r} cannot be a name. Use letters, digits and dashes.")
    if name in PluginRegistry().offers[kind]:
        raise ConfigError(f"A {kind} called {name!r} is already installed. Choose another name.")
    if folder.exists():
        raise ConfigError(f"{folder} already exists. Choose another name, or remove it.")
    words = {"name": name, "module": f"streamlearn_{name}", "Class": class_name, "kind": kind}
    words["package"] = words["module"].replace("_", "-")
    for target, template in _FILES.items():
        path = folder / string.Template(target).substitute(words)
        text = (_TEMPLATES / string.Template(template).substitute(words)).read_text(
            encoding="utf-8"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(string.Template(text).substitute(words), encoding="utf-8")
    return folder
