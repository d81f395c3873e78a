"""The files of a glob, or of a table that is saved as a folder."""

import glob
import itertools
import logging
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from streamlearn.contracts.errors import ConfigError

log = logging.getLogger("streamlearn")
# What Spark and Hadoop leave beside a table's files, finished or not.
_BOOKKEEPING = re.compile(
    r"_SUCCESS|_(common_)?metadata|_spark_metadata|_temporary|_(committed|started)_.*|.*\.crc"
)
_TABLE_FORMATS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class ListedFile(NamedTuple):
    path: Path
    columns: Mapping[str, str]
    """From folders such as `day=2025-03-01`, which hold a value for all of its rows."""


def parts_of(path: Path, folder: Path) -> list[ListedFile]:
    """In name order. A relative glob is expanded from `folder`, whose own name is no pattern."""
    if path.exists() and not path.is_dir():
        return [ListedFile(path, {})]
    if path.is_dir():
        root = path
        files = list(_files_in(path))
    else:
        pattern = Path(os.path.relpath(path, folder))
        fixed = next((n for n, part in enumerate(pattern.parts) if glob.escape(part) != part), 0)
        root = folder.joinpath(*pattern.parts[:fixed])
        files = []
        for name in glob.glob(str(pattern), root_dir=folder, recursive=True):
            if not (folder / name).is_dir():
                files.append(folder / name)
            elif "=" in Path(name).name:
                files += _files_in(folder / name)
    _refuse_table_formats(root)
    relative_parts = {file: file.parts[len(root.parts) :] for file in sorted(set(files), key=str)}
    return [
        ListedFile(file, _columns_in(names[:-1]))
        for file, names in relative_parts.items()
        if not any(map(_BOOKKEEPING.fullmatch, names))
    ]


def _files_in(folder: Path) -> Iterator[Path]:
    for entry in folder.iterdir():
        if not entry.name.startswith((".", "_")) or "=" in entry.name:
            yield from _files_in(entry) if entry.is_dir() else [entry]


def _columns_in(folders: tuple[str, ...]) -> dict[str, str]:
    pairs = (name.split("=", 1) for name in folders if "=" in name[1:])
    return {
        unquote(key): "" if value == _NULL_PARTITION else unquote(value) for key, value in pairs
    }


def _refuse_table_formats(root: Path) -> None:
    for mark, name in _TABLE_FORMATS.items():
        if any(root.glob(mark)):
            raise ConfigError(
                f"{root} is a {name} table, whose files also hold rows that were replaced or "
                "deleted. Export it as plain Parquet."
            )


def warn_if_out_of_order(parts: list[ListedFile]) -> None:
    for earlier, later in itertools.pairwise(parts):
        for name, value in earlier.columns.items():
            other = later.columns.get(name, "")
            if value.isdecimal() and other.isdecimal() and int(value) > int(other):
                log.warning(
                    "Files are read in name order, so %s=%s comes before %s=%s. If their order "
                    "matters, pad the numbers with zeros.",
                    name,
                    value,
                    name,
                    other,
                )
                return
            if value != other:
                break


def leads_to(path: Path, opened: os.stat_result) -> bool:
    """Whether the path still names that open file. One look, since it can go between two."""
    try:
        return os.path.samestat(path.stat(), opened)
    except (FileNotFoundError, NotADirectoryError):
        return False
