"""Keeps a command from writing over a file that it needs."""

from collections.abc import Iterator
from pathlib import Path

from streamlearn.config.deployment import Deployment
from streamlearn.contracts.errors import ConfigError


def is_same_file(one: Path, other: Path) -> bool:
    """By identity, which sees through hard links and letter case, or by name if one is absent."""
    if one.exists() and other.exists():
        return one.samefile(other)
    return one.resolve() == other.resolve()


def output_files(deployment: Deployment) -> dict[str, Path]:
    """By role. A device or a pipe is none, since nothing in it can be lost."""
    paths = {
        role: getattr(factory.build(), "path", None) for role, factory in deployment.sinks.items()
    }
    return {role: path for role, path in paths.items() if _is_a_file(path) and path}


def _is_a_file(path: object) -> bool:
    return isinstance(path, Path) and str(path) != "-" and (path.is_file() or not path.exists())


def _input_files(deployment: Deployment) -> Iterator[Path]:
    sources = [source for _, source in deployment.sources().values()]
    sources += [table.source.build() for table in deployment.tables.values() if table.source]
    for source in sources:
        if isinstance(path := getattr(source, "path", None), Path) and str(path) != "-":
            yield path
            if path.is_dir():
                yield from path.rglob("*")
            elif not path.exists():
                yield from Path(path.anchor).glob(str(path.relative_to(path.anchor)))


def check_targets(deployment: Deployment, *paths: Path | None, config: Path | None = None) -> None:
    """Neither the sinks' files nor `paths` may be an input, the config, state or each other."""
    taken = dict.fromkeys(_input_files(deployment), "an input")
    taken |= {config: "the config"} if config else {}
    targets = [(path, f"the {role} sink's file") for role, path in output_files(deployment).items()]
    targets += [(path, "another output") for path in paths if path and str(path) != "-"]
    state = deployment.settings.state
    state_folder = state.path if state and isinstance(state.path, Path) else None
    for path, role in targets:
        if path.is_dir():
            raise ConfigError(f"Cannot write {path}: it is a folder.")
        is_in_state = state_folder is not None and is_same_file(path.parent, state_folder)
        if is_in_state and path.match("checkpoint-*"):
            raise ConfigError(f"Cannot write {path}: it is a checkpoint.")
        if not _is_a_file(path):
            continue
        for other, use in taken.items():
            if is_same_file(path, other):
                raise ConfigError(f"Cannot write {path}: it is {use}, {other}.")
        taken[path] = role
