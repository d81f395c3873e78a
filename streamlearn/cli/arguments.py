"""The arguments that several commands share."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from streamlearn.aliases import JsonObject

ConfigFile = Annotated[Path, Argument(metavar="CONFIG", help="A YAML config.")]
DataFile = Annotated[
    Path, Argument(metavar="DATA", help="A CSV, JSON or Parquet file, a glob or a folder.")
]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a setting: a.b=value.")
]
Encoding = Annotated[str | None, Option(help="The data's text encoding, if it is not UTF-8.")]
Delimiter = Annotated[str | None, Option(help="CSV's separator, if it is an unusual one.")]
DataFormat = Annotated[str | None, Option("--format", help="If the extension does not say.")]
Quote = Annotated[str | None, Option(help="What encloses CSV's cells, or `none`.")]
Escape = Annotated[str | None, Option(help="The mark before a quote inside a CSV cell.")]
ColumnNames = Annotated[
    str | None, Option("--columns", help="For CSV with no header: the names, separated by commas.")
]
Partition = Annotated[int | None, Option(help="With per_partition: whose model.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
WithPlugins = Annotated[
    Path | None, Argument(metavar="[CONFIG]", help="Also load the plugins that this config lists.")
]


def file_options(columns: str | None, **options: str | None) -> JsonObject:
    """The options of a file source."""
    return {**options, "columns": columns and [name.strip() for name in columns.split(",")]}


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))
