"""Loads plugins, and finds the component behind a name."""

import hashlib
import importlib
import importlib.metadata
import importlib.util
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

from streamlearn.contracts import hooks
from streamlearn.text.wording import suggest

KINDS = {
    "learner": hooks.LearnerSpec,
    "transform": hooks.TransformSpec,
    "source": hooks.SourceSpec,
    "sink": hooks.SinkSpec,
    "format": hooks.FormatSpec,
}


@dataclass(frozen=True)
class Offer:
    spec: Any
    plugin: str
    module: object | None
    """None for a plugin that ships with streamlearn."""

    def code(self) -> str | None:
        """A digest of the plugin's source, which does not depend on where the files are."""
        package = sys.modules.get(getattr(self.module, "__name__", "").partition(".")[0])
        return _digest(Path(package.__file__)) if package and package.__file__ else None


class PluginRegistry:
    """One for each pipeline. A plugin that fails is set aside, with the reason in `failures`."""

    def __init__(self) -> None:
        self._manager = pluggy.PluginManager("streamlearn")
        self._manager.add_hookspecs(hooks)
        self.offers: dict[str, dict[str, list[Offer]]] = {kind: {} for kind in KINDS}
        self.failures: dict[str, str] = {}
        for entry in importlib.metadata.entry_points(group="streamlearn"):
            home = entry.dist.name if entry.dist else ""
            is_built_in = home == "streamlearn"
            self._add(home if is_built_in else f"{entry.name} ({home})", entry.load, is_built_in)

    def add(self, plugin: object, folder: Path) -> str | None:
        """A file, a module name, or an object with hooks. Returns why it failed, if it did."""
        if not isinstance(plugin, str | Path):
            name = getattr(plugin, "__name__", type(plugin).__name__)
            self._add(name, lambda: plugin)
        elif (name := str(plugin)).endswith(".py") or "/" in name or "\\" in name:
            self._add(name, lambda: _import_path(folder / name))
        else:
            self._add(name, lambda: _import_name(name, folder))
        return self.failures.get(name)

    def _add(self, name: str, load: Callable[[], object], is_built_in: bool = False) -> None:
        try:
            module = load()
            if self._manager.is_registered(module):
                return
            self._manager.register(module, f"{name}#{id(module)}")
            try:
                self._manager.check_pending()
                specs = [(kind, spec) for kind in KINDS for spec in self._specs(kind, module)]
                if not specs:
                    raise LookupError("it offers nothing; mark a hook with @streamlearn.hookimpl")
            except BaseException:
                self._manager.unregister(module)
                raise
        except (Exception, SystemExit) as error:
            self.failures[name] = _described(error)
            return
        for kind, spec in specs:
            offer = Offer(spec, name, None if is_built_in else module)
            self.offers[kind].setdefault(spec.name, []).append(offer)

    def _specs(self, kind: str, module: object) -> list[Any]:
        others = [plugin for plugin in self._manager.get_plugins() if plugin is not module]
        results = self._manager.subset_hook_caller(f"streamlearn_{kind}s", others)()
        specs = [
            spec
            for result in results
            for spec in (result if isinstance(result, list | tuple) else [result])
        ]
        if not all(isinstance(spec, KINDS[kind]) for spec in specs):
            raise TypeError(f"streamlearn_{kind}s must return a list of {KINDS[kind].__name__}")
        return specs

    def find(self, kind: str, name: str) -> Offer:
        """Raises LookupError with a message for the user."""
        known = self.offers[kind]
        offers = known.get(name) or known.get(name.strip().lower().replace("-", "_"))
        if not offers:
            broken = [f" The plugin {p} failed to load: {why}" for p, why in self.failures.items()]
            raise LookupError(
                f"there is no {kind} {name!r}. {suggest(name, known)}{''.join(broken)}"
            )
        if len(offers) > 1:
            claimants = " and ".join(offer.plugin for offer in offers)
            raise LookupError(
                f"the plugins {claimants} both claim the {kind} name {name!r}. "
                "Rename or remove one."
            )
        return offers[0]

    def clashes(self) -> list[str]:
        messages = []
        for kind, known in self.offers.items():
            for name in known:
                try:
                    self.find(kind, name)
                except LookupError as error:
                    messages.append(str(error))
        return messages


def _described(error: BaseException) -> str:
    ours = (
        "<frozen",
        __file__,
        str(Path(pluggy.__file__).parent),
        str(Path(importlib.__file__).parent),
    )
    frames = [
        f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(ours)
    ]
    where = f" ({frames[-1].filename}:{frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{where}"


def _digest(file: Path) -> str:
    files = sorted(file.parent.rglob("*.py")) if file.name == "__init__.py" else [file]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:16]


def _import_name(name: str, folder: Path) -> ModuleType:
    for beside in (folder / f"{name}.py", folder / name / "__init__.py"):
        if beside.is_file():
            return _import_path(beside)
    return importlib.import_module(name)


def _import_path(path: Path) -> ModuleType:
    file = (path / "__init__.py" if path.is_dir() else path).resolve()
    if not file.is_file():
        raise FileNotFoundError(f"there is no file {file}")
    # The name follows the content, so that two pipelines never share a stale or foreign module.
    name = f"streamlearn_plugin_{_digest(file)}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec is not None
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        neighbours = str(file.parents[file.name == "__init__.py"])
        sys.path.extend({neighbours} - set(sys.path))
        try:
            # Not from cached bytecode, which can miss an edit made within the same second.
            exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
